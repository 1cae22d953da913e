package bridge

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/gateway/internal/transport/admit"
	"github.com/nodegate/nodegate/pairing"
)

// TickInterval is how often a Dialect's node gets its Tick.
const TickInterval = 30 * time.Second

// Upgrade takes over a connection that has begun with an HTTP request, which it reads
// from request and answers on stream. It returns the connection's messages as a stream
// of lines, which is closed after the connection, and the Dialect that they are in. After
// an error the connection is closed.
type Upgrade func(wire Wire, request io.Reader, stream net.Conn) (io.ReadWriteCloser, Dialect, error)

// Dialect is another protocol on the bridge's port, whose messages are JSON objects too.
// It only words things. Its connection has the same limits, queues and deadlines as any other.
type Dialect interface {
	admit.Peer
	// Handler gets what the Dialect passes to [Wire.Request] and [Wire.TakeAs].
	Handler
	// Take gets each message on the reading goroutine. Params are valid until it returns.
	Take(f *frames.Frame, params *spool.Buffer)
	// Malformed is told of a message that cannot be read.
	Malformed(cause string)
	// Response returns the line that answers a request.
	Response(id frames.ID, answer *fleet.Message, err *frames.Error) []byte
	// Tick returns the line that tells a node that the gateway is still there.
	Tick() []byte
}

// Wire is a connection, as its Dialect uses it. No method waits for the peer.
type Wire struct{ c *conn }

// upgrade hands the connection to the server's Upgrade. Line is the first that it has sent,
// so nothing else is being written.
func (c *conn) upgrade(line []byte) {
	sent := bytes.NewReader(slices.Concat(line, []byte("\r\n"), c.reader.Buffered()))
	request := io.LimitReader(io.MultiReader(sent, c.stream), maxShortLine)
	lines, dialect, err := c.server.Upgrade(Wire{c}, request, &paced{Conn: c.stream.(net.Conn), c: c})
	if err != nil {
		if c.ending.Load() == nil {
			c.visitor.Refused("", "http", "%v", err)
		}
		c.sayLast(endExplained, nil)
		return
	}
	c.stream = lines
	c.reader.Reset(lines)
	c.visitor.SpeaksOpenClaw(dialect)
	c.foreign.Store(&dialect)
}

// paced applies the limits to the bytes below a Dialect's lines, since any number of
// those may pass without making a line.
type paced struct {
	net.Conn
	c *conn
	// fromStranger counts the bytes before the node was in.
	fromStranger int
}

func (p *paced) Read(buffer []byte) (int, error) {
	if link := p.c.visitor.Link(); link != nil {
		if pause := link.Pause(); pause > 0 { // Not keepToRate, since a writer that closes reads too.
			p.c.sleep(pause)
		}
		return p.Conn.Read(buffer)
	}
	if p.fromStranger > maxStrangerBytes {
		p.c.Close(endChatter)
	}
	n, err := p.Conn.Read(buffer)
	p.fromStranger += n
	return n, err
}

// Filler charges the peer for something that makes no line, such as a ping of the
// Dialect's own.
func (w Wire) Filler() {
	if link := w.c.visitor.Link(); link != nil {
		link.Spend(1)
	} else if s := w.c.stranger.Load(); s != nil && s.fillers.Add(1) > maxStrangerFillers {
		w.c.Close(endChatter)
	}
}

// dialect returns nil for a connection that speaks the Bridge protocol.
func (c *conn) dialect() Dialect {
	if dialect := c.foreign.Load(); dialect != nil {
		return *dialect
	}
	return nil
}

func (c *conn) handler() Handler {
	if dialect := c.dialect(); dialect != nil {
		return dialect
	}
	return c.server.Handler
}

// Visitor returns the connection's way in.
func (w Wire) Visitor() *admit.Visitor { return &w.c.visitor }

// Send queues a line, and does not retain it.
func (w Wire) Send(line []byte) { w.c.send(line) }

// SendEvent queues the line of an event, unless the node is too far behind for its Kind.
func (w Wire) SendEvent(event *fleet.Message, line []byte) { w.c.sendEvent(event, line) }

// SayLast sends last words, and closes once the peer could read them.
func (w Wire) SayLast(why fleet.Ending, lines []byte) { w.c.sayLast(why, lines) }

// Dismiss is SayLast for a stranger whose refusal is on record, or needs none.
func (w Wire) Dismiss(lines []byte) { w.c.sayLast(endExplained, lines) }

// Welcome ends the limits of a stranger, and sends the line that says so.
func (w Wire) Welcome(line []byte) { w.c.welcome(line) }

// Hold gives a stranger the longest time that one may stay.
func (w Wire) Hold() { w.c.extendDeadline() }

// Close implements [fleet.Conn].
func (w Wire) Close(why fleet.Ending) { w.c.Close(why) }

// Ending implements [admit.Peer].
func (w Wire) Ending() bool { return w.c.Ending() }

// HasRoom implements [fleet.Conn].
func (w Wire) HasRoom(size int) bool { return w.c.HasRoom(size) }

// Receiving implements [fleet.Conn].
func (w Wire) Receiving() int64 { return w.c.Receiving() }

// CanvasURL implements [fleet.Conn].
func (w Wire) CanvasURL(node *pairing.Node) string { return w.c.CanvasURL(node) }

// Request has the Dialect's Handler answer a request of a node that is in.
func (w Wire) Request(f *frames.Frame, params *spool.Buffer) {
	link, size := w.c.visitor.Link(), int(params.Size())
	if size >= maxShortLine || params.Err() != nil {
		w.c.handleLong(link, f, params, size)
		return
	}
	text, _ := params.Bytes() // So short a Buffer is in memory.
	w.c.handle(link, f, text, size)
}

// TakeAs handles a JSON object as if a node that is in had sent its members as an
// event or an invoke-res of the Bridge protocol.
func (w Wire) TakeAs(frameType frames.Type, object *spool.Buffer) error {
	if err := object.Err(); err != nil {
		return err
	}
	c, members := w.c, object.Reader()
	var open [1]byte
	if _, err := io.ReadFull(members, open[:]); err != nil || open[0] != '{' {
		return errors.New("the params must be an object")
	}
	// A frame must have a type. The object may have one too, so it is set again below.
	line := io.MultiReader(strings.NewReader(`{"type":"event",`), members)
	if object.Size() >= maxShortLine {
		return c.takeLong(c.visitor.Link(), &watchedLine{conn: c, source: line}, frameType)
	}
	text, err := io.ReadAll(line)
	var f frames.Frame
	if err == nil {
		err = f.Decode(text)
	}
	if err != nil {
		failAnsweredInvoke(c.visitor.Link(), endsOf(text[len(`{"type":"event",`):]), err)
		return err
	}
	f.Type = frameType
	c.handle(c.visitor.Link(), &f, f.Payload.Take(), len(text))
	return nil
}
