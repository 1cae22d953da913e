package rules

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const (
	// maxLateness is how late a schedule may still fire. What a stopped or sleeping
	// machine has missed is not caught up.
	maxLateness = time.Minute
	// maxSetBack is how far the clock may be set back without a schedule firing again.
	// Beyond it, the earlier time was plainly wrong.
	maxSetBack = 3 * time.Hour
	allHours   = 1<<24 - 1
	// scheduleName is the name of a trigger that comes from the clock.
	scheduleName = "schedule"
)

// schedule is a line of a crontab, or an interval.
type schedule struct {
	text  string
	times *cron.SpecSchedule // nil for an interval
	every time.Duration
}

func parseSchedule(text string) (*schedule, error) {
	const form = "it needs the five fields minute, hour, day, month and weekday"
	words := strings.Fields(text)
	switch {
	case strings.Contains(text, "="): // The parser panics on some of these.
		return nil, errors.New("it follows the gateway's time zone, and cannot name another")
	case len(words) > 0 && words[0] == "@every":
		var every duration
		if len(words) != 2 || every.UnmarshalText([]byte(words[1])) != nil || time.Duration(every) < time.Second {
			return nil, errors.New("@every needs a time of at least 1s")
		}
		return &schedule{text: text, every: time.Duration(every)}, nil
	case len(words) == 5:
		words[4] = withSundayAsZero(words[4])
	}
	parsed, err := cron.ParseStandard(strings.Join(words, " "))
	times, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("%s: %w", form, err)
	}
	s := &schedule{text: text, times: times}
	if s.next(time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero() { // A leap year has every date.
		return nil, errors.New("that time never comes")
	}
	return s, nil
}

var rangeToSeven = regexp.MustCompile(`^([0-6])-7$`)

// withSundayAsZero rewrites weekdays for the parser, which unlike crontab has no day 7.
func withSundayAsZero(weekdays string) string {
	items := strings.Split(weekdays, ",")
	for i, item := range items {
		if item == "7" {
			item = "0"
		}
		items[i] = rangeToSeven.ReplaceAllString(item, "$1-6,0")
	}
	return strings.Join(items, ",")
}

// next returns the first time after a moment, in that moment's zone, or the zero time.
//
// A time that a change of clocks skips comes at the change. One that the change repeats
// comes only the first time, unless the schedule has every hour and so keeps its rhythm.
func (s *schedule) next(after time.Time) time.Time {
	if s.times == nil {
		return after.Truncate(s.every).Add(s.every)
	}
	// Each round looks at a span in which the zone's offset does not change.
	for within, from := after, onClock(after); ; {
		start, end := within.ZoneBounds()
		if !end.IsZero() && !end.After(within) { // ZoneBounds leaves out the last day of a leap year.
			end = end.Add(24 * time.Hour)
		}
		shownBefore := onClock(start.Add(-time.Second))
		if !start.IsZero() && s.times.Hour&allHours != allHours && shownBefore.After(from) {
			from = shownBefore
		}
		shown := s.times.Next(from)
		if shown.IsZero() {
			return time.Time{}
		}
		at := within.Add(shown.Sub(onClock(within))).Round(0)
		switch {
		case end.IsZero() || at.Before(end):
			return at
		case shown.Before(onClock(end)):
			return end
		}
		within, from = end, onClock(end).Add(-time.Second)
	}
}

// onClock returns what the local clock shows at a moment, as a time in UTC.
func onClock(moment time.Time) time.Time {
	_, offset := moment.Zone()
	return moment.UTC().Add(time.Duration(offset) * time.Second)
}

// tick fires the rules whose time has come since the last tick.
func (e *Engine) tick(now time.Time) {
	now = now.Round(0) // Schedules go by the wall clock.
	for _, r := range e.active.Load().all {
		if r.source == fromClock && r.isDue(now) {
			r.take(trigger{Name: scheduleName, At: now}, "", true)
		}
	}
}

// isDue reports whether the schedule has a time since the last call.
func (r *runner) isDue(now time.Time) bool {
	switch {
	case r.checkedUntil.Sub(now) > maxSetBack:
		r.checkedUntil = now
		return false
	case now.Before(r.checkedUntil):
		return false
	case now.Sub(r.checkedUntil) > maxLateness:
		r.checkedUntil = now.Add(-maxLateness)
	}
	due := r.schedule.next(r.checkedUntil.In(now.Location()))
	r.checkedUntil = now
	return !due.IsZero() && !due.After(now)
}
