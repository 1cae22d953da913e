package agent

import (
	"sync"

	"tailscale.com/util/lru"
)

// maxWindows is how many sessions' windows are remembered. Forgetting one
// costs that session a refused request or two.
const maxWindows = 1024

// windows holds how many bytes of history each session may send. What fits a
// model depends on a session's language and images, so one session's overflow
// says nothing of another.
type windows struct {
	configured int

	mu     sync.Mutex
	shrunk lru.Cache[string, int] // by session id
}

func newWindows(configured int) *windows {
	return &windows{configured: configured, shrunk: lru.Cache[string, int]{MaxEntries: maxWindows}}
}

func (w *windows) of(sessionID string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if size, ok := w.shrunk.GetOk(sessionID); ok {
		return size
	}
	return w.configured
}

func (w *windows) shrink(sessionID string, size int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.shrunk.Set(sessionID, min(max(size, minContext), w.configured))
}
