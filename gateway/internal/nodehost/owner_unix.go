//go:build unix

package nodehost

import (
	"io/fs"
	"os"
	"syscall"
)

// becomeOwnerOf makes a process of root that of a file's owner. Unlike a chown of what root
// writes, this also keeps that user's symbolic links from leading root elsewhere.
func becomeOwnerOf(file fs.FileInfo) error {
	owner, known := file.Sys().(*syscall.Stat_t)
	if !known || os.Geteuid() != 0 || owner.Uid == 0 {
		return nil
	}
	if err := syscall.Setgroups(nil); err != nil {
		return err
	}
	if err := syscall.Setgid(int(owner.Gid)); err != nil {
		return err
	}
	return syscall.Setuid(int(owner.Uid))
}
