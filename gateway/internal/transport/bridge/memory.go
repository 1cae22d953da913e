package bridge

import (
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/frames"
)

// budget is the memory that all connections share.
type budget struct {
	used atomic.Int64
	// large is held by the one line that is exempt from used. That is a line
	// over frames.LargeLine, or any when maxBuffers is used up, so that
	// half-read lines never wait for each other for good.
	large chan struct{}
	// answering is held while a slow answer is made, which used does not yet count.
	answering chan struct{}
}

func newBudget() budget {
	return budget{large: make(chan struct{}, 1), answering: make(chan struct{}, maxAnswering)}
}

func (b *budget) scarce() bool { return b.used.Load() > maxBuffers }

// reservation is one long line's share of the budget.
type reservation struct {
	conn  *conn // nil when it holds nothing
	bytes int64
	large bool
}

// lineLimits is a conn as the frames.Limits of its reader.
type lineLimits conn

func (l *lineLimits) MaxLine() int {
	switch link := l.visitor.Link(); {
	case link == nil:
		return maxStrangerLine
	case link.Owes():
		return maxResultLine
	default:
		return maxNodeLine
	}
}

func (l *lineLimits) Reserve(size int) error {
	c := (*conn)(l)
	r, memory := &c.reserved, &c.server.memory
	r.conn = c
	c.liveness.line.Store(lineWaiting)
	defer func() {
		c.liveness.lastRead.Store(c.server.now()) // The wait was ours, not the node's.
		c.liveness.line.Store(lineReading)
	}()
	for more := int64(size) - r.bytes; !r.large; {
		var retry <-chan time.Time
		if size <= frames.LargeLine {
			if memory.used.Add(more) <= maxBuffers {
				r.bytes += more
				return nil
			}
			memory.used.Add(-more)
			retry = time.After(retryInterval)
		}
		select {
		case memory.large <- struct{}{}:
			memory.used.Add(-r.bytes)
			r.bytes, r.large = 0, true
		case <-retry:
		case <-c.done:
			return net.ErrClosed
		}
	}
	return nil
}

// handOver empties the reservation, and returns the function that frees it.
func (r *reservation) handOver() (release func()) {
	if r.conn == nil {
		return func() {}
	}
	held := *r
	*r = reservation{}
	held.conn.liveness.line.Store(lineNone)
	held.conn.liveness.received.Store(0)
	return sync.OnceFunc(func() {
		memory := &held.conn.server.memory
		memory.used.Add(-held.bytes)
		if held.large {
			// The next large line starts only when this one is really gone. The
			// delay lets the caller's stack let go of it.
			time.AfterFunc(retryInterval, func() {
				debug.FreeOSMemory()
				<-memory.large
			})
		}
	})
}

func (r *reservation) release() {
	if r.conn != nil {
		r.handOver()()
	}
}
