package filecopy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const maxPath = 4096

var (
	errClosed   = errors.New("it is in the node's state folder, which is always closed")
	errReadOnly = errors.New("it is in a folder that the node's --allow-files makes read-only")
	errSwapped  = errors.New("a part of the path is a link that leads nowhere, or has just been replaced")
)

// Folders are where a node lets files be read and written.
//
// A path first has its links resolved, which only finds the way. It is then
// opened one name at a time from the outermost allowed folder, through no link,
// and each folder is judged by what it is once it is open. So neither a race nor
// another spelling of a name gets past a rule.
type Folders struct {
	allowed []allowedFolder
	state   string
	// exception is the one folder in state that is open, if the owner has named it.
	exception string
}

type allowedFolder struct {
	path     string // absolute, and without links
	readOnly bool
}

// NewFolders reads values of the form DIR or DIR:ro, of which there must be one.
// The folder state is closed, but for its folder exception if a value names that.
func NewFolders(values []string, state, exception string) (*Folders, error) {
	f := &Folders{state: state}
	for _, value := range values {
		folder, err := parseFolder(value)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", value, err)
		}
		f.allowed = append(f.allowed, folder)
		if identify(exception).holdsPath(folder.path) {
			f.exception = exception
		}
	}
	closed := f.closed()
	for _, folder := range f.allowed {
		if !identify(f.exception).holdsPath(folder.path) && closed.holdsAncestor(folder.path) {
			return nil, fmt.Errorf("%q: the node's state folder is always closed, but for %s itself", folder.path, exception)
		}
	}
	return f, nil
}

func parseFolder(value string) (allowedFolder, error) {
	dir, readOnly := strings.CutSuffix(value, ":ro")
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return allowedFolder{}, errors.New("give a folder that exists, as DIR or DIR:ro")
	}
	path, err := filepath.Abs(dir)
	return allowedFolder{followLinks(path), readOnly}, err
}

// Open opens a regular file for sending.
func (f *Folders) Open(path string) (*os.File, error) {
	place, _, err := f.find(f.absolute(path))
	if err != nil {
		return nil, err
	}
	defer place.Folder.Close()
	seen, err := place.Folder.Lstat(place.Name)
	if err != nil {
		return nil, bare(err)
	}
	if err := needRegular(seen); err != nil {
		return nil, err
	}
	file, err := place.Folder.OpenFile(place.Name, readFlags, 0)
	if err != nil {
		return nil, bare(err)
	}
	switch opened, err := file.Stat(); {
	case err != nil || !os.SameFile(seen, opened):
		return nil, errors.Join(errSwapped, file.Close())
	case f.closed().holds(opened):
		return nil, errors.Join(errClosed, file.Close())
	}
	return file, nil
}

// Destination returns where a file goes. A path that is a folder, or ends in a
// slash, takes name.
func (f *Folders) Destination(path, name string) (Place, error) {
	target := f.absolute(path)
	intoFolder, badName := endsInSlash(path) || meansFolder(target), checkName(name)
	if intoFolder && badName == nil {
		target = filepath.Join(target, name)
	}
	// Its refusal comes first, so that no error tells what lies outside.
	place, readOnly, err := f.find(target)
	switch {
	case err != nil:
		return Place{}, err
	case readOnly:
		return Place{}, errors.Join(errReadOnly, place.Folder.Close())
	case intoFolder && badName != nil:
		return Place{}, errors.Join(fmt.Errorf("add the file's name to the path: %w", badName), place.Folder.Close())
	}
	return place, nil
}

func (f *Folders) absolute(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(f.allowed[0].path, path)
}

// find opens the folder that holds an absolute path. An allowed folder is "." in itself.
func (f *Folders) find(path string) (place Place, readOnly bool, err error) {
	if len(path) > maxPath {
		return Place{}, false, fmt.Errorf("the path is longer than %d bytes", maxPath)
	}
	path = followLinks(path)
	start, steps, err := f.outermost(path)
	if err != nil {
		return Place{}, false, err
	}
	place.Name = "."
	if len(steps) > 0 {
		steps, place.Name = steps[:len(steps)-1], steps[len(steps)-1]
	}
	closed := f.closed()
	walk := walk{Folders: f, closed: closed}
	err = walk.enter(start, start, os.Lstat, os.OpenRoot)
	for i := 0; err == nil && i < len(steps); i++ {
		err = walk.enter(filepath.Join(walk.path, steps[i]), steps[i], walk.folder.Lstat, walk.folder.OpenRoot)
	}
	if walk.inState || closed.holdsPath(path) {
		err = errClosed
	}
	if err != nil {
		walk.leave()
		return Place{}, false, err
	}
	place.Folder = walk.folder
	return place, walk.readOnly, nil
}

// outermost returns the highest allowed folder above a path, and the way down.
func (f *Folders) outermost(path string) (start string, steps []string, err error) {
	var all []string
	for _, folder := range f.allowed {
		all = append(all, folder.path)
		if way, inside := stepsTo(folder.path, path); inside && len(way) >= len(steps) {
			start, steps = folder.path, way
		}
	}
	if start == "" {
		return "", nil, fmt.Errorf("it is outside the node's --allow-files %q", all)
	}
	return start, steps, nil
}

// closed returns the state folder and what it holds, since a link in either
// direction may give that a second place.
func (f *Folders) closed() identities {
	paths := []string{f.state}
	entries, _ := os.ReadDir(f.state) // Its own identity covers them but for links.
	for _, entry := range entries {
		if path := filepath.Join(f.state, entry.Name()); path != f.exception {
			paths = append(paths, path)
		}
	}
	return identify(paths...)
}

// walk is a way down through folders, with the rule of the innermost that has one.
type walk struct {
	*Folders
	closed identities

	folder            *os.Root
	path              string
	readOnly, inState bool
}

// enter goes on to the folder at path, which lstat and open know as name.
func (w *walk) enter(path, name string, lstat func(string) (fs.FileInfo, error), open func(string) (*os.Root, error)) error {
	seen, err := lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return missingFolder(path)
	case err != nil:
		return bare(err)
	case seen.Mode()&fs.ModeSymlink != 0:
		return errSwapped
	case !seen.IsDir():
		return fmt.Errorf("%q is not a folder", path)
	}
	// With the dot, a FIFO that has just taken the folder's place fails and does not block.
	next, err := open(name + string(filepath.Separator) + ".")
	if err != nil {
		return bare(err)
	}
	w.leave()
	w.folder, w.path = next, path
	opened, err := next.Stat(".")
	if err != nil || !os.SameFile(seen, opened) {
		return errSwapped
	}
	w.applyRules(opened)
	return nil
}

// applyRules takes a right only from the path that the owner gave, and a limit
// from the folder under any name.
func (w *walk) applyRules(folder fs.FileInfo) {
	if slices.Contains(w.allowed, allowedFolder{path: w.path}) {
		w.readOnly = false
	}
	for _, allowed := range w.allowed {
		if allowed.readOnly && identify(allowed.path).holds(folder) {
			w.readOnly = true
		}
	}
	switch {
	case w.closed.holds(folder):
		w.inState = true
	case identify(w.exception).holds(folder):
		w.inState = false
	}
}

func (w *walk) leave() {
	if w.folder != nil {
		_ = w.folder.Close() // It was only read.
	}
}
