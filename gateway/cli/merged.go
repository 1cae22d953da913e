package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
)

// maxOpenLine is how much of a line without an end is kept before it is broken.
const maxOpenLine = 256 << 10

// merged is the output of many nodes on one stdout and stderr. It is safe for
// concurrent use.
type merged struct {
	total        int
	showProgress bool
	// stop ends the work once nobody reads its output.
	stop func()

	mu           sync.Mutex
	out          output
	done, failed int
	failures     map[string][]string // the names of the nodes, by cause
	writeErr     error
}

func (c *cli) merge(total int, stop func()) *merged {
	m := &merged{total: total, showProgress: cmdline.IsTerminal(c.Stderr), stop: stop, out: c.output, failures: map[string][]string{}}
	m.drawProgress()
	return m
}

// write prints whole lines.
func (m *merged) write(stream io.Writer, lines []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.writeErr != nil {
		return m.writeErr
	}
	if m.showProgress {
		m.out.progress("")
	}
	if _, m.writeErr = stream.Write(lines); m.writeErr != nil {
		m.stop()
	}
	m.drawProgress()
	return m.writeErr
}

func (m *merged) drawProgress() {
	switch {
	case !m.showProgress:
	case m.failed > 0:
		m.out.progress("%d of %d nodes done, %d failed", m.done, m.total, m.failed)
	default:
		m.out.progress("%d of %d nodes done", m.done, m.total)
	}
}

// ended prints a node's result, and keeps its failure for the summary.
func (m *merged) ended(result api.EachResult) {
	if line := m.lineOf(result); line != nil {
		_ = m.write(m.out.Stdout, line) // finish reports it.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done++
	if result.Error != nil {
		cause := result.Error.Message
		if result.Error.Details["reason"] == "offline" {
			cause = "offline"
		}
		m.failed++
		m.failures[cause] = append(m.failures[cause], result.Name)
	}
	m.drawProgress()
}

// lineOf returns what stdout shows of a result, if anything.
func (m *merged) lineOf(result api.EachResult) []byte {
	payload := cmdline.ReplaceByte(result.Payload, '\n', " ") // In JSON that can only be white space.
	if !m.out.JSON {
		if len(payload) == 0 {
			return nil
		}
		return append(cmdline.AppendSafeJSON([]byte(prefixOf(result.Name, m.out.Stdout)), payload), '\n')
	}
	result.Payload = nil // It can be a whole video, and is not parsed again.
	line := cmdline.AppendSafeJSON(nil, peerjson.MustMarshal(result))
	if len(payload) > 0 {
		line = append(line[:len(line)-1], `,"payload":`...)
		line = append(cmdline.AppendSafeJSON(line, payload), '}')
	}
	return append(line, '\n')
}

// finish prints the summary once all work has ended, and returns an error unless
// every node succeeded.
func (m *merged) finish() error {
	m.out.progress("")
	stderr := m.out.Stderr
	switch {
	case m.writeErr != nil:
		return fmt.Errorf("stopped, because the output cannot be written: %w", m.writeErr)
	case m.failed == 0 && m.showProgress && m.done > 0:
		fmt.Fprintln(stderr, paint(stderr, good, fmt.Sprintf("%d of %d nodes succeeded.", m.done, m.done)))
	}
	if m.failed == 0 {
		return nil
	}
	fmt.Fprintln(stderr, paint(stderr, bad, fmt.Sprintf("%d of %d nodes failed:", m.failed, m.done)))
	for _, names := range m.failures {
		slices.Sort(names)
	}
	byFirstName := func(a, b string) int { return cmp.Compare(m.failures[a][0], m.failures[b][0]) }
	for _, cause := range slices.SortedFunc(maps.Keys(m.failures), byFirstName) {
		state := bad
		if cause == "offline" {
			state = waiting
		}
		fmt.Fprintf(stderr, "  %s: %s\n", paint(stderr, state, list(m.failures[cause]...)), safe(strings.ReplaceAll(cause, "\n", " ")))
	}
	return exitStatus(1)
}

func prefixOf(name string, stream io.Writer) string {
	return paint(stream, label, shortID(name)+":") + " "
}

// nodeLines is one node's stdout or stderr. It takes any bytes, and passes them on
// as whole lines of text that start with the node's name. It is not safe for
// concurrent use.
type nodeLines struct {
	merged *merged
	stream io.Writer
	prefix string
	open   []byte // a line that has not ended
	lines  []byte // what was last printed, whose memory is used again
}

func (m *merged) linesOf(name string, stream io.Writer) *nodeLines {
	return &nodeLines{merged: m, stream: stream, prefix: prefixOf(name, stream)}
}

func (w *nodeLines) Write(text []byte) (int, error) {
	w.open = append(w.open, text...)
	end := 0
	if i := bytes.LastIndexByte(text, '\n'); i >= 0 {
		end = len(w.open) - len(text) + i + 1
	}
	if len(w.open)-end > maxOpenLine {
		end = len(w.open) - 1 // The last character may be incomplete, so it stays.
		for end > len(w.open)-utf8.UTFMax && !utf8.RuneStart(w.open[end]) {
			end--
		}
	}
	return len(text), w.print(end)
}

// flush ends the open line, if there is one.
func (w *nodeLines) flush() { _ = w.print(len(w.open)) } // merged keeps the error.

// print passes on the first n bytes that are open.
func (w *nodeLines) print(n int) error {
	if n == 0 {
		return nil
	}
	lines := w.lines[:0]
	for line := range strings.Lines(string(w.open[:n])) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		lines = append(append(lines, w.prefix...), cmdline.SafeLines(line)...)
		lines = append(lines, '\n')
	}
	w.open, w.lines = slices.Delete(w.open, 0, n), lines
	return w.merged.write(w.stream, lines)
}
