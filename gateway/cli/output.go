package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// output prints data to stdout and remarks to stderr. A terminal gets aligned
// tables and relative times, a pipe gets tabs and absolute ones. Whatever goes
// through it is made safe for a terminal.
type output struct {
	stdin          *bufio.Reader
	stdout, stderr io.Writer
	json           bool
	terminal       bool // stdout is one
	interactive    bool // stdin and stderr are
	progressShown  bool
	// member is set if this is the output of one node among many.
	member *member
}

func (o *output) attach(cmd *cobra.Command) {
	o.stdin, o.stdout, o.stderr = bufio.NewReader(cmd.InOrStdin()), cmd.OutOrStdout(), cmd.ErrOrStderr()
	o.terminal, o.interactive = isTerminal(o.stdout), isTerminal(cmd.InOrStdin()) && isTerminal(o.stderr)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// print prints value if JSON was asked for, and else calls text.
func (o *output) print(value any, text func()) error {
	if o.json {
		return o.printJSON(value, o.terminal)
	}
	text()
	return nil
}

func (o *output) printJSON(value any, indent bool) error {
	text, err := json.Marshal(value, peerjson.Lenient, json.Deterministic(true), jsontext.Multiline(indent), jsontext.SpaceAfterColon(indent))
	if err != nil {
		return err
	}
	_, err = safeJSONWriter{o.stdout}.Write(append(text, '\n'))
	return err
}

// printf prints one line of data.
func (o *output) printf(format string, args ...any) {
	fmt.Fprintln(o.stdout, safe(fmt.Sprintf(format, args...)))
}

// remark prints one line that is for a person, not for a pipe.
func (o *output) remark(format string, args ...any) {
	fmt.Fprintln(o.stderr, safe(fmt.Sprintf(format, args...)))
}

func (o *output) warn(warnings []string) {
	for _, warning := range warnings {
		o.remark("Warning: %s", warning)
	}
}

// progress rewrites a terminal's last line, and with no text clears it.
func (o *output) progress(format string, args ...any) {
	if isTerminal(o.stderr) && (format != "" || o.progressShown) {
		o.progressShown = format != ""
		fmt.Fprint(o.stderr, "\r\x1b[K", safe(fmt.Sprintf(format, args...)))
	}
}

// ask returns a person's answer.
func (o *output) ask(ctx context.Context, question string) (string, error) {
	fmt.Fprint(o.stderr, safe(question))
	line, err := interruptible(ctx, func() (string, error) { return o.stdin.ReadString('\n') })
	return strings.TrimSpace(line), err
}

// table prints rows, on a terminal under a header.
func (o *output) table(header []string, rows [][]string) { o.paintedTable(header, rows, -1, nil) }

// paintedTable is table with one column of states, each in the colour that
// colourOf gives for the index of its row.
func (o *output) paintedTable(header []string, rows [][]string, column int, colourOf func(row int) colour) {
	buffered := bufio.NewWriter(o.stdout)
	defer buffered.Flush()
	var out io.Writer = buffered
	if o.terminal {
		aligned := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
		defer aligned.Flush()
		out = aligned
	}
	printRow := func(row []string, state colour) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = safe(cmp.Or(cell, "-"))
			if o.terminal && i < len(row)-1 {
				cells[i] = shorten(cells[i], 48)
			}
			if i == column {
				cells[i] = paint(o.stdout, state, cells[i])
			}
		}
		fmt.Fprintln(out, strings.Join(cells, "\t"))
	}
	if o.terminal && header != nil {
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
	case !o.terminal:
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
