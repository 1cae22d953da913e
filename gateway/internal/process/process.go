// Package process runs programs so that nothing of them outlives their time.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Run runs cmd, which must come from [Command]. An error says what to do about
// the usual reasons for which a script does not start.
func Run(cmd *exec.Cmd) error {
	err := cmd.Run()
	if errors.Is(err, exec.ErrWaitDelay) { // It succeeded, and left something running on purpose.
		return nil
	}
	if _, statErr := os.Stat(cmd.Path); statErr == nil && cmd.Dir == "" && errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOEXEC) {
		return fmt.Errorf("%w: its first line must be #! and an interpreter that exists, with no byte order mark and no CRLF line ending", err)
	}
	return err
}

// Command returns a program that is killed with all its children when ctx ends.
// No shell is involved.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.WaitDelay = time.Second
	killAsGroup(cmd)
	return cmd
}

// Tail is a Writer that keeps the end of a program's complaints.
type Tail struct{ text []byte }

func (t *Tail) Write(p []byte) (int, error) {
	const size = 2 << 10
	t.text = append(t.text, p...)
	t.text = bytes.Clone(t.text[max(0, len(t.text)-size):])
	return len(p), nil
}

// Explain adds the complaints, if any, to an error.
func (t *Tail) Explain(err error) error {
	if text := strings.TrimSpace(strings.ToValidUTF8(string(t.text), "")); text != "" {
		return fmt.Errorf("%w: %s", err, text)
	}
	return err
}
