package audit

import (
	"context"
	"time"
)

// maxWatcherBytes bounds the payloads that wait for one watcher.
const maxWatcherBytes = 16 << 20

type watcher struct {
	ready chan struct{}

	// Guarded by the Trail's mu.
	queue  []Event
	bytes  int
	behind bool
}

// Publish shows an event to those who are watching, and keeps nothing.
func (t *Trail) Publish(e Event) {
	e.TS, e.NodeID, e.Name, e.Message = time.Now().UnixMilli(), clip(e.NodeID), clip(e.Name), clip(e.Message)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tellWatchers(e)
}

// Watched reports whether Publish would reach anyone.
func (t *Trail) Watched() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.watchers) > 0
}

func (t *Trail) tellWatchers(e Event) {
	for w := range t.watchers {
		if w.behind = w.behind || len(w.queue) >= watcherBacklog || w.bytes > maxWatcherBytes; !w.behind {
			w.queue, w.bytes = append(w.queue, e), w.bytes+len(e.Payload)
		}
		select {
		case w.ready <- struct{}{}:
		default:
		}
	}
}

// Watch calls each with the newest events that match filter, and then with
// every new one, until ctx ends or each fails.
func (t *Trail) Watch(ctx context.Context, filter Filter, each func(Event) error) error {
	w := &watcher{ready: make(chan struct{}, 1)}
	t.mu.Lock()
	t.watchers[w] = struct{}{}
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.watchers, w)
	}()

	past, err := t.List(filter)
	if err != nil {
		return err
	}
	queue, behind := t.take(w)
	for queue = append(withoutOverlap(past, queue), queue...); ; queue, behind = t.take(w) {
		for _, e := range queue {
			if !filter.Matches(e) {
				continue
			}
			if err := each(e); err != nil {
				return err
			}
		}
		if behind {
			return ErrFellBehind
		}
		select {
		case <-w.ready:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (t *Trail) take(w *watcher) (queue []Event, behind bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	queue, w.queue, w.bytes = w.queue, nil, 0
	return queue, w.behind
}

// withoutOverlap drops from past what happened while it was being read.
func withoutOverlap(past, live []Event) []Event {
	type identity struct {
		ts      int64
		message string
	}
	seen := map[identity]int{}
	for _, e := range live {
		seen[identity{e.TS, e.Message}]++
	}
	for len(past) > 0 {
		last := identity{past[len(past)-1].TS, past[len(past)-1].Message}
		if seen[last] == 0 {
			break
		}
		seen[last]--
		past = past[:len(past)-1]
	}
	return past
}
