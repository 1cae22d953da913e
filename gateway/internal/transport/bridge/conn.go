package bridge

import (
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/transport/admit"
	"github.com/nodegate/nodegate/pairing"
)

// conn is one connection: a stranger until it has a link.
type conn struct {
	// Fixed before the first frame.
	server   *Server
	socket   net.Conn
	gatherer frames.Socket // over socket
	stream   io.ReadWriter // gatherer or TLS over it, or a Dialect's lines over that
	done     chan struct{}

	// Owned by the reading goroutine.
	reader *frames.Reader
	writer bool // it has claimed the outbox
	begun  bool // it has handled a line

	visitor  admit.Visitor
	offer    atomic.Pointer[offer]    // nil unless the node has offered something
	foreign  atomic.Pointer[Dialect]  // nil unless it speaks another protocol
	stranger atomic.Pointer[stranger] // nil once the node is in
	ending   atomic.Pointer[fleet.Ending]
	close    sync.Once
	liveness liveness
	outbox   outbox
	tasks    taskQueue
}

func newConn(s *Server, socket net.Conn, origin pairing.Origin) *conn {
	c := &conn{server: s, socket: socket, gatherer: frames.Socket{Conn: socket}, done: make(chan struct{})}
	c.stream = &c.gatherer
	s.Desk.Receive(&c.visitor, c, origin)
	c.reader = frames.NewReader(socket, maxShortLine)
	c.stranger.Store(newStranger(c))
	c.liveness.lastRead.Store(s.now())
	return c
}

func (c *conn) start() {
	err := c.awaitFirstBytes()
	if err == nil {
		growStack()
		err = c.chooseTransport()
	}
	if err != nil {
		c.finish(err)
		return
	}
	c.dispatchBuffered()
	c.handOffToIdleReader()
}

// awaitFirstBytes moves the connection from the porch to the lobby once it speaks.
func (c *conn) awaitFirstBytes() error {
	defer c.server.porch.Leave(c)
	if err := c.reader.Fill(); err != nil {
		return err
	}
	if !c.server.lobby.Enter(c, c.visitor.Origin().Source(), c.done) {
		return net.ErrClosed
	}
	return nil
}

// growStack gives the goroutine the stack that a handshake needs. Otherwise it would be
// doubled step by step from deep within calls, which costs a tenth of a reconnect.
//
//go:noinline
func growStack() {
	var frame [8 << 10]byte
	runtime.KeepAlive(&frame)
}

// read serves the connection until it ends or rests.
func (c *conn) read() {
	for c.ending.Load() == nil {
		if err := c.fill(); err != nil {
			c.finish(err)
			return
		}
		now := c.server.now()
		wasIdle := now-c.liveness.lastRead.Swap(now) > int64(time.Second) || c.visitor.Link() == nil
		if handled := c.dispatchBuffered(); handled > 0 && wasIdle {
			c.handOffToIdleReader()
			return
		} else if handled == 1 { // Only a pipelining node keeps a buffer between reads.
			c.reader.Shrink()
		}
	}
	c.finish(nil)
}

// fill reads once, or takes a whole line if that turns out to be a long one.
func (c *conn) fill() error {
	err := c.reader.Fill()
	if err == nil {
		return nil
	}
	if _, long := errors.AsType[*frames.TooLongError](err); long && c.visitor.Link() != nil {
		c.keepToRate(c.visitor.Link())
		return c.takeLongLine(c.visitor.Link())
	}
	return err
}

// handOffToIdleReader hands the connection to a new goroutine. Parsing has grown this one's
// stack to several times what waiting needs, and most nodes mostly wait.
func (c *conn) handOffToIdleReader() {
	c.reader.Shrink()
	go c.read()
}

// Receiving implements [fleet.Conn].
func (c *conn) Receiving() int64 { return c.liveness.received.Load() }

// Evictable implements [share.Guest]. One that waits for the operator is spared,
// since the registry bounds those.
func (c *conn) Evictable() bool {
	stranger := c.stranger.Load()
	return stranger != nil && !stranger.pending()
}

// Evict implements [share.Guest].
func (c *conn) Evict() { c.Close(endEvicted) }

// Ending implements [admit.Peer].
func (c *conn) Ending() bool { return c.ending.Load() != nil }

// Close implements [fleet.Conn]. The first ending given is the one on record.
func (c *conn) Close(why fleet.Ending) {
	c.ending.CompareAndSwap(nil, &why)
	c.close.Do(func() {
		close(c.done)
		_ = c.socket.Close() // Closing TLS would write, and so could wait.
	})
}

// dismiss sends a last error and closes once the peer could read it.
func (c *conn) dismiss(why fleet.Ending, code frames.Code, message string) {
	if dialect := c.dialect(); dialect != nil {
		dialect.Close(why)
		return
	}
	c.sayLast(why, (&frames.Frame{Type: frames.TypeError, Code: code, Message: message}).Line())
}

func (c *conn) sayLast(why fleet.Ending, words []byte) {
	if c.ending.CompareAndSwap(nil, &why) {
		c.send(words)
		time.AfterFunc(lingerTime, func() { c.Close(why) })
	}
}

// finish ends the reading goroutine, and with it the connection.
func (c *conn) finish(cause error) {
	tooLong, isTooLong := errors.AsType[*frames.TooLongError](cause)
	switch {
	case isTooLong:
		c.dismiss(fleet.Ending{Reason: ReasonTooLong, Text: tooLong.Error()}, frames.CodeInvalidRequest, tooLong.Error())
	case errors.Is(cause, io.EOF), errors.Is(cause, io.ErrUnexpectedEOF):
		c.ending.CompareAndSwap(nil, &endClosed)
	case cause != nil:
		c.Close(networkEnding(cause))
	}
	c.reader.Reset(nil)
	why := *c.ending.Load()
	c.leave(why)

	// Closing over unread input would reset the connection, and with it our
	// last words. And a peer that only closed its sending half wants answers.
	if why != endClosed {
		_, _ = io.Copy(io.Discard, c.socket)
	}
	deadline := time.Now().Add(lingerTime)
	c.waitUntil(func() bool { return c.tasks.idle() && c.outbox.backlog.Load() == 0 || time.Now().After(deadline) })
	c.Close(why)
	c.closeOutbox()
	if c.dialect() != nil {
		_ = c.stream.(io.Closer).Close() // The socket is closed, so this cannot wait.
	}
	c.server.lobby.Leave(c)
	c.server.untrack(c)
}

func (c *conn) leave(why fleet.Ending) {
	c.visitor.Leave(why)
	// Clients probe the port and hang up as a matter of course.
	ordinary := why == endClosed || why == endShutdown || why == endExplained || why.Reason == reasonNetwork
	if c.visitor.Link() == nil && !ordinary {
		c.visitor.Refused("", why.Reason, "%s", why.Text)
	}
}

// ReasonTooLong is that of the Ending of a connection whose message passed its limit.
const ReasonTooLong = "too-long"

const reasonNetwork = "network"

func networkEnding(err error) fleet.Ending {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fleet.Ending{Reason: reasonNetwork, Text: err.Error()}
}

// waitUntil polls until ready holds or the connection is closed.
func (c *conn) waitUntil(ready func() bool) {
	for !ready() {
		select {
		case <-c.done:
			return
		case <-time.After(retryInterval):
		}
	}
}

func (c *conn) owes() bool {
	link := c.visitor.Link()
	return link != nil && link.Owes()
}
