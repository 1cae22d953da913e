package cli

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// createUnnamed returns a file on dir's disk that vanishes with the process,
// unless nameDraft is called. Not every file system can do that.
func createUnnamed(dir string) (*os.File, error) {
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		return nil, err
	}
	return os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
}

func nameDraft(draft *os.File, dir string) (string, error) {
	path := filepath.Join(dir, draftPrefix+rand.Text())
	if err := unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", draft.Fd()), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW); err != nil {
		return "", fmt.Errorf("cannot save the backup in %s: %w", dir, err)
	}
	return path, nil
}
