package bridge

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
)

var outBuffers = sync.Pool{New: func() any { return new([]byte) }}

// outbox is a connection's unsent lines. At most one goroutine writes them:
// the reading one for its own answers, or one that is started for the purpose.
//
// They go out as queued, then overflow, then latest. One piece of a stream's input
// follows each batch, so that a line never waits for more than that.
type outbox struct {
	backlog atomic.Int64 // bytes queued or being written
	// writingSince is when the current write began, or 0.
	writingSince atomic.Int64

	mu       sync.Mutex
	queued   *[]byte           // nil when empty, and at most maxQueued
	overflow *spool.Buffer     // what did not fit there, or nil
	latest   map[string][]byte // by event, the one line that a node which is behind will get
	inputs   []*input          // at most one for each stream
	claimed  bool              // someone will write all that
	closed   bool
}

// isBehind reports whether the node has so much to read that more should wait.
func (o *outbox) isBehind() bool { return o.backlog.Load() >= pauseBacklog }

// send queues a line, and does not retain it.
func (c *conn) send(line []byte) {
	o := &c.outbox
	o.mu.Lock()
	fits := c.add(line)
	o.mu.Unlock()
	c.checkBacklog(fits)
}

// sendLatest is send for a line that makes an earlier one of its name worthless.
// It retains the line.
func (c *conn) sendLatest(name string, line []byte) {
	o := &c.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.latest == nil && o.backlog.Load() < maxQueued && c.add(line) {
		return
	}
	if o.latest == nil {
		o.latest = map[string][]byte{}
	}
	o.latest[name] = line
	c.startWriter()
}

// sendFrame encodes a small frame in place, which most are.
func (c *conn) sendFrame(f *frames.Frame) {
	o := &c.outbox
	if f.Payload.Size() > maxQueued {
		c.send(f.Line())
		return
	}
	o.mu.Lock()
	fits := true
	if queue := o.queueWithRoom(0); queue != nil {
		before := len(*queue)
		*queue = f.Append(*queue)
		o.backlog.Add(int64(len(*queue) - before))
		c.startWriter()
	} else {
		fits = c.add(f.Line())
	}
	o.mu.Unlock()
	c.checkBacklog(fits)
}

// queueWithRoom returns the queue if the next bytes belong there. The caller holds mu.
func (o *outbox) queueWithRoom(size int) *[]byte {
	if o.closed || o.overflow != nil || size > maxQueued {
		return nil
	}
	if o.queued == nil {
		o.queued = outBuffers.Get().(*[]byte)
	}
	if len(*o.queued)+size > maxQueued {
		return nil
	}
	return o.queued
}

// add reports whether there was room for the line. The caller holds mu.
func (c *conn) add(line []byte) bool {
	o := &c.outbox
	if o.closed {
		return true
	}
	if queue := o.queueWithRoom(len(line)); queue != nil {
		*queue = append(*queue, line...)
	} else if !c.spill(line) {
		return false
	}
	o.backlog.Add(int64(len(line)))
	c.startWriter()
	return true
}

// spill adds a line to the overflow. If only a part fits, all of the overflow is lost.
func (c *conn) spill(line []byte) bool {
	o, link := &c.outbox, c.visitor.Link()
	if link == nil {
		return false
	}
	if o.overflow == nil {
		o.overflow = c.server.Spool.Buffer(link.Who.Key())
	}
	before := o.overflow.Size()
	if _, err := o.overflow.Write(line); err != nil {
		o.overflow.Close()
		o.backlog.Add(-before)
		o.overflow, o.closed = nil, true
		return false
	}
	return true
}

// checkBacklog disconnects a peer whose lines cannot be kept, because a dropped line
// would leave someone waiting. Only a peer's own unread answers lead there.
func (c *conn) checkBacklog(fits bool) {
	backlog := c.outbox.backlog.Load()
	if !fits || backlog > maxStrangerBacklog && (backlog > maxBacklog || c.visitor.Link() == nil) {
		c.Close(endNotReading)
	}
}

// startWriter sees to it that someone writes. The caller holds mu.
func (c *conn) startWriter() {
	if !c.outbox.claimed && !c.outbox.closed {
		c.outbox.claimed = true
		c.server.running.Go(c.writeAll)
	}
}

// claim makes the caller the writer, unless there is one. It must then flush.
func (o *outbox) claim() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	free := !o.claimed
	o.claimed = true
	return free
}

// flush ends the reading goroutine's claim. It does the writing itself, unless
// the node may be waiting for us to read: then neither would get on.
func (c *conn) flush() {
	if !c.writer {
		return
	}
	c.writer = false
	if c.owes() || c.outbox.backlog.Load() > maxQueued {
		c.server.running.Go(c.writeAll)
	} else {
		c.writeAll()
	}
}

// writeAll writes until nothing is queued, and gives up the claim.
func (c *conn) writeAll() {
	for {
		queued, overflow, input := c.takeBatch()
		if queued == nil && overflow == nil && input == nil {
			return
		}
		if queued != nil {
			c.write(*queued)
			*queued = (*queued)[:0]
			outBuffers.Put(queued)
		}
		if overflow != nil {
			c.writeOverflow(overflow)
		}
		if input != nil {
			c.writeInput(input)
		}
	}
}

func (c *conn) takeBatch() (queued *[]byte, overflow *spool.Buffer, piece *input) {
	o := &c.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.latest != nil && o.overflow == nil {
		for _, line := range o.latest {
			c.add(line) // If there is no room for it, the connection is lost anyway.
		}
		o.latest = nil
	}
	queued, overflow, piece = o.queued, o.overflow, o.takeInput()
	o.queued, o.overflow = nil, nil
	o.claimed = queued != nil || overflow != nil || piece != nil
	return queued, overflow, piece
}

func (c *conn) writeOverflow(overflow *spool.Buffer) {
	defer overflow.Close()
	source, piece := overflow.Reader(), make([]byte, maxQueued)
	for left := overflow.Size(); left > 0; left -= int64(len(piece)) {
		piece = piece[:min(left, maxQueued)]
		if _, err := io.ReadFull(source, piece); err != nil {
			c.Close(networkEnding(err))
		}
		c.write(piece)
	}
}

// write takes bytes off the backlog, whether or not the connection takes them.
func (c *conn) write(piece []byte) {
	if len(piece) == 0 {
		return
	}
	c.outbox.writingSince.Store(c.server.now())
	if _, err := c.stream.Write(piece); err != nil {
		c.Close(networkEnding(err))
	}
	c.outbox.writingSince.Store(0)
	c.outbox.backlog.Add(-int64(len(piece)))
	c.server.bytesOut.Add(uint64(len(piece)))
}

// closeOutbox refuses further lines. The writer, if any, fails on the rest.
func (c *conn) closeOutbox() {
	c.outbox.mu.Lock()
	defer c.outbox.mu.Unlock()
	c.outbox.closed = true
}
