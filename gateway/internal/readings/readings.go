// Package readings remembers what nodes report.
//
// The readings of one node under one name are a series. Its newest are in its tail,
// which is rewritten as they come. A full tail is sealed as a [Block] that fills a page
// of the database and never changes. A block carries the minimum, sum and maximum of
// each number in it, so that a year is summed up without parsing a year of values.
//
// A series belongs to the Serial of its node's pairing, so it stays through a rename
// or a replacement, and never passes to the next owner of an id.
package readings

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/hint"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/pairing"
)

// Reading is one value that a node has reported.
type Reading struct {
	// Node is as it was when the reading arrived.
	Node *pairing.Node
	Name string
	// Value is compact JSON, and must not be changed.
	Value jsontext.Value
	At    time.Time
	// Age is how old it may have been on arrival.
	Age time.Duration
}

// Policy is the settings that a Keeper applies.
type Policy struct {
	KeepFor  time.Duration
	MaxBytes int64
	// Ignore covers the readings that are passed on but never stored.
	Ignore pattern.Rules
	// Keep covers those of OpenClaw's nodes that are stored, unless Ignore does too.
	// The others are not, since a phone sends its owner's notifications unasked.
	Keep pattern.Rules
}

// Keeper takes, stores and finds readings. It is safe for concurrent use, and needs Run.
type Keeper struct {
	store     Store
	disk      *share.Disk
	policy    atomic.Pointer[Policy]
	observers []func(Reading)
	// hurry asks Run to commit now.
	hurry chan struct{}

	// writing is held for each transaction, and is taken before mu.
	writing sync.Mutex
	budget  budget
	changes changes

	mu      sync.Mutex
	next    *Commit
	names   map[string]map[string]struct{} // by owner, those that are stored or waiting
	failure error                          // of the last commit
	lost    int64                          // readings that could not be stored, and were not refused
	// shortage says why readings were last deleted for room, if any were under this MaxBytes.
	shortage string
}

// Open returns the Keeper of a store on that disk.
func Open(store Store, disk *share.Disk, policy Policy) (*Keeper, error) {
	k := &Keeper{store: store, disk: disk, hurry: make(chan struct{}, 1), next: newCommit()}
	k.SetPolicy(policy)
	return k, k.recount()
}

// SetPolicy applies a Policy from now on.
func (k *Keeper) SetPolicy(policy Policy) {
	policy.Ignore, policy.Keep = inBothSpellings(policy.Ignore), inBothSpellings(policy.Keep)
	k.mu.Lock()
	defer k.mu.Unlock()
	if old := k.policy.Swap(&policy); old != nil && old.MaxBytes != policy.MaxBytes {
		k.shortage = ""
	}
	k.changes.noteAll()
}

// inBothSpellings lets porch:readings.door, as a token's allow has it, stand for porch:door.
func inBothSpellings(patterns pattern.Rules) pattern.Rules {
	return slices.Concat(patterns, patterns.Readings())
}

// Observe has each called once for every new reading, stored or ignored. It must be
// called before the first arrives, and each must not wait.
func (k *Keeper) Observe(each func(Reading)) { k.observers = append(k.observers, each) }

// Show passes a reading to the observers, and stores nothing.
func (k *Keeper) Show(reading Reading) {
	for _, observer := range k.observers {
		observer(reading)
	}
}

// Take shows a reading that has just been made, and stores it within two seconds. It
// never waits. If it returns a Commit, the disk is behind, and the node should wait for that.
func (k *Keeper) Take(node *pairing.Node, name string, sent []byte) (*Commit, error) {
	reading, err := newReading(node, name, sent)
	if err != nil {
		return nil, err
	}
	reading.At = time.Now()
	var backlog *Commit
	if !k.ignores(reading) {
		backlog, err = k.queue(reading)
	}
	k.Show(reading) // A full list of names or a full disk must not silence a doorbell.
	return backlog, err
}

func newReading(node *pairing.Node, name string, sent []byte) (Reading, error) {
	if err := report.CheckName(name); err != nil {
		return Reading{}, err
	}
	value, err := report.Value(sent)
	return Reading{Node: node, Name: name, Value: value}, err
}

func (k *Keeper) ignores(reading Reading) bool {
	policy, node := k.policy.Load(), reading.Node
	if node.HasKey() && !policy.Keep.Cover(node.AnswersTo, reading.Name) {
		return true
	}
	return policy.Ignore.Cover(node.AnswersTo, reading.Name)
}

func (k *Keeper) queue(reading Reading) (*Commit, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.claimName(reading); err != nil {
		return nil, err
	}
	from := k.next.from(reading.Node)
	if !k.next.hasRoomFor(from) {
		k.lost++
		return k.next, errBehind
	}
	from.plain = append(from.plain, reading)
	if k.next.charge(from, reading) {
		k.commitSoon()
		return k.next, nil
	}
	return nil, nil
}

var errBehind = fault.Unavailable("readings come faster than the disk takes them").Because("busy")

// claimName counts a name against its node's limit. The caller holds mu.
func (k *Keeper) claimName(reading Reading) error {
	owner := reading.Node.Serial
	names := k.names[owner]
	if _, known := names[reading.Name]; known {
		return nil
	}
	if len(names) >= report.MaxNames {
		return fmt.Errorf("a node may have %d names of readings, and %.80q would be one more: free one with %s NAME",
			report.MaxNames, reading.Name, hint.Command("readings erase --node", reading.Node.NodeID)+" --name")
	}
	if names == nil {
		names = map[string]struct{}{}
		k.names[owner] = names
	}
	names[reading.Name] = struct{}{}
	return nil
}

func (k *Keeper) commitSoon() {
	select {
	case k.hurry <- struct{}{}:
	default:
	}
}

const (
	commitInterval = time.Second
	expiryInterval = time.Hour
)

// Run stores readings until ctx ends, and then the rest. It tells warn when that
// begins to fail, and when old readings begin to be deleted for room.
func (k *Keeper) Run(ctx context.Context, warn func(error)) {
	commits, expiries := time.NewTicker(commitInterval), time.NewTicker(expiryInterval)
	defer commits.Stop()
	defer expiries.Stop()
	clock, failing, short := newClockWatch(), false, false
	for stopping := false; !stopping; {
		select {
		case <-k.hurry:
		case <-commits.C:
		case <-expiries.C:
			if err := k.expireIfSteady(ctx, clock); err != nil {
				warn(fmt.Errorf("old readings are not being deleted: %w", err))
			}
		case <-ctx.Done():
			stopping = true
		}
		k.Flush()
		_, err := k.Status()
		if err != nil && !failing {
			warn(err)
		}
		failing = err != nil
		k.mu.Lock()
		shortage := k.shortage
		k.mu.Unlock()
		if shortage != "" && !short {
			warn(errors.New(shortage))
		}
		short = shortage != ""
	}
}

// Status fails while readings cannot be stored, and else says which were lost, if any.
func (k *Keeper) Status() (string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.failure != nil {
		return "", fmt.Errorf("readings are not being stored (%w); node hosts keep theirs, and %d others are lost", k.failure, k.lost)
	}
	var losses []string
	if k.lost > 0 {
		losses = append(losses, fmt.Sprintf("%d readings could not be stored since the start", k.lost))
	}
	if k.shortage != "" {
		losses = append(losses, k.shortage)
	}
	return strings.Join(losses, "; "), nil
}
