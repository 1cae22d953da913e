//go:build unix

package process

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	// graceTime is what a program gets to clean up between SIGTERM and SIGKILL.
	graceTime = 5 * time.Second
	// killTime bounds the wait after SIGKILL, because a zombie that nobody reaps
	// stays in its group.
	killTime     = time.Second
	pollInterval = 10 * time.Millisecond
)

func startInOwnGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// stopGroup returns once the leader's whole group has ended. The leader itself
// may be gone already.
func stopGroup(leader int) error {
	err := syscall.Kill(-leader, syscall.SIGTERM)
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	if err != nil {
		return err
	}
	// A suspended program cannot run its trap. These signals fail only if the group has ended.
	_ = syscall.Kill(-leader, syscall.SIGCONT)
	if !groupEndsWithin(leader, graceTime) {
		_ = syscall.Kill(-leader, syscall.SIGKILL)
		groupEndsWithin(leader, killTime)
	}
	return nil
}

// groupEndsWithin polls, since only a parent can wait for a process.
func groupEndsWithin(leader int, limit time.Duration) bool {
	deadline := time.Now().Add(limit)
	for syscall.Kill(-leader, 0) == nil {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pollInterval)
	}
	return true
}
