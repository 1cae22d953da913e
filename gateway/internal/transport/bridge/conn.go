package bridge

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/network/ipaddr"
	"github.com/nodegate/nodegate/gateway/internal/transport/admit"
	"github.com/nodegate/nodegate/pairing"
)

// conn is one connection: a stranger until it has a link.
type conn struct {
	// Fixed before the first frame.
	server *Server
	socket net.Conn
	stream net.Conn // socket, or TLS over it
	source netip.Prefix
	done   chan struct{}

	// Owned by the reading goroutine.
	reader   *frames.Reader
	reserved reservation
	writer   bool // it has claimed the outbox

	visitor  admit.Visitor
	stranger atomic.Pointer[stranger] // nil once the node is in
	ending   atomic.Pointer[fleet.Ending]
	close    sync.Once
	liveness liveness
	outbox   outbox
	tasks    taskQueue
}

func newConn(s *Server, socket net.Conn, tailnet bool) *conn {
	origin := pairing.Origin{Addr: ipaddr.Of(socket.RemoteAddr()), Tailnet: tailnet}
	c := &conn{server: s, socket: socket, stream: socket, source: origin.Source(), done: make(chan struct{})}
	s.Desk.Receive(&c.visitor, c, origin)
	c.reader = frames.NewReader(socket, (*lineLimits)(c))
	c.stranger.Store(newStranger(c))
	c.liveness.lastRead.Store(s.now())
	return c
}

func (c *conn) start() {
	if err := c.chooseTransport(); err != nil {
		c.finish(err)
		return
	}
	c.dispatchBuffered()
	c.handOffToIdleReader()
}

// read serves the connection until it ends or rests.
func (c *conn) read() {
	for c.ending.Load() == nil {
		if err := c.reader.Fill(); err != nil {
			c.finish(err)
			return
		}
		if c.reader.InLongLine() {
			c.liveness.received.Store(int64(len(c.reader.Buffered())))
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

// handOffToIdleReader hands the connection to a new goroutine. Parsing has grown this one's
// stack to several times what waiting needs, and most nodes mostly wait.
func (c *conn) handOffToIdleReader() {
	c.reader.Shrink()
	go c.read()
}

// Receiving implements [fleet.Conn].
func (c *conn) Receiving() int64 { return c.liveness.received.Load() }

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
	c.reserved.release()
	tooLong, isTooLong := errors.AsType[*frames.TooLongError](cause)
	switch {
	case isTooLong:
		c.dismiss(fleet.Ending{Reason: "too-long", Text: tooLong.Error()}, frames.CodeInvalidRequest, tooLong.Error())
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
	c.server.lobby.leave(c)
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
