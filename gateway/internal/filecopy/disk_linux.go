package filecopy

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// reserve takes a file's room beforehand, so that a full disk fails at once. On a
// file system that cannot, the write fails instead.
func reserve(file *os.File, size int64) error {
	// A fallocate that is too large fills the disk before it fails.
	var disk unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &disk) == nil && disk.Blocks > 0 && float64(size) > float64(disk.Bfree)*float64(disk.Bsize) {
		return unix.ENOSPC
	}
	err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EFBIG) {
		return err
	}
	return nil
}

// startWriteBack has the disk work while more arrives, so that the last sync is
// short. That sync reports any failure.
func startWriteBack(file *os.File, offset, size int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, size, unix.SYNC_FILE_RANGE_WRITE)
}
