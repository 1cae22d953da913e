//go:build linux || darwin

package control

import "golang.org/x/sys/unix"

// roomForBackup returns the free bytes of a folder's disk.
func roomForBackup(dir string) (free int64, known bool) {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil || disk.Blocks == 0 {
		return 0, false
	}
	return int64(disk.Bavail) * int64(disk.Bsize), true //nolint:gosec,unconvert // The types differ by platform.
}
