package control

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

// backupReserve is the room on the disk that a copy of the database leaves to others.
const backupReserve = 16 << 20

// snapshotPlace is held while a copy of the database exists. So backups take
// one of the database's readers, and the room of one copy, however many run.
var snapshotPlace = make(chan struct{}, 1)

var scratchName = regexp.MustCompile(`^\.backup-\d+$`)

// Database is what a backup needs of the store.
type Database interface {
	// Snapshot copies it to a new file.
	Snapshot(ctx context.Context, path string) error
	// SnapshotSize returns about how many bytes that takes.
	SnapshotSize(ctx context.Context) (int64, error)
}

type chunkWriter func(api.Chunk) error

func (w chunkWriter) Write(p []byte) (int, error) { return len(p), w(api.Chunk{Data: p}) }

// backup streams the state folder as a .tar.gz, since the gateway's user may
// not be able to write where its operator can.
func (c *Control) backup(ctx context.Context, caller access.Principal, _ api.None, each func(api.Chunk) error) error {
	chunks := bufio.NewWriterSize(chunkWriter(each), 256<<10)
	compressed, _ := gzip.NewWriterLevel(chunks, gzip.BestSpeed) // The level is valid.
	archive := &stateArchive{tar: tar.NewWriter(compressed), home: c.Home}
	if err := c.addDatabase(ctx, archive); err != nil {
		return err
	}
	if err := archive.addHome(ctx); err != nil {
		return err
	}
	for _, finish := range []func() error{archive.close, compressed.Close, chunks.Flush} {
		if err := finish(); err != nil {
			return err
		}
	}
	c.record(caller, audit.KindChanged, "", "took a backup")
	return nil
}

func (c *Control) addDatabase(ctx context.Context, archive *stateArchive) error {
	select {
	case snapshotPlace <- struct{}{}:
		defer func() { <-snapshotPlace }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if err := c.checkRoomForSnapshot(ctx); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(string(c.Home), ".backup-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	name := filepath.Base(c.Home.Database())
	if err := c.Database.Snapshot(ctx, filepath.Join(scratch, name)); err != nil {
		return fmt.Errorf("cannot copy the database: %w", err)
	}
	return archive.addFile(name, filepath.Join(scratch, name))
}

func (c *Control) checkRoomForSnapshot(ctx context.Context) error {
	size, err := c.Database.SnapshotSize(ctx)
	if err != nil {
		return err
	}
	needed := size + backupReserve
	if free := share.NewDisk(string(c.Home)).Room(); free < needed {
		return fault.Unavailable("a backup needs %d MiB free in %s for a copy of the database, and there are %d",
			needed>>20+1, c.Home, free>>20)
	}
	return nil
}

// databaseFiles returns the live database, its log and the log's index.
func databaseFiles(home config.Home) (files []fs.FileInfo) {
	path, err := filepath.EvalSymlinks(home.Database())
	if err != nil {
		return nil
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if info, err := os.Stat(path + suffix); err == nil {
			files = append(files, info)
		}
	}
	return files
}

// RemoveBackupLeftovers removes the copies of the database that a killed gateway
// was saving. The caller must hold the state folder's lock.
func RemoveBackupLeftovers(home config.Home) error {
	entries, err := os.ReadDir(string(home))
	for _, entry := range entries {
		if isScratch(home, entry.Name()) {
			err = errors.Join(err, os.RemoveAll(home.Path(entry.Name())))
		}
	}
	return err
}

// isScratch tells a backup's own folder from an operator's with a similar name.
func isScratch(home config.Home, name string) bool {
	if !scratchName.MatchString(name) {
		return false
	}
	entries, err := os.ReadDir(home.Path(name))
	return err == nil && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return !strings.HasPrefix(entry.Name(), filepath.Base(home.Database()))
	})
}
