package cli

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/operator/control"
)

const (
	draftPrefix = ".nodegate-backup-"
	// abandonedAfter is how long a draft is unchanged before it counts as a killed command's.
	abandonedAfter = time.Hour
)

func (c *cli) backupCommand() *cobra.Command {
	const short = "Save the running gateway's state, keys and all, as a .tar.gz"
	cmd := command("backup FILE", short, cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		if err := c.checkBackupPath(args[0]); err != nil {
			return fmt.Errorf("cannot save a backup as %s: %w", args[0], err)
		}
		notes, err := c.saveBackup(ctx, args[0])
		if err != nil {
			return err
		}
		c.warn(notes)
		return c.print(map[string]any{"path": args[0], "warnings": notes}, func() {
			c.printf("Saved %s. To restore it, unpack it with tar into an empty state folder.", args[0])
		})
	})
	cmd.Example = "  nodegate backup ~/nodegate-backup.tar.gz"
	return cmd
}

// checkBackupPath keeps a backup from taking the place of anything but another one.
func (c *cli) checkBackupPath(path string) error {
	folder, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	home, _ := os.Stat(string(c.home)) // Without one, the path is not in it.
	if os.SameFile(folder, home) && !strings.HasSuffix(path, ".tar.gz") && !strings.HasSuffix(path, ".tgz") {
		return errors.New("in the state folder, its name must end in .tar.gz. FILE is where the backup goes, not what is saved")
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("that is a folder or a device; name a file")
	case info.Size() > 0 && !isGzip(path):
		return errors.New("that file is not an earlier backup, and would be lost")
	}
	return nil
}

func isGzip(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = gzip.NewReader(file)
	return err == nil
}

// saveBackup returns the backup's notes. An earlier file at path stays until
// the new one is whole.
func (c *cli) saveBackup(ctx context.Context, path string) ([]string, error) {
	dir := filepath.Dir(path)
	removeAbandonedDrafts(dir)
	var draftPath string
	draft, err := createUnnamed(dir)
	if err != nil {
		draft, err = os.CreateTemp(dir, draftPrefix)
		if err != nil {
			return nil, err
		}
		draftPath = draft.Name()
	}
	defer func() {
		_ = draft.Close()
		_ = os.Remove(draftPath) // After a success there is none.
	}()
	err = follow(ctx, c, api.Backup, api.None{}, func(chunk api.Chunk) error {
		_, err := draft.Write(chunk.Data)
		return err
	})
	if err != nil {
		return nil, err
	}
	notes, err := readBackupNotes(draft)
	if err != nil {
		return nil, fmt.Errorf("the backup is incomplete, and was not kept: %w", err)
	}
	if err := draft.Sync(); err != nil {
		return nil, err
	}
	if draftPath == "" {
		draftPath, err = nameDraft(draft, dir)
		if err != nil {
			return nil, err
		}
	}
	if err := draft.Close(); err != nil {
		return nil, err
	}
	return notes, os.Rename(draftPath, path)
}

// removeAbandonedDrafts does what it can: the backup does not depend on it.
func removeAbandonedDrafts(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), draftPrefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// readBackupNotes reads a backup to its checksum, and so fails if it is not whole.
func readBackupNotes(file io.ReadSeeker) (notes []string, err error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	archive := tar.NewReader(unpacked)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, unpacked) //nolint:gosec // Nothing is kept.
			return notes, err
		}
		if err != nil {
			return nil, err
		}
		if header.Name == control.BackupNotes {
			text, err := io.ReadAll(archive)
			if err != nil {
				return nil, err
			}
			notes = strings.Split(strings.TrimSpace(string(text)), "\n")
		}
	}
}
