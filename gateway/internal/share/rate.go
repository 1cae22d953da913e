package share

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// burstSeconds is how long a peer can save up for. Longer bursts delay the others.
const burstSeconds = 3

// Rate is how much work each peer may cause in a second. It is safe for concurrent use.
type Rate struct {
	mu        sync.Mutex
	perSecond int
	buckets   map[string]*bucket
	tidied    time.Time
}

type bucket struct {
	*rate.Limiter
	slowed bool
}

// NewRate returns a Rate.
func NewRate(perSecond int) *Rate {
	r := new(Rate)
	r.Set(perSecond)
	return r
}

// Set changes the rate, and forgives all debts if it differs.
func (r *Rate) Set(perSecond int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if perSecond != r.perSecond {
		r.perSecond, r.buckets = perSecond, map[string]*bucket{}
	}
}

// Spend charges a peer, and returns how long it must now pause. First is set for
// the first pause since the peer was last at rest.
func (r *Rate) Spend(peer string, cost int) (pause time.Duration, first bool) {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	burst := burstSeconds * r.perSecond
	if now.Sub(r.tidied) > time.Minute {
		maps.DeleteFunc(r.buckets, func(_ string, b *bucket) bool { return b.TokensAt(now) >= float64(burst) })
		r.tidied = now
	}
	b := r.buckets[peer]
	if b == nil {
		b = &bucket{Limiter: rate.NewLimiter(rate.Limit(r.perSecond), burst)}
		r.buckets[peer] = b
	}
	pause = b.ReserveN(now, min(cost, burst)).DelayFrom(now)
	first = pause > 0 && !b.slowed
	b.slowed = b.slowed || first
	return pause, first
}
