package control

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
)

// BackupNotes is the file in a backup that says, one a line, what could not be
// saved as a file or folder. It is absent if everything was.
const BackupNotes = "backup-notes.txt"

var (
	// transient matches what is of no use to a restored gateway. The database goes in as a snapshot.
	transient = regexp.MustCompile(`^(nodegate\.db(-wal|-shm|-journal)?|control\.sock|backup-notes\.txt|[^/]*\.lock|tsnet/.*\.log.*)$`)
	// earlierBackup matches what would make each backup hold all before it.
	earlierBackup = regexp.MustCompile(`^[^/]*\.(tar\.gz|tgz)$`)
)

// stateArchive writes a state folder, with what its links lead to in their place.
type stateArchive struct {
	tar      *tar.Writer
	home     config.Home
	database []fs.FileInfo
	// parents are the folders that are being walked. A link to one is a loop.
	parents []fs.FileInfo
	notes   strings.Builder
}

func (a *stateArchive) addHome(ctx context.Context) error {
	info, err := os.Stat(string(a.home))
	if err != nil {
		return err
	}
	a.database = databaseFiles(a.home)
	return a.addChildren(ctx, ".", info)
}

func (a *stateArchive) addChildren(ctx context.Context, folder string, info fs.FileInfo) error {
	entries, err := os.ReadDir(a.home.Path(folder))
	if err != nil {
		return err
	}
	a.parents = append(a.parents, info)
	defer func() { a.parents = a.parents[:len(a.parents)-1] }()
	for _, entry := range entries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		name := path.Join(folder, entry.Name())
		if transient.MatchString(name) || isScratch(a.home, name) {
			continue
		}
		// What has been deleted since the folder was read is no longer part of the state.
		if err := a.add(ctx, name, entry.Type() == fs.ModeSymlink); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (a *stateArchive) add(ctx context.Context, name string, isLink bool) error {
	info, err := os.Stat(a.home.Path(name))
	same := func(other fs.FileInfo) bool { return os.SameFile(info, other) }
	switch {
	case err != nil && isLink && !errors.Is(err, fs.ErrPermission):
		return a.addLink(name, "it leads nowhere")
	case err != nil:
		return err
	case isLink && slices.ContainsFunc(a.parents, same):
		return a.addLink(name, "it leads to a folder that it is in")
	case slices.ContainsFunc(a.parents, same):
		a.note("%q is left out: it is a folder that is already being saved", name)
	case slices.ContainsFunc(a.database, same): // Closing such a file would also drop SQLite's locks on it.
		a.note("%q is left out: it is part of the database, which is saved as nodegate.db", name)
	case info.IsDir():
		if err := a.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o700, ModTime: info.ModTime()}); err != nil {
			return err
		}
		return a.addChildren(ctx, name, info)
	case !info.Mode().IsRegular():
		a.note("%q is left out: it is a socket, a pipe or a device", name)
	case earlierBackup.MatchString(name):
		a.note("%q is left out: it looks like an earlier backup", name)
	default:
		return a.addFile(name, a.home.Path(name))
	}
	return nil
}

func (a *stateArchive) addLink(name, why string) error {
	target, err := os.Readlink(a.home.Path(name))
	if err != nil {
		return err
	}
	a.note("%q is saved only as a link to %q: %s", name, target, why)
	return a.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o700, ModTime: time.Now()})
}

func (a *stateArchive) addFile(name, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Size: info.Size(), Mode: int64(info.Mode().Perm() & 0o700), ModTime: info.ModTime()}
	if err := a.tar.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(a.tar, file, info.Size())
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was being saved: try again", source)
	}
	return err
}

func (a *stateArchive) note(format string, args ...any) { fmt.Fprintf(&a.notes, format+"\n", args...) }

func (a *stateArchive) close() error {
	if a.notes.Len() > 0 {
		header := &tar.Header{Name: BackupNotes, Size: int64(a.notes.Len()), Mode: 0o600, ModTime: time.Now()}
		if err := a.tar.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.WriteString(a.tar, a.notes.String()); err != nil {
			return err
		}
	}
	return a.tar.Close()
}
