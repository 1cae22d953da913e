package readings

import "time"

// intervalSink sums a series up, one row for each interval that has readings.
type intervalSink struct {
	page  *earliest
	blank Row
	q     Query
	// open has the intervals, by their start, to which a later block may still add.
	open map[int64]*Summary
	last Span // the interval that was looked up last
}

func newIntervalSink(page *earliest, blank Row, q Query) *intervalSink {
	return &intervalSink{page: page, blank: blank, q: q, open: map[int64]*Summary{}}
}

func (s *intervalSink) addBlock(block Block) error {
	first := s.intervalOf(block.First)
	for start := range s.open {
		if start < first.Since {
			s.close(start)
		}
	}
	if first.Since > s.page.until {
		return errPageFull
	}
	if len(block.Summary) > 0 && first.holds(block.Last) && s.q.Span.holds(block.First) && s.q.Span.holds(block.Last) {
		return s.summaryAt(block.First).addEncoded(block.Summary)
	}
	return eachPoint(block.Data, func(p Point) {
		if s.q.Span.holds(p.At) {
			s.summaryAt(p.At).addValue(p.Value)
		}
	})
}

func (s *intervalSink) finish() {
	for start := range s.open {
		s.close(start)
	}
}

func (s *intervalSink) close(start int64) {
	row := s.blank
	row.At, row.Summary = start, s.open[start]
	s.page.add(row)
	delete(s.open, start)
}

func (s *intervalSink) summaryAt(at int64) *Summary {
	start := s.intervalOf(at).Since
	summary := s.open[start]
	if summary == nil {
		summary = new(Summary)
		s.open[start] = summary
	}
	return summary
}

func (s *intervalSink) intervalOf(at int64) Span {
	if !s.last.holds(at) {
		s.last = intervalOf(time.UnixMilli(at).In(s.q.Zone), s.q.Every)
	}
	return s.last
}

// intervalOf returns the interval of a given length that holds a time. Whole days go by
// the calendar, so one may have 23 or 25 hours, and weeks start on Mondays. Other
// intervals go by the clock, and end early where that is changed.
func intervalOf(at time.Time, length time.Duration) Span {
	const day = 24 * time.Hour
	_, offset := at.Zone()
	// Truncating counts from January 1 of the year 1, which is a Monday.
	onClock := at.UTC().Add(time.Duration(offset) * time.Second)
	start := onClock.Truncate(length)
	if length%day == 0 {
		midnight := func(date time.Time) int64 {
			first := time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, at.Location())
			if first.Day() != date.Day() { // The clocks skip midnight on that day.
				_, first = first.ZoneBounds()
			}
			return first.UnixMilli()
		}
		return Span{midnight(start), midnight(start.Add(length))}
	}
	since := at.Add(start.Sub(onClock))
	span := Span{since.UnixMilli(), since.Add(length).UnixMilli()}
	changed, changes := at.ZoneBounds()
	if !changed.IsZero() {
		span.Since = max(span.Since, changed.UnixMilli())
	}
	if !changes.IsZero() {
		span.Until = min(span.Until, changes.UnixMilli())
	}
	return span
}
