package filecopy

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// identities are files and folders as the system tells them apart, whatever they
// are called.
type identities []fs.FileInfo

// identify leaves out the paths that lead nowhere.
func identify(paths ...string) (found identities) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			found = append(found, info)
		}
	}
	return found
}

func (ids identities) holds(info fs.FileInfo) bool {
	return slices.ContainsFunc(ids, func(id fs.FileInfo) bool { return os.SameFile(id, info) })
}

func (ids identities) holdsPath(path string) bool {
	return slices.ContainsFunc(identify(path), ids.holds)
}

// holdsAncestor looks at an absolute path and at each folder above it.
func (ids identities) holdsAncestor(path string) bool {
	parent := filepath.Dir(path)
	return ids.holdsPath(path) || parent != path && ids.holdsAncestor(parent)
}
