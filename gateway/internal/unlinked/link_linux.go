package unlinked

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// createLinkable returns a file without a name, to which link can give one.
func createLinkable(folder *os.Root) (*os.File, error) {
	dir, err := folder.Open(".")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	fd, err := unix.Openat(int(dir.Fd()), ".", unix.O_RDWR|unix.O_TMPFILE|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), folder.Name())
	if _, err := os.Stat(procPath(file)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// procPath is the only way to link an open file that needs no privilege.
func procPath(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }

func link(file *os.File, folder *os.Root, name string) error {
	dir, err := folder.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Linkat(unix.AT_FDCWD, procPath(file), int(dir.Fd()), name, unix.AT_SYMLINK_FOLLOW)
}
