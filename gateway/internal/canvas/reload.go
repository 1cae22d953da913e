package canvas

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/coder/websocket"
)

const maxPages = 1024

// reloads tells the open pages of changes.
type reloads struct {
	mu sync.Mutex
	// version is new at each change. A page knows the one under which it was served.
	version string
	changed chan struct{} // closed and replaced at each change
	pages   int
	failure error
}

// current returns the version, and a channel that is closed when that is past.
func (r *reloads) current() (version string, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.version, r.changed
}

func (r *reloads) announce() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.changed)
	r.version, r.changed = rand.Text(), make(chan struct{})
}

func (r *reloads) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = err
}

// count changes the number of open pages, and returns it.
func (r *reloads) count(more int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pages += more
	return r.pages
}

// Status says what is served.
func (h *Host) Status() (string, error) {
	if _, err := os.Stat(h.root); err != nil {
		return "", fmt.Errorf("nothing can be served: %w", err)
	}
	h.reloads.mu.Lock()
	defer h.reloads.mu.Unlock()
	return "serves " + h.root, h.reloads.failure
}

func (h *Host) serveReloads(w http.ResponseWriter, r *http.Request, prefix string) {
	pages := h.reloads.count(1)
	defer h.reloads.count(-1)
	if pages > maxPages {
		http.Error(w, "too many pages are open", http.StatusServiceUnavailable)
		return
	}
	version, changed := h.reloads.current()
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	defer conn.CloseNow() //nolint:errcheck // There is nothing left to lose.
	ctx := conn.CloseRead(r.Context())
	// The page may have missed a change while it was loading, or while its phone slept.
	if shown := r.URL.Query().Get("version"); shown != "" && shown != version {
		err = conn.Write(ctx, websocket.MessageText, []byte("reload"))
	}
	for err == nil && h.nodeAt(prefix) != nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Minute): // Lets TCP notice a phone that has left.
			err = conn.Write(ctx, websocket.MessageText, []byte("alive"))
		case <-changed:
			_, changed = h.reloads.current()
			err = conn.Write(ctx, websocket.MessageText, []byte("reload"))
		}
	}
}
