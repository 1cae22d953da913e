package share

import (
	"fmt"
	"math"
	"sync/atomic"
)

// Disk is the free room where a folder is. It is safe for concurrent use.
type Disk struct {
	dir     string
	reserve atomic.Int64
}

// NewDisk returns the Disk of a folder, with no reserve.
func NewDisk(dir string) *Disk { return &Disk{dir: dir} }

// SetReserve sets how many bytes stay free for pairing, revoking and erasing. On a
// small disk it counts as an eighth of that.
func (d *Disk) SetReserve(bytes int64) { d.reserve.Store(bytes) }

// Room returns the free bytes beyond the reserve, which is negative if something
// else has used that.
func (d *Disk) Room() int64 {
	free, total, err := diskSpace(d.dir)
	if err != nil || total == 0 { // Then only a write can tell.
		return math.MaxInt64 / (2 * wideFactor)
	}
	return free - min(d.reserve.Load(), total/8)
}

// Status fails once the reserve is in use, and else says nothing.
func (d *Disk) Status() (string, error) {
	if d.Room() < 0 {
		return "", fmt.Errorf("the disk of %s is full down to limits.reserveMiB, so new messages may be refused", d.dir)
	}
	return "", nil
}

// Allows reports whether a peer that has held bytes on a disk with that much room
// may add more, and still leave some for others.
func Allows(held, more, room int64) bool { return fair(held, more, room, wideFactor) }
