// Package share divides what peers have in common, so that none takes another's
// part: a [Pool] for amounts, a [Rate] for work, a [Disk] for what is stored, and
// a [Lobby] for connections that have not said who they are.
//
// A peer is any string, in practice the Key of a principal.
package share

import (
	"context"
	"sync"
)

// fair is the one rule for amounts: a peer may hold at most factor times what
// would stay free. Switches share their buffers in that way. A peer that is alone
// gets most of it, and however many are greedy, something is left for the next.
func fair(held, more, free, factor int64) bool {
	return more <= free && held+more <= factor*(free-more)
}

// Pool is an amount, such as bytes of memory or open connections. It is safe for
// concurrent use.
type Pool struct {
	capacity, factor int64

	mu    sync.Mutex
	used  int64
	held  map[string]int64
	freed chan struct{} // nil unless someone waits
}

// NewPool returns a Pool of which one peer can have half.
func NewPool(capacity int64) *Pool { return newPool(capacity, 1) }

// NewWidePool returns a Pool of which one peer can have four fifths.
func NewWidePool(capacity int64) *Pool { return newPool(capacity, wideFactor) }

const wideFactor = 4

func newPool(capacity, factor int64) *Pool {
	return &Pool{capacity: capacity, factor: factor, held: map[string]int64{}}
}

// Take gives a peer more, unless that would exceed its share. It never waits.
func (p *Pool) Take(peer string, more int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.takeIf(fair(p.held[peer], more, p.capacity-p.used, p.factor), peer, more)
}

func (p *Pool) takeIf(allowed bool, peer string, more int64) bool {
	if allowed {
		p.used += more
		p.held[peer] += more
	}
	return allowed
}

// Return undoes a Take.
func (p *Pool) Return(peer string, amount int64) {
	if amount == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used -= amount
	p.held[peer] -= amount
	if p.held[peer] == 0 {
		delete(p.held, peer)
	}
	if p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
}

// Held returns how much a peer holds.
func (p *Pool) Held(peer string) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held[peer]
}

// Used returns how much all peers hold.
func (p *Pool) Used() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

// Hold waits until a peer can have an amount, and keeps it until ctx ends. So that
// every wait can end, an amount counts as at most three tenths of the Pool, and a
// peer that holds nothing gets whatever is free, short of the last tenth. That
// stays for modest amounts.
func (p *Pool) Hold(ctx context.Context, peer string, amount int64) error {
	amount = min(amount, 3*p.tenth())
	for {
		freed := p.takeOrWatch(peer, amount)
		if freed == nil {
			context.AfterFunc(ctx, func() { p.Return(peer, amount) })
			return nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (p *Pool) tenth() int64 { return p.capacity / 10 }

// takeOrWatch returns nil if it took the amount, and else a channel that closes
// when it is worth trying again.
func (p *Pool) takeOrWatch(peer string, amount int64) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	held, free := p.held[peer], p.capacity-p.used
	if p.takeIf(held == 0 && amount <= free-p.tenth() || fair(held, amount, free, p.factor), peer, amount) {
		return nil
	}
	if p.freed == nil {
		p.freed = make(chan struct{})
	}
	return p.freed
}
