package cli

import (
	"bytes"
	"io"
	"strings"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
)

// passedOn takes a program's output, cut anywhere. A pipe gets it as it is, and a
// terminal as text.
type passedOn struct {
	to       io.Writer
	terminal bool
	// held is the start of a character, or a CR, whose meaning the next bytes decide.
	held []byte
}

func passingOn(to io.Writer) *passedOn { return &passedOn{to: to, terminal: cmdline.IsTerminal(to)} }

func (p *passedOn) Write(output []byte) (int, error) {
	if !p.terminal {
		return p.to.Write(output)
	}
	p.held = append(p.held, output...)
	return len(output), p.show(len(bytes.TrimSuffix(p.held[:peerjson.WholeCharacters(p.held)], []byte("\r"))))
}

// Close shows what is held.
func (p *passedOn) Close() error { return p.show(len(p.held)) }

func (p *passedOn) show(n int) error {
	if n == 0 {
		return nil
	}
	_, err := io.WriteString(p.to, cmdline.SafeLines(strings.ReplaceAll(string(p.held[:n]), "\r\n", "\n")))
	p.held = append(p.held[:0], p.held[n:]...)
	return err
}
