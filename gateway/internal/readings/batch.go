package readings

import (
	"maps"
	"slices"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
	"github.com/nodegate/nodegate/pairing"
)

const (
	maxSequence = 64
	// A card that is restored from an image sends the image's unsent readings again. So a
	// Cursor keeps its recentSequences, and in the rest of keptSequences prefers the Late ones.
	keptSequences   = 48
	recentSequences = 16
	// maxAge keeps a node's claim within what a Duration holds.
	maxAge = 100 * 365 * 24 * time.Hour
)

// Cursor is how far a node's batches have come. Its JSON is a stored format.
type Cursor struct {
	// Sequences has the one that was used last at its end.
	Sequences []Position `json:"sequences,omitempty"`
	// AtMs is the time of the last reading, which no later one may precede.
	AtMs int64 `json:"atMs,omitzero"`
	// More is that of the last batch.
	More bool `json:"more,omitzero"`
	// Dropped is the last loss that the node has told of.
	Dropped report.Loss `json:"dropped,omitzero"`
}

// Position is the last stored Seq of a report.Batch's Sequence.
type Position struct {
	Sequence string `json:"sequence"`
	Seq      int64  `json:"seq"`
	// Late says that some of its readings were still on the node after their boot had ended.
	Late bool `json:"late,omitzero"`
}

// batch is a report.Batch that waits for the disk.
type batch struct {
	sequence             string
	readings             []reported
	more                 bool
	arrived, lastContact time.Time

	// A batch of ReportLoss has only these.
	loss    report.Loss
	newLoss func(count int64)
}

type reported struct {
	Reading
	index       int // in the report.Batch
	seq         int64
	byWallClock bool
	stored      bool // or else only shown
}

// Report takes a batch of a node that was last heard from, before its present
// connection, at lastContact. It never waits. The Receipt holds once the Commit has
// succeeded; only then are the readings shown, so that none is shown twice.
func (k *Keeper) Report(node *pairing.Node, lastContact time.Time, sent report.Batch) (report.Receipt, *Commit, error) {
	var receipt report.Receipt
	if len(sent.Readings) > report.MaxBatch || max(len(sent.Sequence), len(sent.Dropped.ID)) > maxSequence {
		return receipt, nil, fault.Invalid("a batch may have %d readings, and its sequence and ids %d bytes", report.MaxBatch, maxSequence)
	}
	b := &batch{sequence: sent.Sequence, more: sent.More, arrived: time.Now(), lastContact: lastContact}
	for i, one := range sent.Readings {
		reading, err := newReading(node, one.Name, one.Value)
		if err != nil {
			receipt.Refused = append(receipt.Refused, report.Refusal{Index: i, Seq: one.Seq, Message: err.Error()})
			continue
		}
		reading.Age = time.Duration(min(max(one.AgeMs, 0), maxAge.Milliseconds())) * time.Millisecond
		reading.At = b.arrived.Add(-reading.Age)
		if one.AtMs != nil {
			reading.At = time.UnixMilli(min(max(*one.AtMs, 0), b.arrived.UnixMilli()))
		}
		b.readings = append(b.readings, reported{Reading: reading, index: i, seq: one.Seq, byWallClock: one.AtMs != nil, stored: !k.ignores(reading)})
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	from := k.next.from(node)
	k.commitSoon()
	if !k.next.hasRoomFor(from) {
		return report.Receipt{}, nil, errBehind
	}
	for i := range b.readings {
		r := &b.readings[i]
		k.next.charge(from, r.Reading)
		if !r.stored {
			continue
		}
		if err := k.claimName(r.Reading); err != nil {
			r.stored = false
			receipt.Refused = append(receipt.Refused, report.Refusal{Index: r.index, Seq: r.seq, Message: err.Error()})
		}
	}
	from.batches = append(from.batches, b)
	if sent.ListNames {
		receipt.Names = slices.Sorted(maps.Keys(k.names[node.Serial]))
	}
	return receipt, k.next, nil
}

// ReportLoss takes the Dropped of a batch that Report has taken. During the Commit it
// calls newLoss, which must not wait, with what the node has not told of before, if any.
func (k *Keeper) ReportLoss(node *pairing.Node, loss report.Loss, newLoss func(count int64)) *Commit {
	k.mu.Lock()
	defer k.mu.Unlock()
	from := k.next.from(node)
	from.batches = append(from.batches, &batch{loss: loss, newLoss: newLoss})
	k.commitSoon()
	return k.next
}

func (b *batch) noteLoss(cursor *Cursor) {
	var known int64
	if cursor.Dropped.ID == b.loss.ID {
		known = cursor.Dropped.Count
	}
	if b.loss.Count > known {
		cursor.Dropped = b.loss
		b.newLoss(b.loss.Count - known)
	}
}

// skipRepeats drops the readings that the cursor is past, gives the others their final
// time, and moves the cursor past them.
func (b *batch) skipRepeats(cursor *Cursor) {
	if b.newLoss != nil {
		b.noteLoss(cursor)
		return
	}
	if b.sequence != "" {
		b.readings = cursor.advance(b.sequence, b.readings)
	}
	for i := range b.readings {
		r := &b.readings[i]
		if r.byWallClock {
			if !cursor.More { // Otherwise the last contact was only an earlier try at these readings.
				cursor.AtMs = max(cursor.AtMs, b.lastContact.UnixMilli())
			}
			// It may be from any time since then, so it never counts as fresh by its own claim.
			r.Age = b.arrived.Sub(time.UnixMilli(cursor.AtMs))
		}
		if b.sequence == "" && !r.byWallClock {
			continue // Nothing says that it came after the last one.
		}
		if cursor.AtMs > b.arrived.UnixMilli() { // Our own clock has been set back.
			cursor.AtMs = 0
		}
		cursor.AtMs = max(cursor.AtMs, r.At.UnixMilli())
		r.At = time.UnixMilli(cursor.AtMs)
	}
	if len(b.readings) > 0 || !b.more { // Mere repeats do not begin a backlog.
		cursor.More = b.more
	}
}

// advance returns the readings of a sequence that are new.
func (c *Cursor) advance(sequence string, readings []reported) []reported {
	position, known := Position{Sequence: sequence}, false
	if i := slices.IndexFunc(c.Sequences, func(p Position) bool { return p.Sequence == sequence }); i >= 0 {
		position, known = c.Sequences[i], true
		c.Sequences = slices.Delete(c.Sequences, i, i+1)
	}
	fresh := readings[:0]
	for _, r := range readings {
		position.Late = position.Late || r.byWallClock
		if !known || r.seq > position.Seq {
			position.Seq, known = r.seq, true
			fresh = append(fresh, r)
		}
	}
	if known {
		c.Sequences = append(c.Sequences, position)
	}
	if len(c.Sequences) > keptSequences {
		older := c.Sequences[:len(c.Sequences)-recentSequences]
		i := max(0, slices.IndexFunc(older, func(p Position) bool { return !p.Late }))
		c.Sequences = slices.Delete(c.Sequences, i, i+1)
	}
	return fresh
}
