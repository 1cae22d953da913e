package bridge

import (
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

// liveness is what the sweep knows of a connection. Times are Server.now's.
type liveness struct {
	lastRead atomic.Int64
	lastPing atomic.Int64
	received atomic.Int64 // of the long line that is being read, or 0
	// answersPings is set by the first pong. Microcontrollers need not send any.
	answersPings atomic.Bool
}

// sweep enforces every connection's deadlines. One pass a second costs a
// fraction of what a timer for each would.
func (s *Server) sweep() {
	now := s.now()
	var ping []byte
	for _, c := range s.snapshot() {
		if why, overdue := c.overdue(now); overdue {
			c.Close(why)
		} else if dialect := c.dialect(); dialect != nil {
			c.tick(dialect, now)
		} else if c.needsPing(now) {
			if ping == nil {
				ping = (&frames.Frame{Type: frames.TypePing, ID: pingID(now)}).Line()
			}
			c.liveness.lastPing.Store(s.now())
			c.send(ping)
		}
	}
}

func (c *conn) overdue(now int64) (fleet.Ending, bool) {
	if stranger := c.stranger.Load(); stranger != nil {
		return endSilent, now > stranger.deadline.Load()
	}
	// A node that streams reads and answers while it works. Others may do neither.
	alwaysListens := c.offered().stream
	mayBeWorking := c.owes() && !alwaysListens
	if since := c.outbox.writingSince.Load(); since != 0 && time.Duration(now-since) > writeStallTime && !mayBeWorking {
		return endNotReading, true
	}
	silent := time.Duration(now - c.liveness.lastRead.Load())
	if c.liveness.received.Load() > 0 {
		return endStalled, silent > lineStallTime
	}
	if silent <= pingAfter+pongTime || !c.liveness.answersPings.Load() && !alwaysListens {
		return fleet.Ending{}, false
	}
	// A node that works, or has our ping behind a backlog, cannot answer it.
	return endNoPong, !mayBeWorking && c.outbox.backlog.Load() < maxQueued && c.tasks.idle()
}

func (c *conn) needsPing(now int64) bool {
	if c.stranger.Load() != nil {
		return false
	}
	latest := max(c.liveness.lastRead.Load(), c.liveness.lastPing.Load())
	return time.Duration(now-latest) >= pingAfter
}

// tick goes out whatever else does, since some clients count nothing else as a sign of life.
func (c *conn) tick(dialect Dialect, now int64) {
	switch last := c.liveness.lastPing.Load(); {
	case c.stranger.Load() != nil:
	case last == 0:
		c.liveness.lastPing.Store(now)
	case time.Duration(now-last) >= TickInterval-sweepInterval:
		c.liveness.lastPing.Store(now)
		c.send(dialect.Tick())
	}
}

func pingID(sent int64) frames.ID { return frames.ID(strconv.FormatInt(sent, 36)) }

func (c *conn) pong(link *fleet.Link, id frames.ID) {
	sent := c.liveness.lastPing.Load()
	if link == nil || sent == 0 {
		return
	}
	c.liveness.answersPings.Store(true)
	// A busy phone answers old pings late, which says nothing of the network.
	if swept, err := strconv.ParseInt(string(id), 36, 64); err == nil && time.Duration(sent-swept) < pingAfter {
		link.SetRoundTrip(time.Duration(c.server.now() - sent))
	}
}
