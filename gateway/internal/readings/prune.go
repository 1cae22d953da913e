package readings

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

// dropStep is the most blocks that one statement deletes, and eraseStep that one
// transaction does, so that other writes get their turn.
const (
	dropStep  = 64
	eraseStep = 2048
)

func nowMillis() int64 { return time.Now().UnixMilli() }

// budget keeps the readings within their room, without adding up every owner's at each commit.
type budget struct {
	// counted is the cost of all when it was last added up, and added is at least what
	// has come since.
	counted, added int64
	known          bool
}

func (b *budget) add(cost int64) { b.added += cost }
func (b *budget) forget()        { *b = budget{} }

// limit is maxBytes, or less on a disk that has only that much room beyond its reserve.
// The readings then leave a fifth of it to others, but lose nothing for what others take.
func (b *budget) limit(maxBytes, room int64) int64 {
	return min(maxBytes, max(b.counted, (b.counted+room)/5*4))
}

// eviction is what was deleted for lack of room. Its zero value is nothing.
type eviction struct {
	// from is the owner that lost readings last.
	from Owner
	// byDisk says that the disk set the limit, and not the Policy.
	byDisk       bool
	erasedSeries bool
}

// enforce takes the oldest readings from whichever node holds most, until all fit.
func (b *budget) enforce(tx Tx, maxBytes, room int64) (evicted eviction, _ error) {
	if b.known && b.counted+b.added <= b.limit(maxBytes, room) {
		return evicted, nil
	}
	largest, total, err := tx.Largest()
	if !b.known {
		b.counted = total
	}
	limit := b.limit(maxBytes, room)
	// A limit that was lowered a lot is reached over several commits.
	for step := 0; err == nil && total > limit && step < eraseStep/dropStep+int(b.added>>12); step++ {
		excess := total - limit
		if len(largest) > 1 {
			excess = min(excess, largest[0].Cost-largest[1].Cost)
		}
		var erased bool
		if erased, err = dropOldest(tx, largest[0].Serial, int(min(excess>>12+1, dropStep))); err != nil {
			return eviction{}, err
		}
		evicted = eviction{from: largest[0], byDisk: limit < maxBytes, erasedSeries: evicted.erasedSeries || erased}
		largest, total, err = tx.Largest()
	}
	*b = budget{counted: total, known: true}
	return evicted, err
}

// noteEviction keeps for Status why readings were deleted in a Commit, and whose.
func (k *Keeper) noteEviction(evicted eviction, commit *Commit) {
	label := evicted.from.NodeID
	if s := commit.senders[evicted.from.Serial]; s != nil {
		label = s.node.Label()
	}
	cause := fmt.Sprintf("readings.maxMiB (%d) is reached", k.policy.Load().MaxBytes>>20)
	if evicted.byDisk {
		cause = "the disk is too full for readings.maxMiB"
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.shortage = fmt.Sprintf("%s, so the node that holds most, lately %.80q, loses its oldest readings", cause, label)
}

// dropOldest deletes an owner's oldest blocks or, if it has none, its stalest series.
func dropOldest(tx Tx, owner string, blocks int) (erasedSeries bool, _ error) {
	if dropped, err := tx.DropOldest(owner, math.MaxInt64, blocks); dropped > 0 || err != nil {
		return false, err
	}
	var stalest Series
	err := tx.EachSeries(owner, func(series Series) error {
		if stalest.ID == 0 || series.Latest.At < stalest.Latest.At {
			stalest = series
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	return true, tx.DeleteSeries(stalest.ID)
}

// oldestKept is the time before which readings are no longer shown, and soon deleted.
func (k *Keeper) oldestKept() int64 { return time.Now().Add(-k.policy.Load().KeepFor).UnixMilli() }

// clockWatch notices a wall clock that leaps ahead, which must not erase a year.
type clockWatch struct{ last, distrustUntil time.Time }

func newClockWatch() *clockWatch { return &clockWatch{last: time.Now()} }

// steady reports whether the clock has not leapt by more than a day within the last day.
func (w *clockWatch) steady() bool {
	const day = 24 * time.Hour
	now := time.Now()
	if byWall := now.Round(0).Sub(w.last.Round(0)); byWall-now.Sub(w.last) > day {
		w.distrustUntil = now.Add(day)
	}
	w.last = now
	return now.After(w.distrustUntil)
}

func (k *Keeper) expireIfSteady(ctx context.Context, clock *clockWatch) error {
	if !clock.steady() {
		return nil
	}
	return k.Expire(ctx)
}

// Expire deletes the blocks and series that are wholly older than the Policy keeps.
func (k *Keeper) Expire(ctx context.Context) error {
	cutoff := k.oldestKept()
	var stale []Series
	owners := map[string]struct{}{}
	err := k.store.ViewReadings(func(view View) error {
		return view.EachSeries("", func(series Series) error {
			owners[series.Owner] = struct{}{}
			if series.Latest.At < cutoff {
				stale = append(stale, Series{Owner: series.Owner, Name: series.Name})
			}
			return nil
		})
	})
	for owner := range owners {
		for dropped := eraseStep; dropped == eraseStep && err == nil && ctx.Err() == nil; {
			err = k.change(func(tx Tx) (err error) {
				dropped, err = tx.DropOldest(owner, cutoff, eraseStep)
				return err
			})
		}
	}
	for _, series := range stale {
		if err == nil {
			_, err = k.eraseSeries(ctx, series.Owner, series.Name, cutoff)
		}
	}
	return errors.Join(err, k.recountNow())
}

// change is a transaction of its own, which lets the readings that wait go first.
func (k *Keeper) change(work func(Tx) error) error {
	k.Flush()
	k.writing.Lock()
	defer k.writing.Unlock()
	k.budget.forget()
	return k.store.ChangeReadings(work)
}

func (k *Keeper) recountNow() error {
	k.writing.Lock()
	defer k.writing.Unlock()
	return k.recount()
}

// Erase deletes the readings of an owner from before a time, under one name or with ""
// under all. It returns how many there were.
func (k *Keeper) Erase(ctx context.Context, owner, name string, before int64) (erased int64, err error) {
	k.Flush()
	var names []string
	err = k.store.ViewReadings(func(view View) (err error) {
		names, err = namesOf(view, owner, func(other string) bool { return name == "" || other == name })
		return err
	})
	for _, name := range names {
		count, eraseErr := k.eraseSeries(ctx, owner, name, before)
		erased += count
		if err = eraseErr; err != nil {
			break
		}
	}
	return erased, errors.Join(err, k.recountNow())
}

var errStepFull = errors.New("this transaction has done its part")

func (k *Keeper) eraseSeries(ctx context.Context, owner, name string, before int64) (erased int64, _ error) {
	for more := true; more; {
		if ctx.Err() != nil {
			return erased, context.Cause(ctx)
		}
		var count int64
		err := k.change(func(tx Tx) (err error) {
			count, more, err = eraseSome(tx, owner, name, before)
			return err
		})
		if err != nil {
			return erased, err
		}
		erased += count
	}
	return erased, nil
}

// eraseSome erases from up to eraseStep blocks, and after the last of them from the tail.
func eraseSome(tx Tx, owner, name string, before int64) (erased int64, more bool, _ error) {
	series, err := tx.Series(owner, name)
	if err != nil || series.ID == 0 {
		return 0, false, err
	}
	remainder := func(data []byte) (kept openBlock) {
		_ = eachPoint(data, func(p Point) { // What is damaged goes too.
			if p.At < before {
				erased++
			} else {
				kept.add(p)
			}
		})
		return kept
	}
	remainders := map[int64]openBlock{}
	err = tx.EachBlock(series.ID, Span{math.MinInt64 + MaxBlockSpan, before}, func(block Block) error {
		if len(remainders) == eraseStep {
			return errStepFull
		}
		remainders[block.ID] = remainder(block.Data)
		return nil
	})
	more = errors.Is(err, errStepFull)
	if err != nil && !more {
		return 0, false, err
	}
	for _, id := range slices.Sorted(maps.Keys(remainders)) {
		if err := replaceBlock(tx, series, id, remainders[id]); err != nil {
			return 0, false, err
		}
	}
	if more {
		return erased, true, nil
	}
	series.Tail = remainder(series.Tail).Data
	if series.Latest.At < before {
		return erased, false, tx.DeleteSeries(series.ID)
	}
	_, err = tx.PutSeries(series)
	return erased, false, err
}

func replaceBlock(tx Tx, series Series, id int64, with openBlock) error {
	if err := tx.DeleteBlock(id); err != nil || len(with.Data) == 0 {
		return err
	}
	return tx.AddBlock(series, with.seal())
}
