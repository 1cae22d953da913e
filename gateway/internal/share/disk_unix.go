//go:build unix

package share

import "golang.org/x/sys/unix"

//nolint:gosec,unconvert // The fields' types differ between systems, and no disk overflows them.
func diskSpace(dir string) (free, total int64, err error) {
	var stat unix.Statfs_t
	err = unix.Statfs(dir, &stat)
	return int64(stat.Bavail) * int64(stat.Bsize), int64(stat.Blocks) * int64(stat.Bsize), err
}
