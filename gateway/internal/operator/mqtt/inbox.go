package mqtt

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
	"github.com/nodegate/nodegate/pairing"
)

const (
	// Beyond these bytes of waiting readings, only the newest of each name waits.
	nodeBacklog = 256 << 10
	fullBacklog = 8 << 20
	// readingOverhead is about what a waiting reading takes beside its name and value.
	readingOverhead = 128
	// maxDelay is how old a reading can be and still count as happening now.
	maxDelay = 10 * time.Second
)

// arrival is a reading, with the time until which it counts as happening now.
type arrival struct {
	readings.Reading
	freshUntil time.Time
}

func (a arrival) isFresh() bool { return time.Now().Before(a.freshUntil) }

// parcel is the waiting readings of one node.
type parcel struct {
	node   *pairing.Node
	queue  []arrival
	bytes  int                // of the queue
	newest map[string]arrival // by name, of those that are late or found the queue full
}

// arrivals returns the readings in the order in which to apply them.
func (p *parcel) arrivals() []arrival {
	return append(p.queue, slices.SortedFunc(maps.Values(p.newest), func(a, b arrival) int { return a.At.Compare(b.At) })...)
}

// inbox is what the gateway has told the link and the publisher has not yet taken.
type inbox struct {
	hasReadings, hasChanges, reviewAll signal

	mu      sync.Mutex
	parcels map[string]*parcel // by serial
	line    []*parcel          // the nodes take turns, so that a busy one delays no other for long
	bytes   int
	changed map[string]struct{} // node ids
}

func newInbox() *inbox {
	return &inbox{
		hasReadings: newSignal(), hasChanges: newSignal(), reviewAll: newSignal(),
		parcels: map[string]*parcel{}, changed: map[string]struct{}{},
	}
}

func (in *inbox) addReading(reading readings.Reading) {
	next := arrival{Reading: reading, freshUntil: time.Now().Add(maxDelay - reading.Age)}
	size := readingOverhead + len(reading.Name) + len(reading.Value)
	in.mu.Lock()
	defer in.mu.Unlock()
	p := in.parcels[reading.Node.Serial]
	if p == nil {
		p = &parcel{node: reading.Node}
		in.parcels[reading.Node.Serial] = p
		in.line = append(in.line, p)
		in.hasReadings.raise()
	}
	older, overtakes := p.newest[reading.Name]
	if !overtakes && reading.Age < maxDelay && p.bytes+size <= nodeBacklog && in.bytes+size <= fullBacklog {
		p.queue = append(p.queue, next)
		p.bytes += size
		in.bytes += size
		return
	}
	if overtakes && isOutdated(reading.At, older.At) || !overtakes && len(p.newest) >= report.MaxNames {
		return
	}
	if p.newest == nil {
		p.newest = map[string]arrival{}
	}
	p.newest[reading.Name] = next
}

// isOutdated reports whether a reading from at must not replace one from known. It counts in
// milliseconds, as the store does. If known is in the future, the clock has been set back.
func isOutdated(at, known time.Time) bool {
	return at.UnixMilli() < known.UnixMilli() && known.UnixMilli() <= time.Now().UnixMilli()
}

// takeParcel returns the readings of the node that has waited longest, or nil.
func (in *inbox) takeParcel() *parcel {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.line) == 0 {
		return nil
	}
	p := in.line[0]
	in.line[0] = nil
	in.line = in.line[1:]
	delete(in.parcels, p.node.Serial)
	in.bytes -= p.bytes
	if len(in.line) > 0 {
		in.hasReadings.raise()
	}
	return p
}

func (in *inbox) addChange(nodeID string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.changed[nodeID] = struct{}{}
	in.hasChanges.raise()
}

func (in *inbox) takeChanges() (nodeIDs map[string]struct{}) {
	in.mu.Lock()
	defer in.mu.Unlock()
	nodeIDs, in.changed = in.changed, map[string]struct{}{}
	return nodeIDs
}
