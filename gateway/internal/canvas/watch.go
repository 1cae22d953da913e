package canvas

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// settleTime lets an editor finish saving.
	settleTime = 75 * time.Millisecond
	// rootInterval is how often the root is looked up. No watch on it tells that it
	// has come back, or that a link or a folder above it has been replaced.
	rootInterval = time.Second
)

// Run reloads the open pages whenever a file changes, until ctx ends.
func (h *Host) Run(ctx context.Context) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		h.reloads.fail(fmt.Errorf("pages do not reload by themselves: %w", err))
		return
	}
	defer watcher.Close()
	watched := h.watchFolders(watcher)
	lookUp := time.NewTicker(rootInterval)
	defer lookUp.Stop()
	var settled <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-watcher.Errors: //nolint:errcheck // Events were lost, so something has changed.
			settled = time.After(settleTime)
		case event := <-watcher.Events:
			if !h.ignores(event.Name) && event.Op != fsnotify.Chmod {
				settled = time.After(settleTime)
			}
		case <-lookUp.C:
			if !sameFolder(watched, h.statRoot()) {
				settled = time.After(settleTime)
			}
		case <-settled:
			if !sameFolder(watched, h.statRoot()) {
				unwatchAll(watcher)
			}
			watched = h.watchFolders(watcher)
			h.reloads.announce()
		}
	}
}

func (h *Host) ignores(path string) bool {
	if filepath.Clean(path) == filepath.Clean(h.root) {
		return false
	}
	name := filepath.Base(path)
	return strings.HasPrefix(name, ".") || name == "node_modules"
}

// statRoot returns nil if the root is missing.
func (h *Host) statRoot() fs.FileInfo {
	info, _ := os.Stat(h.root)
	return info
}

func sameFolder(a, b fs.FileInfo) bool { return a == nil && b == nil || os.SameFile(a, b) }

func unwatchAll(watcher *fsnotify.Watcher) {
	for _, path := range watcher.WatchList() {
		_ = watcher.Remove(path) // The watch may have gone with its folder.
	}
}

// watchFolders returns the root that it watches, or nil. It does its best: a folder
// may go while it is being walked.
func (h *Host) watchFolders(watcher *fsnotify.Watcher) fs.FileInfo {
	watched := h.statRoot()
	root := h.root + string(filepath.Separator) // It may be a link.
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil
		}
		if h.ignores(path) || watcher.Add(path) != nil {
			return filepath.SkipDir
		}
		return nil
	})
	return watched
}
