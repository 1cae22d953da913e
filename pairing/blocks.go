package pairing

import (
	"net/netip"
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

	// Knocks counts the attempts that it has stopped since the gateway began.
	Knocks    int
	LastKnock time.Time
	LastAddr  netip.Addr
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

// knock reports whether a block is in force, and counts the attempt if so.
func (r *Registry) knock(key blockKey, from netip.Addr) bool {
	block := r.blocks[key]
	if block == nil || block.expired() {
		return false
	}
	block.Knocks++
	block.LastKnock, block.LastAddr = time.Now(), from
	return true
}

// Blocks returns the blocks in force, in no order.
func (r *Registry) Blocks() (blocks []Block) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, block := range r.blocks {
		if !block.expired() {
			blocks = append(blocks, *block)
		}
	}
	return blocks
}

// Unblock lifts all blocks on a node id, and returns how many there were.
func (r *Registry) Unblock(nodeID string) (int, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	var change Change
	for _, block := range r.Blocks() {
		if block.NodeID == nodeID {
			change.DeleteBlocks = append(change.DeleteBlocks, block)
		}
	}
	return len(change.DeleteBlocks), r.commit(change)
}

func (r *Registry) expiredBlocks() (blocks []Block) {
	for _, block := range r.blocks {
		if block.expired() {
			blocks = append(blocks, *block)
		}
	}
	return blocks
}
