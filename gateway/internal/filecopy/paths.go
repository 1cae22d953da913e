package filecopy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Place is a name in an open folder, which its user closes.
type Place struct {
	Folder *os.Root
	Name   string
}

// Path returns the whole path, to show.
func (p Place) Path() string { return filepath.Join(p.Folder.Name(), p.Name) }

// Mode returns the permission bits of the file in octal, or "" if there is none.
func (p Place) Mode() string {
	info, err := p.Folder.Lstat(p.Name)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%03o", info.Mode().Perm())
}

// Destination returns where a file goes on this machine, if nothing confines it.
// A path that is a folder, or ends in a slash, takes name.
func Destination(path, name string) (Place, error) {
	if meansFolder(path) {
		if err := checkName(name); err != nil {
			return Place{}, err
		}
		path = filepath.Join(path, name)
	}
	path = followLinks(path)
	folder, err := os.OpenRoot(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return Place{}, missingFolder(filepath.Dir(path))
	}
	return Place{folder, filepath.Base(path)}, bare(err)
}

func meansFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() || endsInSlash(path)
}

func endsInSlash(path string) bool { return path != "" && os.IsPathSeparator(path[len(path)-1]) }

// followLinks resolves the links in as much of a path as exists.
func followLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	return filepath.Join(followLinks(parent), filepath.Base(path))
}

// stepsTo returns the names that lead from a folder down to a path, and whether
// any do. It looks only at the text.
func stepsTo(folder, path string) (steps []string, inside bool) {
	relative, err := filepath.Rel(folder, path)
	if err != nil || !filepath.IsLocal(relative) {
		return nil, false
	}
	if relative == "." {
		return nil, true
	}
	return strings.Split(relative, string(filepath.Separator)), true
}
