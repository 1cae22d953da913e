package pairing

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// HoldTime is how long a rejection keeps a node from asking again.
const HoldTime = 10 * time.Minute

// Block keeps a node from raising requests. It is either a hold on an id at an
// address, after a rejection, or the tombstone of a token. It never affects a
// hello with a valid token.
type Block struct {
	NodeID string
	Addr   netip.Addr // of a hold
	Token  TokenHash  // of a tombstone
	Until  time.Time  // zero: for good

	// Attempts counts those that it has stopped since the gateway began.
	Attempts    int
	LastAttempt time.Time
	LastAddr    netip.Addr
}

type blockKey struct {
	nodeID string
	addr   netip.Addr
	token  TokenHash
}

func (b *Block) key() blockKey {
	if b.Addr.IsValid() {
		return blockKey{nodeID: b.NodeID, addr: b.Addr}
	}
	return blockKey{token: b.Token}
}

func (b *Block) expired() bool { return !b.Until.IsZero() && time.Now().After(b.Until) }

func deadToken(node *Node) Block { return Block{NodeID: node.NodeID, Token: node.Token} }

// stops reports whether a block is in force, and counts the attempt if so.
func (r *Registry) stops(key blockKey, from netip.Addr) bool {
	block := r.blocks[key]
	if block == nil || block.expired() {
		return false
	}
	block.Attempts++
	block.LastAttempt, block.LastAddr = time.Now(), from
	return true
}

// KeptOut returns the blocks that a device keeps running into, latest first. One
// that has gone on to raise a request, or to pair, is not kept out.
func (r *Registry) KeptOut() (blocks []Block) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, block := range r.blocks {
		if block.Attempts > 0 && !block.expired() && !r.gotPast(block) {
			blocks = append(blocks, *block)
		}
	}
	slices.SortFunc(blocks, func(a, b Block) int { return b.LastAttempt.Compare(a.LastAttempt) })
	return blocks
}

func (r *Registry) gotPast(block *Block) bool {
	if node := r.nodes[block.NodeID]; node != nil && node.LastOrigin.Addr == block.LastAddr && !node.LastSeen.Before(block.LastAttempt) {
		return true
	}
	return slices.ContainsFunc(r.requests, func(q *request) bool { return q.NodeID == block.NodeID && q.Origin.Addr == block.LastAddr })
}

// BlockedID is all that Unblock would lift for one node id.
type BlockedID struct {
	NodeID      string
	Holds       []Block // by address
	DeadTokens  int
	Retirements []Retirement // by name
}

// Blocked returns every id that is blocked in some way, in order.
func (r *Registry) Blocked() (blocked []BlockedID) {
	changes := r.unblockings()
	for _, id := range slices.Sorted(maps.Keys(changes)) {
		entry := BlockedID{NodeID: id}
		for _, block := range changes[id].DeleteBlocks {
			if block.Addr.IsValid() {
				entry.Holds = append(entry.Holds, block)
			} else {
				entry.DeadTokens++
			}
		}
		for _, retirement := range changes[id].Retirements {
			retirement.Unblocked = false
			entry.Retirements = append(entry.Retirements, retirement)
		}
		slices.SortFunc(entry.Holds, func(a, b Block) int { return a.Addr.Compare(b.Addr) })
		slices.SortFunc(entry.Retirements, func(a, b Retirement) int { return strings.Compare(a.Name, b.Name) })
		blocked = append(blocked, entry)
	}
	return blocked
}

// LiftHold undoes the rejection of exactly that id at that address. Unlike Unblock, it
// leaves dead tokens and retired names as they are.
func (r *Registry) LiftHold(nodeID string, addr netip.Addr) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	for _, block := range r.unblockings()[nodeID].DeleteBlocks {
		if block.Addr.IsValid() && block.Addr == addr {
			return r.commit(Change{DeleteBlocks: []Block{block}})
		}
	}
	return invalid("%.80q is not held at %s, so it may ask from there already", nodeID, addr)
}

// Unblock lets a rejected, revoked or replaced node ask again, and lets an invite
// admit it. Query is its id, its name or the start of its id. Unblock returns the
// id, and how many blocks there were.
func (r *Registry) Unblock(query string) (nodeID string, lifted int, err error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	changes := r.unblockings()
	nodeID, err = r.findBlocked(strings.TrimSpace(query), changes)
	if err != nil {
		return "", 0, err
	}
	return nodeID, len(changes[nodeID].DeleteBlocks), r.commit(changes[nodeID])
}

// unblockings returns the change that unblocks each id which is blocked.
func (r *Registry) unblockings() map[string]Change {
	r.mu.RLock()
	defer r.mu.RUnlock()
	changes := map[string]Change{}
	for _, block := range r.blocks {
		if !block.expired() {
			change := changes[block.NodeID]
			change.DeleteBlocks = append(change.DeleteBlocks, *block)
			changes[block.NodeID] = change
		}
	}
	for key, retirements := range r.retired {
		for _, retirement := range retirements {
			if !retirement.Unblocked && key == nameKey(retirement.NodeID) {
				retirement.Unblocked = true
				change := changes[retirement.NodeID]
				change.Retirements = append(change.Retirements, retirement)
				changes[retirement.NodeID] = change
			}
		}
	}
	return changes
}

func (r *Registry) findBlocked(query string, changes map[string]Change) (string, error) {
	if err := NotATag(query); err != nil {
		return "", err
	}
	paired, _ := r.Find(query) // A blocked node need not be paired.
	hadName := func(retirement Retirement) bool { return SameName(retirement.Name, query) }
	steps := []func(id string) bool{
		func(id string) bool { return id == query || Query(id) == query },
		func(id string) bool { return slices.ContainsFunc(changes[id].Retirements, hadName) },
		func(id string) bool { return paired != nil && paired.NodeID == id || IsPrefix(query, id) },
	}
	blocked := slices.Sorted(maps.Keys(changes))
	for _, matches := range steps {
		ids := slices.DeleteFunc(slices.Clone(blocked), func(id string) bool { return !matches(id) })
		if len(ids) == 1 {
			return ids[0], nil
		}
		if len(ids) > 1 {
			return "", invalid("%.80q names %d blocked nodes, so use one of the ids %.80q", query, len(ids), ids[:min(len(ids), 20)])
		}
	}
	return "", invalid("%.80q names no blocked node; the blocked ids are %.80q", query, blocked[:min(len(blocked), 20)])
}

func (r *Registry) expiredBlocks() (blocks []Block) {
	for _, block := range r.blocks {
		if block.expired() {
			blocks = append(blocks, *block)
		}
	}
	return blocks
}
