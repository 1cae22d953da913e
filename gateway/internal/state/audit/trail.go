package audit

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// Keep is how many events of each topic stay stored.
	Keep = 10_000
	// gatherTime lets a burst share one wake-up, and storeTime one commit.
	gatherTime = 20 * time.Millisecond
	storeTime  = 2 * time.Second
	// watcherBacklog is how far a watcher may fall behind: further than all
	// nodes reconnecting at once.
	watcherBacklog = 1 << 15
)

// ErrFellBehind ends a watch that does not keep up.
var ErrFellBehind = errors.New("events came faster than this watcher took them")

// Store keeps the trail.
type Store interface {
	// AppendEvents adds events, and drops all but the newest keep of each topic.
	AppendEvents(events []Event, keep int) error
	// Events returns the newest events that match, oldest first.
	Events(Filter) ([]Event, error)
}

// Trail takes events without ever making their cause wait. It is safe for
// concurrent use.
type Trail struct {
	store Store
	log   *zap.Logger
	wake  chan struct{}

	mu       sync.Mutex
	fresh    []Event // not yet logged
	repeats  repeats
	counts   counts
	watchers map[*watcher]struct{}

	// flushing is taken before mu.
	flushing sync.Mutex
	unstored []Event
	logged   logBudget
	failing  bool
}

// New returns a Trail. Nothing is logged or stored unless Run is running.
func New(store Store, log *zap.Logger) *Trail {
	return &Trail{
		store: store, log: log, wake: make(chan struct{}, 1), watchers: map[*watcher]struct{}{},
		counts: counts{totals: map[Count]uint64{}},
	}
}

// Record adds an event. Repeated refusals are counted and summarised.
func (t *Trail) Record(e Event) {
	e.NodeID, e.Message = clip(e.NodeID), clip(e.Message)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts.add(e); t.repeats.admit(e) {
		t.add(e)
	}
}

func (t *Trail) add(e Event) {
	e.TS = time.Now().UnixMilli()
	t.tellWatchers(e)
	if len(t.fresh) < 4*Keep { // More would only push these out of the store.
		t.fresh = append(t.fresh, e)
	}
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// Run logs and stores events until ctx ends, and then the rest.
func (t *Trail) Run(ctx context.Context) {
	tick := time.NewTicker(storeTime)
	defer tick.Stop()
	for {
		select {
		case <-t.wake:
			t.flush(false)
			time.Sleep(gatherTime)
		case <-tick.C:
			t.summarise(false)
			t.flush(true)
		case <-ctx.Done():
			t.summarise(true)
			t.flush(true)
			return
		}
	}
}

func (t *Trail) summarise(final bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, summary := range t.repeats.summaries(final) {
		t.add(summary)
	}
}

// flush logs what is fresh. It stores it if asked to, or if it holds a
// decision, which a crash should not erase.
func (t *Trail) flush(store bool) {
	t.flushing.Lock()
	defer t.flushing.Unlock()
	t.mu.Lock()
	fresh := t.fresh
	t.fresh = nil
	t.mu.Unlock()

	t.logged.write(t.log, fresh)
	for _, e := range fresh {
		store = store || e.Kind.Topic() == topicDecisions
	}
	t.unstored = append(t.unstored, fresh...)
	if !store || len(t.unstored) == 0 {
		return
	}
	err := t.store.AppendEvents(t.unstored, Keep)
	if err != nil && !t.failing {
		t.log.Warn("the audit trail is kept in memory until the database can be written again", zap.Error(err))
	}
	if t.failing = err != nil; t.failing {
		t.unstored = t.unstored[max(0, len(t.unstored)-Keep):]
	} else {
		t.unstored = nil
	}
}

// List returns the newest events that match, oldest first.
func (t *Trail) List(filter Filter) ([]Event, error) {
	t.flush(true)
	t.flushing.Lock()
	defer t.flushing.Unlock()
	events, err := t.store.Events(Filter{NodeID: clip(filter.NodeID), Limit: filter.Limit})
	for _, e := range t.unstored {
		if filter.Matches(e) {
			events = append(events, e)
		}
	}
	return events[max(0, len(events)-filter.Limit):], err
}
