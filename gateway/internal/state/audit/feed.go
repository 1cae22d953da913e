package audit

import (
	"sync"
	"sync/atomic"
)

// The feed has a lane for each class of event, so that a flood of one class
// pushes out none of another.
const (
	laneRecorded = iota
	laneRepeats  // what the store only summarises
	laneReadings
	laneFanOuts
	laneRules
	laneCount
)

// laneLength is how far a follower may fall behind. For recorded events, that is
// further than 10,000 nodes reconnecting at once.
var laneLength = [laneCount]int{
	laneRecorded: 1 << 15, laneRepeats: 1 << 13, laneReadings: 1 << 14, laneFanOuts: 1 << 14, laneRules: 1 << 14,
}

const (
	lanePayloadBytes = 16 << 20
	// One read ends at either of these. It is all that a stalled follower keeps alive.
	readEvents       = 32
	readPayloadBytes = 4 << 10
)

// feed holds the latest events once for all followers, and nothing when there
// are none. It is safe for concurrent use.
type feed struct {
	followers atomic.Int64 // changed only under mu

	mu    sync.Mutex
	lanes [laneCount]lane
	added uint64
	grown chan struct{} // nil unless a follower waits
}

type lane struct {
	entries []*entry
	dropped int64 // how many came before entries
	bytes   int
}

// entry never changes once it is in a lane.
type entry struct {
	Event
	order uint64 // across lanes
}

// cursor holds, for each lane, how many of its events a follower is past.
type cursor [laneCount]int64

// join returns a cursor at the end of the feed. The follower must leave.
func (f *feed) join() (at cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followers.Add(1)
	for i, l := range f.lanes {
		at[i] = l.dropped + int64(len(l.entries))
	}
	return at
}

func (f *feed) leave() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followers.Add(-1)
	if !f.followed() {
		f.lanes = [laneCount]lane{}
	}
}

func (f *feed) followed() bool { return f.followers.Load() > 0 }

// add takes the same time for any number of followers.
func (f *feed) add(to int, e Event) {
	if !f.followed() {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.added++
	l := &f.lanes[to]
	l.entries = append(l.entries, &entry{e, f.added})
	l.bytes += len(e.Payload)
	for len(l.entries) > laneLength[to] || l.bytes > lanePayloadBytes {
		l.bytes -= len(l.entries[0].Payload)
		l.entries[0] = nil
		l.entries = l.entries[1:]
		l.dropped++
	}
	if f.grown != nil {
		go close(f.grown) // Closing takes time for each follower that waits.
		f.grown = nil
	}
}

// read returns the next events in order, and how many were dropped before they
// could be read. If there are none, grown is closed once there may be.
func (f *feed) read(at *cursor) (events []*entry, skipped int64, grown <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, l := range f.lanes {
		skipped += max(0, l.dropped-at[i])
		at[i] = max(at[i], l.dropped)
	}
	for bytes := 0; len(events) < readEvents && bytes < readPayloadBytes; {
		next := f.advance(at)
		if next == nil {
			break
		}
		events = append(events, next)
		bytes += len(next.Payload)
	}
	if len(events) == 0 && f.grown == nil {
		f.grown = make(chan struct{})
	}
	return events, skipped, f.grown
}

// advance moves a cursor past the oldest entry ahead of it, and returns that or nil.
func (f *feed) advance(at *cursor) (oldest *entry) {
	from := 0
	for i, l := range f.lanes {
		ahead := l.entries[at[i]-l.dropped:]
		if len(ahead) > 0 && (oldest == nil || ahead[0].order < oldest.order) {
			oldest, from = ahead[0], i
		}
	}
	if oldest != nil {
		at[from]++
	}
	return oldest
}
