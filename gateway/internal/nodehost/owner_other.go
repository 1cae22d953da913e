//go:build !unix

package nodehost

import "io/fs"

// becomeOwnerOf has nothing to do where a new file inherits who may use it from its folder.
func becomeOwnerOf(fs.FileInfo) error { return nil }
