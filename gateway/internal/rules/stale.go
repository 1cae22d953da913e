package rules

import (
	"fmt"
	"time"
)

// staleInterval is how often the trail hears of readings that were too old, since a
// node that catches up brings thousands.
const staleInterval = 10 * time.Second

// staleReadings are those of one node that only maxAge kept from counting.
type staleReadings struct {
	label  string
	count  int
	newest trigger
}

// noteStale counts a reading for the trail. The caller holds mu.
func (r *runner) noteStale(t trigger, label string) {
	r.stale[t.NodeID] = staleReadings{label: label, count: r.stale[t.NodeID].count + 1, newest: t}
}

// recordStale gives the trail one entry for each node that has had such readings since the last call.
func (r *runner) recordStale() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for nodeID, stale := range r.stale {
		r.warn(nodeID, "rule-stale", fmt.Sprintf(
			"readings of %.80q that were older than maxAge (%v) on arrival fired nothing: %d, the last being %.80q from %s",
			stale.label, r.maxAge, stale.count, stale.newest.Name, stale.newest.At.Format(time.RFC3339)))
	}
	clear(r.stale)
}
