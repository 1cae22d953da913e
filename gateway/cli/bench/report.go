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
	ours      = "nodegate"
	nats      = "nats-server"
	mosquitto = "Mosquitto"
	pssh      = "pssh"
	scp       = "scp"
	openClaw  = "OpenClaw"
	disk      = "the disk"
	floor     = "echo"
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
	fmt.Fprintf(table, "WORK\tUNIT\t%s\tPEER\tITS FIGURE\t%s\tRATIO TO THE PEER\n", ours, floor)
	for _, row := range r.rows {
		peer := row.peer()
		own, theirs := row.samples[ours], row.samples[peer]
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s", row.work, row.unit, figure(own), peer, figure(theirs), figure(row.samples[floor]))
		ratio := "-"
		if own != nil && theirs != nil && median(theirs) > 0 {
			ratio = fmt.Sprintf("%.2f", median(own)/median(theirs))
		}
		fmt.Fprintf(table, "\t%s\n", ratio)
	}
}

// peer returns the program that the row compares with, or a dash.
func (r *row) peer() string {
	for name := range r.samples {
		if name != ours && name != floor {
			return name
		}
	}
	return "-"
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
