package unsent

import (
	"crypto/sha256"
	"fmt"
	"time"
)

// Clock is the time of one boot.
type Clock struct {
	// Boot differs for every start of every machine. It has only letters and digits.
	Boot string
	// SinceBoot never jumps, counts the time of sleep, and is the same in all processes.
	SinceBoot func() time.Duration
	Wall      func() time.Time
}

// SystemClock returns the Clock of this machine.
func SystemClock() (Clock, error) {
	id, err := bootID()
	if err != nil {
		return Clock{}, fmt.Errorf("readings need the id of this boot: %w", err)
	}
	digest := sha256.Sum256([]byte(id))
	return Clock{Boot: fmt.Sprintf("%x", digest[:8]), SinceBoot: sinceBoot, Wall: time.Now}, nil
}

// reserve returns the first of count numbers, which are nanoseconds since the boot. It
// waits until the clock has passed them all. So if callers take turns, each gets larger
// numbers than the last, with no counter that a backup could set back.
func (c Clock) reserve(count int) (first int64) {
	start := c.SinceBoot()
	for c.SinceBoot() < start+time.Duration(count) {
		time.Sleep(time.Microsecond)
	}
	return int64(start) + 1
}
