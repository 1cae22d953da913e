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
	"sync"
	"syscall"
	"time"
)

// Command returns a program that is stopped with all its children when ctx ends:
// SIGTERM to its group, and SIGKILL 5 s later. Waiting for it then lasts until
// the group has ended. No shell is involved.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	startInOwnGroup(cmd)
	// WaitDelay counts from the return of Cancel, so the pipes stay open for a trap.
	cmd.WaitDelay = time.Second
	stop := sync.OnceValue(func() error { return stopGroup(cmd.Process.Pid) })
	cmd.Cancel = func() error {
		if ctx.Err() == nil {
			return nil
		}
		return stop()
	}
	return cmd
}

// Run is [Start] and then [Wait].
func Run(cmd *exec.Cmd) error {
	if err := Start(cmd); err != nil {
		return err
	}
	return Wait(cmd)
}

// Start starts cmd, which must come from [Command]. An error says what to do about
// the usual reasons for which a script does not start.
func Start(cmd *exec.Cmd) error {
	err := cmd.Start()
	if err == nil {
		return nil
	}
	_, statErr := os.Stat(cmd.Path)
	noInterpreter := statErr == nil && cmd.Dir == "" && errors.Is(err, fs.ErrNotExist)
	if noInterpreter || errors.Is(err, syscall.ENOEXEC) {
		return fmt.Errorf("%w: its first line must be #! and an interpreter that exists, with no byte order mark and no CRLF line ending", err)
	}
	return err
}

// Wait waits for a program that [Start] has started.
func Wait(cmd *exec.Cmd) error {
	err := cmd.Wait()
	// exec stops watching ctx once the leader has exited, though children may hold
	// its pipes. This does nothing unless ctx has ended.
	_ = cmd.Cancel()
	if errors.Is(err, exec.ErrWaitDelay) { // It succeeded, and left something running on purpose.
		return nil
	}
	return err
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
