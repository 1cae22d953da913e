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

// maxPageBytes bounds the values in one page of a history.
const maxPageBytes = 8 << 20

// Row is a stored reading. In a history with Every it has a Summary in place of a
// Value, and At is the start of its interval.
type Row struct {
	Name string
	Point
	Summary *Summary
}

func (r Row) size() int {
	if r.Summary == nil {
		return len(r.Value)
	}
	const spreadSize = 128 + maxPath
	return len(r.Summary.Numbers) * spreadSize
}

// EachLatest calls each with the latest reading of every series of an owner, or with ""
// of all, in no order. It takes the same time however long the history is.
func (k *Keeper) EachLatest(owner string, each func(owner string, latest Row) error) error {
	k.Flush()
	oldest := k.oldestKept()
	return k.store.ViewReadings(func(view View) error {
		return view.EachSeries(owner, func(series Series) error {
			if series.Latest.At < oldest {
				return nil
			}
			return each(series.Owner, Row{Name: series.Name, Point: series.Latest})
		})
	})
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

// Query asks for the history of one node.
type Query struct {
	Owner string
	// Wanted chooses the names.
	Wanted func(name string) bool
	Span   Span
	// Every, unless it is 0, sums the readings up in intervals of that length. They start
	// by the clock of Zone, and whole days at its midnight.
	Every time.Duration
	Zone  *time.Location
	// Skip leaves out the first rows. With the time of the last row of a page as the Span's
	// Since, and the number of rows seen that have that time, it gives the next page.
	Skip  int
	Limit int
}

// History returns rows by time, then by name, then in the order of their arrival. It
// stops at the Limit or after 8 MiB, and then says that there are more.
func (k *Keeper) History(ctx context.Context, q Query) (rows []Row, more bool, _ error) {
	k.Flush()
	q.Span.Since = max(q.Span.Since, k.oldestKept())
	found := page{limit: q.Skip + q.Limit, skip: q.Skip, until: math.MaxInt64}
	err := k.store.ViewReadings(func(view View) error {
		names, err := namesOf(view, q.Owner, q.Wanted)
		for _, name := range names {
			if err == nil {
				err = found.addSeries(ctx, view, q, name)
			}
		}
		return err
	})
	found.trim()
	return found.rows[min(q.Skip, len(found.rows)):], found.until != math.MaxInt64, err
}

func namesOf(view View, owner string, wanted func(string) bool) (names []string, _ error) {
	err := view.EachSeries(owner, func(series Series) error {
		if wanted(series.Name) {
			names = append(names, series.Name)
		}
		return nil
	})
	return names, err
}

// page gathers the earliest rows from sources that are only roughly in order, in
// memory that depends on its limit alone.
type page struct {
	limit, skip int
	rows        []Row
	bytes       int
	// until is the time of the earliest row that did not fit. Later ones cannot.
	until int64
}

func (p *page) add(row Row) {
	if row.At > p.until {
		return
	}
	row.Value = bytes.Clone(row.Value)
	p.rows = append(p.rows, row)
	p.bytes += row.size()
	if len(p.rows) > 2*p.limit || p.bytes > 2*maxPageBytes {
		p.trim()
	}
}

func (p *page) trim() {
	slices.SortStableFunc(p.rows, func(a, b Row) int { return cmp.Or(cmp.Compare(a.At, b.At), strings.Compare(a.Name, b.Name)) })
	p.bytes = 0
	for i, row := range p.rows {
		if i == p.limit || p.bytes > maxPageBytes {
			p.until = row.At
			p.rows = slices.Delete(p.rows, i, len(p.rows))
			return
		}
		if i >= p.skip {
			p.bytes += row.size()
		}
	}
}

var errPageFull = errors.New("no later reading fits the page")

func (p *page) addSeries(ctx context.Context, view View, q Query, name string) error {
	series, err := view.Series(q.Owner, name)
	if err != nil {
		return err
	}
	tail, err := reopen(series.Tail)
	if err != nil {
		return err
	}
	var into sink = rowSink{p, name, q.Span}
	if q.Every > 0 {
		into = newIntervalSink(p, name, q)
	}
	// The tail arrived last, but a late reading in it may be older than some blocks.
	tailAdded := len(tail.Data) == 0
	err = view.EachBlock(series.ID, q.Span, func(block Block) error {
		if !tailAdded && tail.First < block.First {
			tailAdded = true
			if err := into.addBlock(tail.Block); err != nil {
				return err
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return into.addBlock(block)
	})
	if err == nil && !tailAdded {
		err = into.addBlock(tail.Block)
	}
	into.finish()
	if errors.Is(err, errPageFull) {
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
	page *page
	name string
	span Span
}

func (s rowSink) addBlock(block Block) error {
	if block.First > s.page.until {
		return errPageFull
	}
	return eachPoint(block.Data, func(p Point) {
		if s.span.holds(p.At) {
			s.page.add(Row{Name: s.name, Point: p})
		}
	})
}

func (rowSink) finish() {}
