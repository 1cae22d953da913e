package agent

import (
	"sync"

	"tailscale.com/util/lru"
)

// maxLessons is how many sessions' lessons are remembered. Forgetting one
// costs that session a refused request or two.
const maxLessons = 1024

// lesson is what a server's refusals have shown of one session.
type lesson struct {
	// budget is how many bytes of history fit.
	budget    int
	maxTokens int
	// suspectUntil is the time, in ms, up to which pictures and failed turns are left out.
	suspectUntil int64
}

// lessons keeps each session's lesson apart. What a model takes depends on a
// session's language and pictures, so one's refusal says nothing of another.
type lessons struct {
	configured lesson

	mu        sync.Mutex
	bySession lru.Cache[string, lesson]
}

func newLessons(configured lesson) *lessons {
	return &lessons{configured: configured, bySession: lru.Cache[string, lesson]{MaxEntries: maxLessons}}
}

func (l *lessons) of(sessionID string) lesson {
	l.mu.Lock()
	defer l.mu.Unlock()
	if learned, ok := l.bySession.GetOk(sessionID); ok {
		return learned
	}
	return l.configured
}

func (l *lessons) keep(sessionID string, learned lesson) {
	if learned == l.configured {
		return
	}
	learned.budget = min(max(learned.budget, minContext), l.configured.budget)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bySession.Set(sessionID, learned)
}
