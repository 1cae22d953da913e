package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/cmdline"
)

// output adds tables, times and progress to what every command line prints. A terminal
// gets aligned tables and relative times, a pipe gets tabs and absolute ones.
type output struct {
	cmdline.Output
	progressShown bool
	// member is set if this is the output of one node among many.
	member *member
}

func (o *output) warn(warnings []string) {
	for _, warning := range warnings {
		o.remark("Warning: %s", warning)
	}
}

// progress rewrites a terminal's last line, and with no text clears it.
func (o *output) progress(format string, args ...any) {
	if cmdline.IsTerminal(o.Stderr) && (format != "" || o.progressShown) {
		o.progressShown = format != ""
		fmt.Fprint(o.Stderr, "\r\x1b[K", safe(fmt.Sprintf(format, args...)))
	}
}

// table prints rows, on a terminal under a header.
func (o *output) table(header []string, rows [][]string) { o.paintedTable(header, rows, -1, nil) }

// paintedTable is table with one column of states, each in the colour that
// colourOf gives for the index of its row.
func (o *output) paintedTable(header []string, rows [][]string, column int, colourOf func(row int) colour) {
	buffered := bufio.NewWriter(o.Stdout)
	defer buffered.Flush()
	var out io.Writer = buffered
	if o.Terminal {
		aligned := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
		defer aligned.Flush()
		out = aligned
	}
	printRow := func(row []string, state colour) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = safe(cmp.Or(cell, "-"))
			if o.Terminal && i < len(row)-1 {
				cells[i] = shorten(shortID(cells[i]), 48)
			}
			if i == column {
				cells[i] = paint(o.Stdout, state, cells[i])
			}
		}
		fmt.Fprintln(out, strings.Join(cells, "\t"))
	}
	if o.Terminal && header != nil {
		printRow(header, plain)
	}
	for i, row := range rows {
		if colourOf == nil {
			printRow(row, plain)
		} else {
			printRow(row, colourOf(i))
		}
	}
}

// fields prints labelled values, leaving out the empty ones.
func (o *output) fields(indent string, labelsAndValues ...string) {
	for pair := range slices.Chunk(labelsAndValues, 2) {
		if pair[1] != "" {
			o.printf("%s%-13s %s", indent, pair[0]+":", pair[1])
		}
	}
}

// when formats a time given in milliseconds, or nothing for zero.
func (o *output) when(millis int64) string {
	switch at := time.UnixMilli(millis); {
	case millis == 0:
		return ""
	case !o.Terminal:
		return at.Format(time.RFC3339)
	case time.Until(at) > time.Second:
		return "in " + roughly(time.Until(at))
	default:
		return roughly(time.Since(at)) + " ago"
	}
}

func roughly(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0fs", max(d, 0).Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0fm", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0fh", d.Hours())
	default:
		return fmt.Sprintf("%.0fd", d.Hours()/24)
	}
}

var idOfKey = regexp.MustCompile(`^[0-9a-f]{64}$`)

// shortID returns the start of an id that is a key's hash, which commands take in place
// of the whole, and any other text as it is.
func shortID(text string) string {
	if idOfKey.MatchString(text) {
		return text[:12]
	}
	return text
}

func shorten(text string, width int) string {
	if short := fmt.Sprintf("%.*s", width, text); short != text {
		return short + "…"
	}
	return text
}

// list joins the items that are not empty.
func list[S ~string](items ...S) string {
	var words []string
	for _, item := range items {
		if item != "" {
			words = append(words, string(item))
		}
	}
	return strings.Join(words, ", ")
}
