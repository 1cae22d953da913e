package unsent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

const (
	// A batch costs about a quarter of a second at the gateway's default rate, which is
	// as long as it can hold up the node's other traffic.
	batchReadings = 250
	batchBytes    = 128 << 10

	// The position is saved only now and then, since a repeat costs less than a write to a card.
	saveInterval = 10 * time.Minute
	saveReadings = 2000
)

// queue is a Spool as its one reader sees it.
type queue struct {
	*Spool
	// sent is ahead of the stored position by unsaved readings. It ends at offset in its segment.
	sent    position
	offset  int64
	unsaved int
	savedAt time.Time
	// pending is lost, and not yet counted in the stored state.
	pending Losses
}

// batch is the oldest unsent readings, which are all of one segment.
type batch struct {
	report.Batch
	segment segment
	end     int64
	damaged int64
	// finishes says that nothing follows in the segment, or ever will.
	finishes bool
}

// locked calls work with the state while nobody else uses the spool. It fails with
// fs.ErrNotExist before the first Append.
func (q *queue) locked(ctx context.Context, work func(*state) error) error {
	lock := flock.New(q.path(lockFile))
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	st, err := q.loadState()
	if err != nil {
		return err
	}
	if q.sent == (position{}) {
		q.sent = st.Sent
	}
	return work(&st)
}

// peek returns what is to be sent next, with its ages as they are now.
func (q *queue) peek(ctx context.Context) (b batch, _ error) {
	err := q.locked(ctx, func(st *state) (err error) {
		b, err = q.oldest()
		b.Dropped = st.Unreported
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return batch{}, nil
	}
	return b, err
}

func (q *queue) oldest() (batch, error) {
	segments, err := q.segments()
	if err != nil || len(segments) == 0 {
		return batch{}, err
	}
	seg := segments[0]
	var start int64
	if q.sent.Segment == seg.name {
		start = q.offset
	}
	text, err := q.read(seg, start)
	if err != nil {
		return batch{}, err
	}
	b := batch{Batch: report.Batch{Sequence: seg.boot, More: len(segments) > 1}, segment: seg, end: start}
	b.finishes = b.More || seg.boot != q.Clock.Boot
	now, size := q.Clock.SinceBoot(), 0
	for next := range recordsAfter(text, q.sent.seqIn(seg)) {
		if next.record == nil {
			if !b.finishes {
				return b, nil // Damage is counted with the record after it, so that a restart does not count it again.
			}
			b.damaged += next.damaged
			break
		}
		if len(b.Readings) == batchReadings || size >= batchBytes {
			b.More, b.finishes = true, false
			return b, nil
		}
		reading := report.Reading{Seq: next.seq, Name: next.name, Value: next.value}
		if seg.boot == q.Clock.Boot {
			reading.AgeMs = (now - time.Duration(next.seq)).Milliseconds()
		} else {
			reading.AtMs = &next.wallMs
		}
		b.Readings = append(b.Readings, reading)
		b.damaged += next.damaged
		b.end = start + int64(next.end)
		size += len(next.value)
	}
	b.end = start + int64(len(text))
	return b, nil
}

// pop forgets a batch that the gateway has answered.
func (q *queue) pop(ctx context.Context, b batch, receipt report.Receipt) error {
	if count := len(b.Readings); count > 0 {
		q.sent, q.offset = position{b.segment.name, b.Readings[count-1].Seq}, b.end
		q.unsaved += count
	}
	losses := Losses{Damaged: b.damaged, Refused: int64(len(receipt.Refused))}
	for _, refusal := range receipt.Refused {
		losses.Reason = refusal.Message
	}
	q.pending.add(losses)
	if !b.finishes && !b.ListNames && b.Dropped.Count == 0 {
		return nil
	}
	return q.locked(ctx, func(st *state) error {
		if size, err := q.sizeOf(b.segment); b.finishes && err == nil && size <= b.end {
			if err := os.Remove(q.path(b.segment.name)); err != nil {
				return err
			}
			q.unsaved = 0
		}
		if !b.ListNames && b.Dropped.Count == 0 {
			return nil
		}
		if st.Unreported == b.Dropped {
			st.Unreported = report.Loss{}
		}
		if b.ListNames {
			q.replaceNames(st, receipt.Names)
		}
		return q.store(st)
	})
}

// replaceNames keeps only the gateway's names and those that are on their way to it.
func (q *queue) replaceNames(st *state, names []string) {
	waiting, err := q.oldest()
	if err != nil || waiting.More {
		return // Any of the old names may be on its way.
	}
	for _, reading := range waiting.Readings {
		names = append(names, reading.Name)
	}
	slices.Sort(names)
	st.Names = slices.Compact(names)
}

func (q *queue) isSaveDue() bool {
	return q.pending != (Losses{}) || q.unsaved >= saveReadings || time.Since(q.savedAt) >= saveInterval
}

// save stores what only the queue knows, if there is any.
func (q *queue) save(ctx context.Context) error {
	if q.unsaved == 0 && q.pending == (Losses{}) {
		return nil
	}
	return q.locked(ctx, q.store)
}

func (q *queue) store(st *state) error {
	st.Sent = q.sent
	st.lose(q.pending)
	if err := q.saveState(*st); err != nil {
		return err
	}
	q.unsaved, q.savedAt, q.pending = 0, time.Now(), Losses{}
	return nil
}
