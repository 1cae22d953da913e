package unsent

import (
	"time"

	"golang.org/x/sys/unix"
)

func bootID() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }

// sinceBoot uses a clock that, on macOS, goes on during sleep.
func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC_RAW, &now) // Every macOS that Go runs on has this clock.
	return time.Duration(now.Nano())
}
