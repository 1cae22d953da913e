package audit

import (
	"maps"
	"time"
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
	case KindInvoked:
		c.minute(now).Invokes++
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
