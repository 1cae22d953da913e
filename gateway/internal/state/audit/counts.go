package audit

import (
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
)

// Count identifies a running total. Both parts come from fixed sets of words.
type Count struct {
	Kind   Kind
	Reason string
}

// Minute is how much happened in one minute.
type Minute struct {
	TS          int64 `json:"ts"`
	Connections int   `json:"connections"`
	Invokes     int   `json:"invokes"`
}

// counts includes the events that were summarised.
type counts struct {
	totals  map[Count]uint64
	minutes [60]Minute
	unsaved bool // the minutes have changed since they were stored
}

func (c *counts) minute(at time.Time) *Minute {
	start := at.Truncate(time.Minute)
	minute := &c.minutes[start.Minute()]
	if minute.TS != start.UnixMilli() {
		*minute = Minute{TS: start.UnixMilli()}
	}
	return minute
}

func (c *counts) add(e Event, now time.Time) {
	c.totals[Count{e.Kind, e.Reason}]++
	switch e.Kind {
	case KindConnected:
		c.minute(now).Connections++
		c.unsaved = true
	case KindInvoked:
		c.minute(now).Invokes++
		c.unsaved = true
	}
}

// Totals returns how often each thing has happened since the start.
func (t *Trail) Totals() map[Count]uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts.totals)
}

// LastHour returns the last 60 minutes, oldest first.
func (t *Trail) LastHour() (minutes []Minute) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for ago := len(t.counts.minutes) - 1; ago >= 0; ago-- {
		minutes = append(minutes, *t.counts.minute(now.Add(-time.Duration(ago) * time.Minute)))
	}
	return minutes
}

// loadMinutes takes over the counts from before a restart. The stored events could
// not give them, since repeats are only summarised there.
func (t *Trail) loadMinutes() {
	minutes, err := t.store.Minutes()
	if err != nil {
		t.log.Warn("the counts of the last hour begin anew", zap.Error(err))
	}
	for _, stored := range minutes {
		*t.counts.minute(time.UnixMilli(stored.TS)) = stored
	}
}

// saveMinutes stores the counts if they have changed. After a failure, the next call tries again.
func (t *Trail) saveMinutes() {
	t.mu.Lock()
	minutes, unsaved := t.counts.minutes, t.counts.unsaved
	t.counts.unsaved = false
	t.mu.Unlock()
	if !unsaved {
		return
	}
	if t.store.SaveMinutes(slices.DeleteFunc(minutes[:], func(m Minute) bool { return m.Connections+m.Invokes == 0 })) != nil {
		t.mu.Lock()
		t.counts.unsaved = true
		t.mu.Unlock()
	}
}
