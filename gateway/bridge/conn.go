package bridge

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/bind"
	"github.com/nodegate/nodegate/gateway/fleet"
	"github.com/nodegate/nodegate/pairing"
)

// conn is one connection: a stranger until it has a link.
type conn struct {
	// Fixed before the first frame.
	server *Server
	socket net.Conn
	stream net.Conn // socket, or TLS over it
	origin pairing.Origin
	done   chan struct{}

	// Owned by the reading goroutine.
	reader   *frames.Reader
	reserved reservation
	writer   bool // it has claimed the outbox

	link     atomic.Pointer[fleet.Link]
	stranger atomic.Pointer[stranger] // nil once the node is in
	ending   atomic.Pointer[fleet.Ending]
	close    sync.Once
	liveness liveness
	outbox   outbox
	tasks    taskQueue

	// identity orders the changes of link, since an approval comes from the
	// operator's goroutine.
	identity sync.Mutex
}

func newConn(s *Server, socket net.Conn, tailnet bool) *conn {
	c := &conn{
		server: s, socket: socket, stream: socket, done: make(chan struct{}),
		origin: pairing.Origin{Addr: bind.AddrOf(socket.RemoteAddr()), Tailnet: tailnet},
	}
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
	c.rest()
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
		wasIdle := now-c.liveness.lastRead.Swap(now) > int64(time.Second) || c.link.Load() == nil
		if handled := c.dispatchBuffered(); handled > 0 && wasIdle {
			c.rest()
			return
		} else if handled == 1 { // Only a pipelining node keeps a buffer between reads.
			c.reader.Shrink()
		}
	}
	c.finish(nil)
}

// rest hands the connection to a new goroutine. Parsing has grown this one's
// stack to several times what waiting needs, and most nodes mostly wait.
func (c *conn) rest() {
	c.reader.Shrink()
	go c.read()
}

// Receiving implements [fleet.Conn].
func (c *conn) Receiving() int64 { return c.liveness.received.Load() }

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
		c.Send(words)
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

// leave takes the connection out of the registry and the fleet.
func (c *conn) leave(why fleet.Ending) {
	c.identity.Lock()
	defer c.identity.Unlock()
	if link := c.link.Load(); link != nil {
		c.detach(link, why)
		return
	}
	c.server.Registry.Leave(&c.stranger.Load().applicant)
	// Clients probe the port and hang up as a matter of course.
	if why != endClosed && why != endShutdown && why != endExplained && why.Reason != reasonNetwork {
		c.refuse("", why.Reason, "%s", why.Text)
	}
}

func (c *conn) detach(link *fleet.Link, why fleet.Ending) {
	c.server.Fleet.Detach(link, why)
	c.server.Handler.Gone(link)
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

func (c *conn) refuse(nodeID, reason, format string, args ...any) {
	c.server.refuse(c.origin.Addr, nodeID, reason, format, args...)
}

func (c *conn) owes() bool {
	link := c.link.Load()
	return link != nil && link.Owes()
}
