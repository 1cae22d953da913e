package bridge

import (
	"sync"
	"sync/atomic"

	"github.com/nodegate/nodegate/frames"
)

// writeChunk is the most that one write takes, so that a slow reader's
// progress shows. It is also the largest buffer that is used again.
const writeChunk = 64 << 10

var outBuffers = sync.Pool{New: func() any { return new([]byte) }}

// outbox is a connection's unsent lines. At most one goroutine writes them:
// the reading one for its own answers, or one that is started for the purpose.
type outbox struct {
	backlog atomic.Int64 // bytes queued or being written
	// writingSince is when the current write began, or 0.
	writingSince atomic.Int64

	mu      sync.Mutex
	queued  *[]byte // nil when empty
	claimed bool    // someone will write what is queued
	closed  bool
}

// send queues a line, and does not retain it.
func (c *conn) send(line []byte) {
	c.queue(func(queued []byte) []byte { return append(queued, line...) })
}

func (c *conn) sendFrame(f *frames.Frame) { c.queue(f.Append) }

// queue never waits for the node. One that is too far behind is disconnected,
// because a dropped line would leave someone waiting.
func (c *conn) queue(appendLine func([]byte) []byte) {
	o := &c.outbox
	o.mu.Lock()
	if o.closed {
		o.mu.Unlock()
		return
	}
	if o.queued == nil {
		o.queued = outBuffers.Get().(*[]byte)
	}
	before := len(*o.queued)
	*o.queued = appendLine(*o.queued)
	backlog := c.addBacklog(len(*o.queued) - before)
	if !o.claimed {
		o.claimed = true
		c.server.running.Go(c.writeAll)
	}
	o.mu.Unlock()
	if backlog > maxBacklog || backlog > maxStrangerBacklog && c.visitor.Link() == nil {
		c.Close(endNotReading)
	}
}

// addBacklog charges the shared budget in whole steps, so that small answers do
// not make all cores fight over it.
func (c *conn) addBacklog(bytes int) int64 {
	const step = 1 << 10
	backlog := c.outbox.backlog.Add(int64(bytes))
	if steps := backlog/step - (backlog-int64(bytes))/step; steps != 0 {
		c.server.memory.used.Add(steps * step)
	}
	return backlog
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
	if c.owes() || c.outbox.backlog.Load() > writeChunk {
		c.server.running.Go(c.writeAll)
	} else {
		c.writeAll()
	}
}

// writeAll writes until nothing is queued, and gives up the claim.
func (c *conn) writeAll() {
	for batch := c.outbox.take(); batch != nil; batch = c.outbox.take() {
		for rest := *batch; len(rest) > 0; {
			n := min(len(rest), writeChunk)
			c.outbox.writingSince.Store(c.server.now())
			if _, err := c.stream.Write(rest[:n]); err != nil {
				c.Close(networkEnding(err))
				n = len(rest)
			}
			c.addBacklog(-n)
			rest = rest[n:]
		}
		c.outbox.writingSince.Store(0)
		c.server.bytesOut.Add(uint64(len(*batch)))
		if cap(*batch) <= writeChunk {
			*batch = (*batch)[:0]
			outBuffers.Put(batch)
		}
	}
}

func (o *outbox) take() *[]byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	batch := o.queued
	o.queued, o.claimed = nil, batch != nil
	return batch
}

// closeOutbox refuses further lines. The writer, if any, fails on the rest.
func (c *conn) closeOutbox() {
	c.outbox.mu.Lock()
	defer c.outbox.mu.Unlock()
	c.outbox.closed = true
}
