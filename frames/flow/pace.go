package flow

import (
	"math"
	"time"
)

const (
	// leastWindow keeps a piece on its way while the credit for the one before returns.
	leastWindow = 2
	// allowedQueue is how long a stream may delay other frames, besides a quarter of
	// the link's own delay. With less, the jitter of a radio would pass for a queue.
	allowedQueue = 20 * time.Millisecond
)

// trip is the story of one credit, from its grant until its piece has arrived.
type trip struct {
	granted time.Time
	// ahead counts the credits that were in use at the grant, this one included.
	ahead int
	took  time.Duration
}

// pace finds the window that fills a link and builds no queue on it. A piece that
// takes longer than the quickest has waited, most likely behind the stream's own.
type pace struct{ quickest time.Duration }

// next returns the window that follows a bulk piece's trip.
func (p *pace) next(window int, t trip) int {
	if p.quickest == 0 || t.took < p.quickest {
		p.quickest = t.took
	}
	allowed := p.quickest + p.quickest/4 + allowedQueue
	// The link has carried t.ahead pieces in t.took, so this many take the time allowed.
	fitting := int(math.Ceil(float64(t.ahead) * float64(allowed) / float64(max(t.took, 1))))
	// One more for each piece doubles the window with each round trip.
	return max(leastWindow, min(fitting, window+1))
}
