package readings

import (
	"context"
	"errors"

	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/pairing"
)

// These bound the memory of readings that wait for the disk.
const (
	// readingOverhead is counted for each, so that empty ones are bounded too.
	readingOverhead = 160
	// A node that has ownBacklog waiting is slowed, so that one commit stays short.
	ownBacklog = 256 << 10
	// Beyond fullBacklog in all, only nodes with less than modestBacklog add more.
	fullBacklog   = 32 << 20
	modestBacklog = 4 << 10
)

// Commit is the readings that go to the disk together.
type Commit struct {
	// Guarded by the Keeper's mu until Flush takes the Commit.
	senders map[string]*sender // by owner
	bytes   int

	done chan struct{}
	err  error // set before done is closed
}

// sender is one node's part of a Commit.
type sender struct {
	node    *pairing.Node
	plain   []Reading
	batches []*batch
	bytes   int
}

func newCommit() *Commit { return &Commit{senders: map[string]*sender{}, done: make(chan struct{})} }

// Wait returns nil once the readings are on the disk.
func (c *Commit) Wait(ctx context.Context) error {
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Commit) from(node *pairing.Node) *sender {
	s := c.senders[node.Serial]
	if s == nil {
		s = &sender{node: node}
		c.senders[node.Serial] = s
	}
	return s
}

func (c *Commit) hasRoomFor(s *sender) bool { return c.bytes < fullBacklog || s.bytes < modestBacklog }

// charge counts a reading, and reports whether its node should wait for the Commit.
func (c *Commit) charge(s *sender, reading Reading) (wait bool) {
	size := readingOverhead + len(reading.Name) + len(reading.Value)
	s.bytes += size
	c.bytes += size
	return s.bytes > ownBacklog || c.bytes > fullBacklog/4 && s.bytes > modestBacklog
}

var errNoRoom = errors.New("the disk is full down to limits.reserveMiB")

// Flush returns once all that was taken before is stored, or has failed to be.
func (k *Keeper) Flush() {
	k.writing.Lock()
	defer k.writing.Unlock()
	k.mu.Lock()
	commit := k.next
	if len(commit.senders) == 0 {
		k.mu.Unlock()
		return
	}
	k.next = newCommit()
	k.mu.Unlock()

	fresh, err := k.write(commit)
	k.changes.noteOwners(commit.senders)
	for _, reading := range fresh {
		k.Show(reading)
	}
	k.mu.Lock()
	k.failure = err
	if err != nil {
		commit.err = fault.Unavailable("the readings were not stored: %v", err).Because("no-room")
		for _, s := range commit.senders {
			k.lost += int64(len(s.plain))
		}
	}
	k.mu.Unlock()
	commit.senders = nil
	close(commit.done)
}

// write stores a Commit, and returns those readings of its batches that are no repeats.
// The caller holds writing.
func (k *Keeper) write(commit *Commit) (fresh []Reading, err error) {
	room := k.disk.Room()
	if room < 0 {
		return nil, errNoRoom
	}
	var evicted eviction
	err = k.store.ChangeReadings(func(tx Tx) (err error) {
		for _, s := range commit.senders {
			if fresh, err = k.writeFrom(tx, s, fresh); err != nil {
				return err
			}
		}
		evicted, err = k.budget.enforce(tx, k.policy.Load().MaxBytes, room)
		return err
	})
	if err != nil {
		k.budget.forget()
		return nil, err
	}
	if evicted.from.Serial != "" {
		k.noteEviction(evicted, commit)
	}
	if evicted.erasedSeries {
		_ = k.recount() // If this fails, some names stay taken until the next time.
	}
	return fresh, nil
}

func (k *Keeper) writeFrom(tx Tx, s *sender, fresh []Reading) ([]Reading, error) {
	owner, err := tx.Owner(s.node.Serial)
	if err != nil {
		return nil, err
	}
	if owner.NodeID != s.node.NodeID || s.batches != nil {
		owner.NodeID = s.node.NodeID
		for _, b := range s.batches {
			b.skipRepeats(&owner.Cursor)
		}
		if err := tx.PutOwner(owner); err != nil {
			return nil, err
		}
	}
	byName := map[string][]Point{}
	for _, reading := range s.plain {
		byName[reading.Name] = append(byName[reading.Name], Point{reading.At.UnixMilli(), reading.Value})
	}
	for _, b := range s.batches {
		for _, r := range b.readings {
			fresh = append(fresh, r.Reading)
			if r.stored {
				byName[r.Name] = append(byName[r.Name], Point{r.At.UnixMilli(), r.Value})
			}
		}
	}
	for name, points := range byName {
		if err := k.appendTo(tx, owner.Serial, name, points); err != nil {
			return nil, err
		}
	}
	return fresh, nil
}

func (k *Keeper) appendTo(tx Tx, owner, name string, points []Point) error {
	series, err := tx.Series(owner, name)
	if err != nil {
		return err
	}
	if series.ID == 0 {
		series.Latest = points[0]
		if series.ID, err = tx.PutSeries(series); err != nil {
			return err
		}
	}
	tail, _ := reopen(series.Tail) // Damage in one series must not stop all others. What can be read stays.
	now := nowMillis()
	for _, p := range points {
		if !tail.takes(p) {
			block := tail.seal()
			k.budget.add(block.Cost())
			if err := tx.AddBlock(series, block); err != nil {
				return err
			}
		}
		tail.add(p)
		if p.At >= series.Latest.At || series.Latest.At > now { // The clock may have been set back.
			series.Latest = p
		}
	}
	series.Tail = tail.Data
	k.budget.add(series.Cost())
	_, err = tx.PutSeries(series)
	return err
}

// recount reads the names that are taken from the store. The caller holds writing.
func (k *Keeper) recount() error {
	k.changes.noteAll() // Some readings have just gone.
	names := map[string]map[string]struct{}{}
	note := func(owner, name string) {
		if names[owner] == nil {
			names[owner] = map[string]struct{}{}
		}
		names[owner][name] = struct{}{}
	}
	// The writer's own turn is used, since long queries may have all the readers.
	if err := k.store.ChangeReadings(func(tx Tx) error { return tx.EachName(note) }); err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for owner, s := range k.next.senders {
		for _, reading := range s.plain {
			note(owner, reading.Name)
		}
		for _, b := range s.batches {
			for _, r := range b.readings {
				if r.stored {
					note(owner, r.Name)
				}
			}
		}
	}
	k.names = names
	return nil
}
