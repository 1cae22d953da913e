package bridge

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
)

const idTooLong = "the id is longer than 1 KiB"

// dispatchBuffered handles the lines that have arrived, in order, writes what
// they caused, and returns how many there were.
func (c *conn) dispatchBuffered() (handled int) {
	var size uint64
	for c.ending.Load() == nil {
		line, ok := c.reader.Next()
		if !ok {
			break
		}
		handled, size = handled+1, size+uint64(len(line))+1
		if link := c.visitor.Link(); link != nil {
			c.keepToRate(link)
		}
		c.writer = c.writer || c.outbox.claim()
		c.dispatch(line)
		c.begun = true
	}
	c.flush()
	c.server.bytesIn.Add(size)
	// A node that does not read its answers asks nothing more. One that owes a
	// result cannot read until we have taken that.
	c.waitUntil(func() bool { return !c.outbox.isBehind() || c.owes() })
	return handled
}

// keepToRate pauses the reading of a node that is past its rate. TCP then slows it.
func (c *conn) keepToRate(link *fleet.Link) {
	if pause := link.Pause(); pause > 0 {
		c.flush()
		c.sleep(pause)
		c.liveness.lastRead.Store(c.server.now()) // The wait was ours, not the node's.
	}
}

func (c *conn) sleep(d time.Duration) {
	select {
	case <-c.done:
	case <-time.After(d):
	}
}

func (c *conn) dispatch(line []byte) {
	var f frames.Frame
	link := c.visitor.Link()
	if err := f.Decode(line); err != nil {
		switch {
		case !c.begun && c.server.Upgrade != nil && isHTTP(line):
			c.upgrade(line)
		case link == nil && c.dialect() == nil && isHTTP(line):
			c.refuseHTTP()
		default:
			c.malformed(err.Error(), len(line))
			failAnsweredInvoke(link, endsOf(line), err)
		}
		return
	}
	if link != nil {
		c.visitor.Heard()
	}
	if dialect := c.dialect(); dialect != nil {
		c.takeForeign(dialect, f, spool.Of(f.Params.Take()), len(line))
		return
	}
	var body []byte
	switch f.Type {
	case frames.TypeData:
		if link != nil && c.Streams() {
			c.takeData(link, &f)
			return
		}
	case frames.TypeRequest:
		body = f.Params.Take()
	case frames.TypeEvent, frames.TypeInvokeRes:
		body = f.Payload.Take()
	}
	c.handle(link, &f, body, len(line))
}

// takeForeign gets a copy of the frame, so that the caller's stays on its stack.
func (c *conn) takeForeign(dialect Dialect, f frames.Frame, params *spool.Buffer, size int) {
	if len(f.ID) > maxID {
		c.malformed(idTooLong, size)
		return
	}
	dialect.Take(&f, params)
}

// handle acts on a frame, whose params or payload are body, from a line of that size.
func (c *conn) handle(link *fleet.Link, f *frames.Frame, body []byte, size int) {
	isHandshake := f.Type == frames.TypeHello || f.Type == frames.TypePairRequest
	switch {
	case len(f.ID) > maxID:
		c.malformed(idTooLong, size)
	case isHandshake && size >= maxShortLine:
		c.malformed("the handshake frame is longer than 32 KiB", size)
	case f.Type == frames.TypeHello:
		c.hello(f)
	case f.Type == frames.TypePairRequest:
		c.pairRequest(f)
	case f.Type == frames.TypePong:
		c.pong(link, f.ID)
	case f.Type == frames.TypeCredit && link != nil && c.Streams():
		link.Credit(string(f.ID), f.Credit)
	case f.Type != frames.TypePing && f.Type != frames.TypeRequest && f.Type != frames.TypeEvent && f.Type != frames.TypeInvokeRes:
		cause := fmt.Errorf("a node cannot send a frame of type %.40q", f.Type)
		c.malformed(cause.Error(), size)
		if link != nil {
			link.FailMalformed(string(f.ID), cause)
		}
	case link == nil:
		c.notAuthenticated(f)
	case f.Type == frames.TypePing:
		c.sendFrame(&frames.Frame{Type: frames.TypePong, ID: f.ID})
	case f.Type == frames.TypeRequest:
		c.request(link, f, body)
	case f.Type == frames.TypeEvent:
		c.event(link, f, body)
	case f.OK:
		c.answerInvoke(link, f.ID, spool.Of(body))
	default:
		said := cmp.Or(f.Error, &frames.Error{Code: frames.CodeUnavailable})
		link.Fail(string(f.ID), string(said.Code), said.Message)
	}
}

// answerInvoke passes a result on. A node that sends long ones unasked pays for them.
func (c *conn) answerInvoke(link *fleet.Link, id frames.ID, result *spool.Buffer) {
	size := int(result.Size())
	if !link.Answer(string(id), result) {
		link.Spend(fleet.CostOf(size))
	}
}

func (c *conn) notAuthenticated(f *frames.Frame) {
	c.extendDeadline()
	if f.Type == frames.TypeRequest {
		c.respond(f.ID, nil, fault.New(fault.CodeUnauthorized, "not authenticated"))
	} else {
		c.sendError(frames.CodeUnauthorized, "not authenticated")
	}
}

func (c *conn) request(link *fleet.Link, f *frames.Frame, params []byte) {
	method := strings.TrimSpace(f.Method)
	if f.ID == "" || method == "" {
		c.respond(f.ID, nil, fault.Invalid("id and method required"))
		return
	}
	answer, run, err := c.handler().Request(link, method, params)
	if run == nil {
		c.respond(f.ID, answer, err)
	} else if !c.enqueue(link, f.ID, run) {
		c.respond(f.ID, nil, fault.Unavailable("%d requests are in flight: wait for their answers", maxTasks))
	}
}

// event has no answer in which to refuse, so it waits for room.
func (c *conn) event(link *fleet.Link, f *frames.Frame, payload []byte) {
	run := c.handler().Event(link, strings.TrimSpace(f.Event), payload)
	if run != nil && !c.enqueue(link, "", run) {
		c.flush()
		c.waitUntil(func() bool { return c.enqueue(link, "", run) })
	}
}

func (c *conn) respond(id frames.ID, answer *fleet.Message, err error) {
	if dialect := c.dialect(); dialect != nil {
		c.send(dialect.Response(id, answer, encodeError(err)))
		return
	}
	response := frames.Frame{Type: frames.TypeResponse, ID: cmp.Or(id, "invalid")}
	if err != nil {
		response.Error = encodeError(err)
	} else if payload := fleet.Encoded(answer, encodeAnswer); payload.Size() <= frames.MaxLineToNode-8*maxID {
		response.OK, response.Payload = true, *payload
	} else {
		response.Error = frames.Errorf(frames.CodeUnavailable, "the answer is longer than the 8 MiB that nodes can read")
	}
	c.sendFrame(&response)
}

func (c *conn) sendError(code frames.Code, message string) {
	c.sendFrame(&frames.Frame{Type: frames.TypeError, Code: code, Message: message})
}
