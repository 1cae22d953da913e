package audit

import (
	"context"
	"fmt"
	"time"
)

// noticeGap is the least time between the notices to a follower that stays behind.
const noticeGap = time.Second

// Publish shows an event to those who are watching, and stores nothing. The
// payload must not change afterwards.
func (t *Trail) Publish(e Event) {
	e.TS, e.NodeID, e.Name, e.Message = time.Now().UnixMilli(), clip(e.NodeID), clip(e.Name), clip(e.Message)
	t.feed.add(laneReadings, e)
}

// Watched reports whether Publish would reach anyone.
func (t *Trail) Watched() bool { return t.feed.followed() }

// Watch calls each with the newest events that match filter, and then with
// every new one, until ctx ends or each fails. If each falls too far behind, it
// gets a warning with the reason "skipped" in place of the events that it missed.
func (t *Trail) Watch(ctx context.Context, filter Filter, each func(Event) error) error {
	return t.ListAndWatch(ctx, filter, func(past []Event) error {
		for _, e := range past {
			if err := each(e); err != nil {
				return err
			}
		}
		return nil
	}, each)
}

// ListAndWatch is Watch for a caller that takes the past in one piece, even if it is empty.
func (t *Trail) ListAndWatch(ctx context.Context, filter Filter, first func(past []Event) error, each func(Event) error) error {
	var at cursor
	past, err := t.listUntil(filter, func() { at = t.feed.join() })
	defer t.feed.leave()
	if err != nil {
		return err
	}
	if err := first(past); err != nil {
		return err
	}
	return t.follow(ctx, at, filter, each)
}

func (t *Trail) follow(ctx context.Context, at cursor, filter Filter, each func(Event) error) error {
	var untold int64
	var lastNotice time.Time
	for ctx.Err() == nil {
		events, skipped, grown := t.feed.read(&at)
		caughtUp := len(events) == 0
		untold += skipped
		if untold > 0 && (caughtUp || time.Since(lastNotice) >= noticeGap) {
			if err := each(skipNotice(untold, filter)); err != nil {
				return err
			}
			untold, lastNotice = 0, time.Now()
		}
		for _, e := range events {
			if !filter.Matches(e.Event) {
				continue
			}
			if err := each(e.Event); err != nil {
				return err
			}
		}
		if caughtUp {
			select {
			case <-grown:
			case <-ctx.Done():
			}
		}
	}
	return context.Cause(ctx)
}

func skipNotice(count int64, filter Filter) Event {
	what := "events"
	switch { // What they were is no longer known.
	case filter.NodeID != "":
		what = "events, of this node or others,"
	case len(filter.Kinds) > 0:
		what = "events, of these kinds or others,"
	}
	return Event{
		TS: time.Now().UnixMilli(), Kind: KindWarning, Reason: "skipped",
		Message: fmt.Sprintf("%d %s were skipped: they came faster than this follower took them", count, what),
	}
}
