package cmdline

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/textfile"
)

// Output prints data to stdout and remarks to stderr. Whatever goes through its
// methods is made safe for a terminal.
type Output struct {
	Stdin          *bufio.Reader
	Stdout, Stderr io.Writer
	JSON           bool
	Terminal       bool // stdout is one
	Interactive    bool // stdin and stderr are
}

// Attach takes the streams of a command.
func (o *Output) Attach(cmd *cobra.Command) {
	o.Stdin, o.Stdout, o.Stderr = bufio.NewReader(cmd.InOrStdin()), cmd.OutOrStdout(), cmd.ErrOrStderr()
	o.Terminal, o.Interactive = IsTerminal(o.Stdout), IsTerminal(cmd.InOrStdin()) && IsTerminal(o.Stderr)
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Print prints value if JSON was asked for, and else calls text.
func (o *Output) Print(value any, text func()) error {
	if o.JSON {
		return o.PrintJSON(value, o.Terminal)
	}
	text()
	return nil
}

// PrintJSON prints value on one line, or indented.
func (o *Output) PrintJSON(value any, indent bool) error {
	text, err := json.Marshal(value, peerjson.Lenient, json.Deterministic(true), jsontext.Multiline(indent), jsontext.SpaceAfterColon(indent))
	if err != nil {
		return err
	}
	_, err = safeJSONWriter{o.Stdout}.Write(append(text, '\n'))
	return err
}

// Printf prints one line of data.
func (o *Output) Printf(format string, args ...any) {
	fmt.Fprintln(o.Stdout, Safe(fmt.Sprintf(format, args...)))
}

// Remark prints one line that is for a person, not for a pipe.
func (o *Output) Remark(format string, args ...any) {
	fmt.Fprintln(o.Stderr, Safe(fmt.Sprintf(format, args...)))
}

// Ask returns a person's answer.
func (o *Output) Ask(ctx context.Context, question string) (string, error) {
	fmt.Fprint(o.Stderr, Safe(question))
	line, err := Interruptible(ctx, func() (string, error) { return o.Stdin.ReadString('\n') })
	return strings.TrimSpace(line), err
}

// ReadText reads a text file that the user names, or stdin for "-".
func (o *Output) ReadText(path string) ([]byte, error) {
	const limit = 32 << 20
	var source io.Reader = o.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	text, err := io.ReadAll(io.LimitReader(source, limit+1))
	if err != nil {
		return nil, err
	}
	if len(text) > limit {
		return nil, errors.New("it is longer than 32 MiB")
	}
	return textfile.DecodeText(text)
}

// Interruptible waits for a read, which cannot be stopped and ends with the program.
func Interruptible[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var value T
	failure := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		failure <- err
	}()
	select {
	case err := <-failure:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
