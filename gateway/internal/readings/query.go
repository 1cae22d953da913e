package readings

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"
)

// PageBytes is about the most that the rows of one Page take, in memory or as JSON.
const PageBytes = 4 << 20

// Source is a node whose readings are asked for.
type Source struct {
	Owner         string
	NodeID, Label string
	// Wanted chooses the names.
	Wanted func(name string) bool
}

// Row is a stored reading. In a history with Every it has a Summary in place of a
// Value, and At is the start of its interval.
type Row struct {
	Source *Source
	Name   string
	Point
	Summary *Summary
	// found numbers the rows of a history as they are gathered.
	found int
}

func (r Row) size() int {
	const rowOverhead, spreadOverhead = 80, 96
	size := rowOverhead + len(r.Source.NodeID) + len(r.Source.Label) + len(r.Name) + len(r.Value)
	if r.Summary != nil {
		for _, spread := range r.Summary.Numbers {
			size += spreadOverhead + len(spread.Route)
		}
	}
	return size
}

// Bookmark is the place of a row in the order of an answer.
type Bookmark struct {
	At                 int64
	Label, Owner, Name string
	// Seen counts the rows at this place so far, since a series may have many with one time.
	Seen int
	// Horizon, unless it is 0, is a time before which the next page of a history will
	// probably be full. It only saves work.
	Horizon int64
}

func (r Row) bookmark() Bookmark {
	return Bookmark{At: r.At, Label: r.Source.Label, Owner: r.Source.Owner, Name: r.Name}
}

func (p Bookmark) compare(other Bookmark) int {
	if p.At != other.At {
		return cmp.Compare(p.At, other.At)
	}
	return p.compareSeries(other)
}

func (p Bookmark) compareSeries(other Bookmark) int {
	return cmp.Or(strings.Compare(p.Label, other.Label), strings.Compare(p.Owner, other.Owner), strings.Compare(p.Name, other.Name))
}

// Page is a part of an answer.
type Page struct {
	Rows []Row
	// Next, as the After of the same Query, gives the next Page. It is nil on the last.
	Next *Bookmark
}

// EachLatest calls each with the latest reading of every series of an owner, or with ""
// of all, in no order. It takes the same time however long the history is.
func (k *Keeper) EachLatest(owner string, each func(owner string, latest Row) error) error {
	k.Flush()
	return k.store.ViewReadings(func(view View) error { return k.eachLatest(view, owner, each) })
}

func (k *Keeper) eachLatest(view View, owner string, each func(owner string, latest Row) error) error {
	oldest := k.oldestKept()
	return view.EachSeries(owner, func(series Series) error {
		if series.Latest.At < oldest {
			return nil
		}
		return each(series.Owner, Row{Name: series.Name, Point: series.Latest})
	})
}

// Latest returns the latest reading of each series, by label and then by name. Of the
// Query it uses only Sources, After and Limit.
func (k *Keeper) Latest(ctx context.Context, q Query) (page Page, _ error) {
	k.Flush()
	var size int
	err := k.store.ViewReadings(func(view View) error {
		for _, source := range inOrder(q.Sources) {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			rows, err := k.latestOf(view, source, q.After)
			if err != nil {
				return err
			}
			for _, row := range rows {
				if len(page.Rows) == q.Limit || size > PageBytes {
					page.Next = new(page.Rows[len(page.Rows)-1].bookmark())
					return nil
				}
				page.Rows = append(page.Rows, row)
				size += row.size()
			}
		}
		return nil
	})
	return page, err
}

func inOrder(sources []*Source) []*Source {
	return slices.SortedFunc(slices.Values(sources), func(a, b *Source) int {
		return Row{Source: a}.bookmark().compare(Row{Source: b}.bookmark())
	})
}

func (k *Keeper) latestOf(view View, source *Source, after *Bookmark) (rows []Row, _ error) {
	if after != nil && source.Label < after.Label {
		return nil, nil
	}
	err := k.eachLatest(view, source.Owner, func(_ string, row Row) error {
		row.Source = source
		if source.Wanted(row.Name) && (after == nil || row.bookmark().compareSeries(*after) > 0) {
			rows = append(rows, row)
		}
		return nil
	})
	slices.SortFunc(rows, func(a, b Row) int { return strings.Compare(a.Name, b.Name) })
	return rows, err
}

// Owners returns the pairings that have readings, oldest first. Some may have ended.
func (k *Keeper) Owners() (owners []Owner, err error) {
	k.Flush()
	err = k.store.ViewReadings(func(view View) error {
		owners, err = view.Owners()
		return err
	})
	return owners, err
}

// Query asks for one Page of readings.
type Query struct {
	Sources []*Source
	Span    Span
	// Every, unless it is 0, sums the readings up in intervals of that length. They start
	// by the clock of Zone, and whole days at its midnight.
	Every time.Duration
	Zone  *time.Location
	// After is nil for the first Page.
	After *Bookmark
	// Limit is the most rows, and at least 1.
	Limit int
}

// History returns rows by time, then by label and name, then in the order of their arrival.
func (k *Keeper) History(ctx context.Context, q Query) (Page, error) {
	k.Flush()
	q.Span.Since = max(q.Span.Since, k.oldestKept())
	if q.After != nil {
		q.Span.Since = max(q.Span.Since, q.After.At)
	}
	// Without a horizon, the first of many series fill the page with rows that the others push out again.
	if q.After != nil && q.After.Horizon != 0 {
		found, err := k.gather(ctx, q, q.After.Horizon)
		if err != nil || found.isFull || !found.hasLeftOut {
			return found.page(q.Every), err
		}
	}
	found, err := k.gather(ctx, q, math.MaxInt64)
	return found.page(q.Every), err
}

// gather finds the first rows before a horizon.
func (k *Keeper) gather(ctx context.Context, q Query, horizon int64) (*earliest, error) {
	found := &earliest{limit: q.Limit, after: q.After, until: horizon}
	err := k.store.ViewReadings(func(view View) error {
		for _, source := range inOrder(q.Sources) {
			if err := found.addSource(ctx, view, q, source); err != nil {
				return err
			}
		}
		return nil
	})
	found.trim()
	return found, err
}

func namesOf(view View, owner string, wanted func(string) bool) (names []string, _ error) {
	err := view.EachSeries(owner, func(series Series) error {
		if wanted(series.Name) {
			names = append(names, series.Name)
		}
		return nil
	})
	slices.Sort(names)
	return names, err
}

// earliest gathers the first rows of a history from series that are only roughly in
// order, in memory that depends on its limit alone. It must get the series by label and
// name, so that rows of one time are found in their right order.
type earliest struct {
	limit int
	after *Bookmark
	// skipped counts the rows that were left out at the very place of after.
	skipped int
	rows    []Row
	bytes   int
	found   int
	// Only a row before until can be on the page. Once that is full, until is the time of
	// the earliest row that did not fit.
	until  int64
	isFull bool
	// hasLeftOut is set once a row or a block was not before until.
	hasLeftOut bool
}

func (e *earliest) add(row Row) {
	if row.At >= e.until {
		e.hasLeftOut = true
		return
	}
	if e.wasSeen(row) {
		return
	}
	e.found++
	row.Value, row.found = bytes.Clone(row.Value), e.found
	e.rows = append(e.rows, row)
	e.bytes += row.size()
	if len(e.rows)/2 > e.limit || e.bytes > PageBytes+PageBytes/2 {
		e.trim()
	}
}

// wasSeen reports whether an earlier Page had the row.
func (e *earliest) wasSeen(row Row) bool {
	if e.after == nil || row.At > e.after.At {
		return false
	}
	if order := row.bookmark().compare(*e.after); order != 0 {
		return order < 0
	}
	e.skipped++
	return e.skipped <= e.after.Seen
}

func (e *earliest) trim() {
	slices.SortFunc(e.rows, func(a, b Row) int {
		if a.At != b.At {
			return cmp.Compare(a.At, b.At)
		}
		return cmp.Compare(a.found, b.found)
	})
	e.bytes = 0
	for i, row := range e.rows {
		if i == e.limit || e.bytes > PageBytes {
			e.until, e.isFull = row.At, true
			e.rows = slices.Delete(e.rows, i, len(e.rows))
			return
		}
		e.bytes += row.size()
	}
}

func (e *earliest) page(every time.Duration) Page {
	if !e.isFull {
		return Page{Rows: e.rows}
	}
	next := e.rows[len(e.rows)-1].bookmark()
	if e.after != nil && next.compare(*e.after) == 0 {
		next.Seen = e.after.Seen
	}
	for i := len(e.rows) - 1; i >= 0 && e.rows[i].bookmark().compare(next) == 0; i-- {
		next.Seen++
	}
	covered := e.until - e.rows[0].At
	next.Horizon = e.until + covered + covered/4 + every.Milliseconds() + 1
	return Page{Rows: e.rows, Next: &next}
}

func (e *earliest) addSource(ctx context.Context, view View, q Query, source *Source) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	names, err := namesOf(view, source.Owner, source.Wanted)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := e.addSeries(ctx, view, q, Row{Source: source, Name: name}); err != nil {
			return err
		}
	}
	return nil
}

var errPageFull = errors.New("no later reading fits the page")

// addSeries adds the rows that have the Source and the Name of blank.
func (e *earliest) addSeries(ctx context.Context, view View, q Query, blank Row) error {
	series, err := view.Series(blank.Source.Owner, blank.Name)
	if err != nil {
		return err
	}
	tail, err := blockOf(series.Tail)
	if err != nil {
		return err
	}
	var into sink = rowSink{e, blank, q.Span}
	if q.Every > 0 {
		into = newIntervalSink(e, blank, q)
	}
	// The tail arrived last, but a late reading in it may be older than some blocks.
	tailAdded := len(tail.Data) == 0
	err = view.EachBlock(series.ID, q.Span, func(block Block) error {
		if !tailAdded && tail.First < block.First {
			tailAdded = true
			if err := into.addBlock(tail); err != nil {
				return err
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return into.addBlock(block)
	})
	if err == nil && !tailAdded {
		err = into.addBlock(tail)
	}
	into.finish()
	if errors.Is(err, errPageFull) {
		e.hasLeftOut = true
		return nil
	}
	return err
}

// sink turns a series' blocks, which come in the order of their First, into rows of a page.
type sink interface {
	// addBlock returns errPageFull if neither this block nor a later one is of use.
	addBlock(Block) error
	finish()
}

type rowSink struct {
	page  *earliest
	blank Row
	span  Span
}

func (s rowSink) addBlock(block Block) error {
	if block.First > s.page.until {
		return errPageFull
	}
	return eachPoint(block.Data, func(p Point) {
		if s.span.holds(p.At) {
			s.blank.Point = p
			s.page.add(s.blank)
		}
	})
}

func (rowSink) finish() {}
