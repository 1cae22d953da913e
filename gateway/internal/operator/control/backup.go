package control

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

// transient matches what a backup leaves out of the state folder. The database
// goes in as a snapshot.
var transient = regexp.MustCompile(`^(nodegate\.db|\.backup-|[^/]*\.lock$|[^/]*\.(tar\.gz|tgz)|tsnet/.*\.log)`)

type chunkWriter func(api.Chunk) error

func (w chunkWriter) Write(p []byte) (int, error) { return len(p), w(api.Chunk{Data: p}) }

// backup streams the state folder as a .tar.gz, since the gateway's user may
// not be able to write where its operator can.
func (c *Control) backup(ctx context.Context, caller access.Principal, _ api.None, each func(api.Chunk) error) error {
	scratch, err := os.MkdirTemp(string(c.Home), ".backup-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := c.Snapshot(ctx, filepath.Join(scratch, filepath.Base(c.Home.Database()))); err != nil {
		return fmt.Errorf("cannot copy the database: %w", err)
	}
	chunks := bufio.NewWriterSize(chunkWriter(each), 256<<10)
	compressed, _ := gzip.NewWriterLevel(chunks, gzip.BestSpeed) // The level is valid.
	archive := tar.NewWriter(compressed)
	if err := cmp.Or(addFiles(archive, scratch, nil), addFiles(archive, string(c.Home), transient), archive.Close(), compressed.Close(), chunks.Flush()); err != nil {
		return err
	}
	c.record(caller, audit.KindChanged, "", "took a backup")
	return nil
}

func addFiles(archive *tar.Writer, dir string, skip *regexp.Regexp) error {
	files := os.DirFS(dir)
	return fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
		if skip != nil && skip.MatchString(name) || err != nil {
			return err
		}
		info, err := fs.Stat(files, name) // A link to a file counts as that file.
		if err != nil || !info.Mode().IsRegular() {
			return nil // It has gone, or is a folder or a socket.
		}
		file, err := files.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: info.Size(), Mode: int64(info.Mode().Perm() & 0o700), ModTime: info.ModTime()}); err != nil {
			return err
		}
		_, err = io.CopyN(archive, file, info.Size())
		return err
	})
}
