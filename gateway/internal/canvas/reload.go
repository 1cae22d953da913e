package canvas

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/fsnotify/fsnotify"
)

const (
	// settleTime lets an editor finish saving.
	settleTime = 75 * time.Millisecond
	maxPages   = 1024
)

type reloads struct {
	mu      sync.Mutex
	changed chan struct{} // closed and replaced at each change
	pages   int
	failure error
}

func ignored(path string) bool {
	name := filepath.Base(path)
	return strings.HasPrefix(name, ".") || name == "node_modules"
}

// Run reloads the open pages whenever a file changes, until ctx ends.
func (h *Host) Run(ctx context.Context) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		h.reloads.mu.Lock()
		defer h.reloads.mu.Unlock()
		h.reloads.failure = fmt.Errorf("pages do not reload by themselves: %w", err)
		return
	}
	defer watcher.Close()
	h.watchFolders(watcher)
	var settled <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-watcher.Errors: //nolint:errcheck // Events were lost, so something has changed.
			settled = time.After(settleTime)
		case event := <-watcher.Events:
			if !ignored(event.Name) && event.Op != fsnotify.Chmod {
				settled = time.After(settleTime)
			}
		case <-settled:
			h.watchFolders(watcher)
			h.reloads.mu.Lock()
			close(h.reloads.changed)
			h.reloads.changed = make(chan struct{})
			h.reloads.mu.Unlock()
		}
	}
}

// watchFolders does its best: a folder may go while it is being walked.
func (h *Host) watchFolders(watcher *fsnotify.Watcher) {
	root := h.root + string(filepath.Separator) // It may be a link.
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil
		}
		if path != root && ignored(path) || watcher.Add(path) != nil {
			return filepath.SkipDir
		}
		return nil
	})
}

// Status says what is served.
func (h *Host) Status() (string, error) {
	h.reloads.mu.Lock()
	defer h.reloads.mu.Unlock()
	return "serves " + h.root, h.reloads.failure
}

// count changes the number of open pages, and returns it with the next change.
func (r *reloads) count(more int) (int, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pages += more
	return r.pages, r.changed
}

func (h *Host) serveReloads(w http.ResponseWriter, r *http.Request, prefix string) {
	pages, changed := h.reloads.count(1)
	defer h.reloads.count(-1)
	if pages > maxPages {
		http.Error(w, "too many pages are open", http.StatusServiceUnavailable)
		return
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	defer conn.CloseNow() //nolint:errcheck // There is nothing left to lose.
	ctx := conn.CloseRead(r.Context())
	for err == nil && h.nodeAt(prefix) != nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Minute): // Lets TCP notice a phone that has left.
			err = conn.Write(ctx, websocket.MessageText, []byte("alive"))
		case <-changed:
			_, changed = h.reloads.count(0)
			err = conn.Write(ctx, websocket.MessageText, []byte("reload"))
		}
	}
}
