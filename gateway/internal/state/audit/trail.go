package audit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// Keep is how many events of each topic stay stored for one actor.
	Keep = 10_000
	// TopicShares is how many actors can have all that they keep in one topic.
	TopicShares = 5
	// gatherTime lets a burst share one wake-up, and storeTime one commit.
	gatherTime = 20 * time.Millisecond
	storeTime  = 2 * time.Second
)

// freshLimits count the events that wait while the log or the database is slow.
var freshLimits = limits{each: 2 * Keep, all: 6 * Keep, assured: 8}

// ErrNotPruned means that new events were stored, but old ones were not deleted.
var ErrNotPruned = errors.New("cannot delete old events")

// Store keeps the trail.
type Store interface {
	// AppendEvents adds events. Now and then it drops the [Surplus] of a topic,
	// given keep for each actor and TopicShares times that for all. Any error but
	// ErrNotPruned means that it has added none.
	AppendEvents(events []Event, keep int) error
	// Events returns the newest events that match, oldest first. They have no
	// Actor, Subject or FanOut.
	Events(Filter) ([]Event, error)
	// SaveMinutes replaces what Minutes returns.
	SaveMinutes([]Minute) error
	Minutes() ([]Minute, error)
}

// Trail takes events without ever making their cause wait. It is safe for
// concurrent use.
type Trail struct {
	store Store
	log   *zap.Logger
	wake  chan struct{}
	feed  feed // Its lock is taken after mu.

	mu      sync.Mutex
	fresh   batch
	repeats repeats
	counts  counts

	// flushing is taken before mu.
	flushing sync.Mutex
	unstored []Event
	logged   logBudget
	failing  bool
}

// batch holds the events that are not yet logged.
type batch struct {
	events []Event
	room   shares
}

// New returns a Trail. Nothing is logged or stored unless Run is running.
func New(store Store, log *zap.Logger) *Trail {
	t := &Trail{store: store, log: log, wake: make(chan struct{}, 1), counts: counts{totals: map[Count]uint64{}}}
	t.loadMinutes()
	return t
}

// Record adds an event. One that has been repeated beyond the allowance of its
// kind is only counted, and summarised when the minute ends.
func (t *Trail) Record(e Event) {
	e.NodeID, e.Message, e.Program = clip(e.NodeID), clip(e.Message), clip(e.Program)
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	e.TS = now.UnixMilli()
	t.counts.add(e, now)
	if e.FanOut {
		e.Actor = t.repeats.fanOutActor(e)
	}
	admitted := t.repeats.admit(e)
	switch {
	case admitted:
		t.add(e)
	case e.byRule():
		t.feed.add(laneRules, e)
	case e.Kind.alwaysLive():
		t.feed.add(laneRepeats, e)
	}
}

func (t *Trail) add(e Event) {
	switch {
	case e.byRule():
		t.feed.add(laneRules, e)
	case e.FanOut:
		t.feed.add(laneFanOuts, e)
	default:
		t.feed.add(laneRecorded, e)
	}
	fits := t.fresh.room.take(e, freshLimits)
	if fits {
		t.fresh.events = append(t.fresh.events, e)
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
			t.saveMinutes()
		case <-ctx.Done():
			t.summarise(true)
			t.flush(true)
			t.saveMinutes()
			return
		}
	}
}

func (t *Trail) summarise(final bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, summary := range t.repeats.summaries(final) {
		summary.TS = time.Now().UnixMilli()
		t.add(summary)
	}
}

func (t *Trail) flush(store bool) {
	t.flushing.Lock()
	defer t.flushing.Unlock()
	t.write(t.takeFresh(func() {}), store)
}

// takeFresh calls between after the events that it returns, and before all later ones.
func (t *Trail) takeFresh(between func()) batch {
	t.mu.Lock()
	defer t.mu.Unlock()
	fresh := t.fresh
	t.fresh = batch{}
	between()
	return fresh
}

// write logs what is fresh. It stores it if asked to, or if it holds a
// decision, which a crash should not erase. The caller holds flushing.
func (t *Trail) write(fresh batch, store bool) {
	t.logged.write(t.log, fresh.events)
	if lost := fresh.room.denied; lost > 0 {
		t.log.Warn(fmt.Sprintf("%d events of the busiest actors came faster than the audit trail could be written, and are lost", lost))
	}
	for _, e := range fresh.events {
		store = store || e.Topic() == topicDecisions
	}
	t.unstored = append(t.unstored, fresh.events...)
	if !store || len(t.unstored) == 0 {
		return
	}
	err := t.store.AppendEvents(t.unstored, Keep)
	if errors.Is(err, ErrNotPruned) {
		t.log.Warn("the audit trail is larger than it should be", zap.Error(err))
		err = nil
	}
	if err != nil && !t.failing {
		t.log.Warn("the audit trail is kept in memory until the database can be written again", zap.Error(err))
	}
	t.failing = err != nil
	if t.failing {
		t.unstored = withoutSurplus(t.unstored, Keep)
	} else {
		t.unstored = nil
	}
}

// List returns the newest events that match, oldest first.
func (t *Trail) List(filter Filter) ([]Event, error) {
	return t.listUntil(filter, func() {})
}

// listUntil calls cut at the moment up to which it lists. No event is recorded meanwhile.
func (t *Trail) listUntil(filter Filter, cut func()) ([]Event, error) {
	t.flushing.Lock()
	defer t.flushing.Unlock()
	t.write(t.takeFresh(cut), true)
	stored := filter
	stored.NodeID = clip(filter.NodeID)
	events, err := t.store.Events(stored)
	for _, e := range t.unstored {
		if filter.Matches(e) {
			events = append(events, e)
		}
	}
	return events[max(0, len(events)-filter.Limit):], err
}
