package bench

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"
)

// The servers that are compared.
const (
	ours  = "nodegate"
	nats  = "nats-server"
	floor = "echo"
)

// report collects samples, and keeps the rows in the order of their first.
type report struct{ rows []*row }

type row struct {
	work, unit string
	samples    map[string][]float64 // by server
}

func (r *report) add(server, work, unit string, value float64) {
	i := slices.IndexFunc(r.rows, func(existing *row) bool { return existing.work == work })
	if i < 0 {
		i, r.rows = len(r.rows), append(r.rows, &row{work, unit, map[string][]float64{}})
	}
	r.rows[i].samples[server] = append(r.rows[i].samples[server], value)
}

func (r *report) addTime(server, work string, d time.Duration) {
	r.add(server, work, "ms", float64(d)/float64(time.Millisecond))
}

func (r *report) print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintf(table, "WORK\tUNIT\t%s\t%s\t%s\tRATIO TO %[2]s\n", ours, nats, floor)
	for _, row := range r.rows {
		fmt.Fprintf(table, "%s\t%s", row.work, row.unit)
		for _, server := range []string{ours, nats, floor} {
			fmt.Fprintf(table, "\t%s", figure(row.samples[server]))
		}
		if row.samples[ours] != nil && row.samples[nats] != nil && median(row.samples[nats]) > 0 {
			fmt.Fprintf(table, "\t%.2f", median(row.samples[ours])/median(row.samples[nats]))
		}
		fmt.Fprintln(table)
	}
}

// figure prints a median to three significant digits.
func figure(samples []float64) string {
	if samples == nil {
		return "-"
	}
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", median(samples)), 64) // It was just printed.
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func median[T cmp.Ordered](samples []T) T {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}
