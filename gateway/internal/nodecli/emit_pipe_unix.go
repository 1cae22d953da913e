//go:build unix

package nodecli

import (
	"os"

	"golang.org/x/sys/unix"
)

// hasPipedInput reports whether file is a pipe or a file with something in it. It
// neither reads nor waits.
func hasPipedInput(file *os.File) bool {
	if info, err := file.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return err == nil && info.Mode().IsRegular() && info.Size() > 0
	}
	polled := []unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLIN}} //nolint:gosec // A descriptor fits.
	_, err := unix.Poll(polled, 0)
	return err == nil && polled[0].Revents&unix.POLLIN != 0
}
