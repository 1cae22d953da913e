package bridge

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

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
		if len(line) > frames.SharedBufferSize {
			// This thread may be the one that polled the network. Yielding wakes
			// another to do that, which the runtime would leave for up to 20 ms.
			runtime.Gosched()
		}
		c.writer = c.writer || c.outbox.claim()
		c.dispatch(line)
		c.reserved.release()
	}
	if !c.reader.InLongLine() {
		c.reserved.release() // The long line was blank.
	}
	c.flush()
	c.server.bytesIn.Add(size)
	// A node that does not read its answers asks nothing more. One that owes a
	// result cannot read until we have taken that.
	c.waitUntil(func() bool { return c.outbox.backlog.Load() < pauseBacklog || c.owes() })
	return handled
}

func (c *conn) dispatch(line []byte) {
	var f frames.Frame
	link := c.visitor.Link()
	if err := f.Decode(line); err != nil {
		if link == nil && isHTTP(line) {
			c.refuseHTTP()
		} else {
			c.malformed(err.Error())
		}
		return
	}
	if link != nil {
		c.visitor.Heard()
	}
	isHandshake := f.Type == frames.TypeHello || f.Type == frames.TypePairRequest
	switch {
	case len(f.ID) > maxID:
		c.malformed("the id is longer than 1 KiB")
	case isHandshake && len(line) > maxStrangerLine:
		c.malformed("the handshake frame is longer than 32 KiB")
	case f.Type == frames.TypeHello:
		c.hello(&f)
	case f.Type == frames.TypePairRequest:
		c.pairRequest(&f)
	case f.Type == frames.TypePong:
		c.pong(link, f.ID)
	case f.Type != frames.TypePing && f.Type != frames.TypeRequest && f.Type != frames.TypeEvent && f.Type != frames.TypeInvokeRes:
		c.malformed(fmt.Sprintf("a node cannot send a frame of type %.40q", f.Type))
	case link == nil:
		c.notAuthenticated(&f)
	case f.Type == frames.TypePing:
		c.sendFrame(&frames.Frame{Type: frames.TypePong, ID: f.ID})
	case f.Type == frames.TypeRequest:
		c.request(link, &f)
	case f.Type == frames.TypeEvent:
		c.event(link, &f)
	case f.OK:
		link.Answer(string(f.ID), fleet.Result{Text: f.Payload.Take(), Release: c.reserved.handOver()})
	default:
		said := cmp.Or(f.Error, &frames.Error{Code: frames.CodeUnavailable})
		link.Fail(string(f.ID), string(said.Code), said.Message)
	}
}

func (c *conn) malformed(cause string) {
	nodeID := ""
	if link := c.visitor.Link(); link != nil {
		nodeID = link.NodeID
	}
	c.visitor.Refused(nodeID, "malformed", "a malformed line: %q", cause)
	c.sendError(frames.CodeInvalidRequest, cause)
}

func (c *conn) notAuthenticated(f *frames.Frame) {
	c.extendDeadline()
	if f.Type == frames.TypeRequest {
		c.respond(f.ID, nil, fault.New(fault.CodeUnauthorized, "not authenticated"))
	} else {
		c.sendError(frames.CodeUnauthorized, "not authenticated")
	}
}

func (c *conn) request(link *fleet.Link, f *frames.Frame) {
	method := strings.TrimSpace(f.Method)
	if f.ID == "" || method == "" {
		c.respond(f.ID, nil, fault.Invalid("id and method required"))
		return
	}
	answer, run, err := c.server.Handler.Request(link, method, f.Params.Take())
	if run == nil {
		c.respond(f.ID, answer, err)
	} else if !c.enqueue(f.ID, run) {
		c.respond(f.ID, nil, fault.Unavailable("%d requests are in flight: wait for their answers", maxTasks))
	}
}

// event has no answer in which to refuse, so it waits for room.
func (c *conn) event(link *fleet.Link, f *frames.Frame) {
	run := c.server.Handler.Event(link, strings.TrimSpace(f.Event), f.Payload.Take())
	if run != nil && !c.enqueue("", run) {
		c.flush()
		c.waitUntil(func() bool { return c.enqueue("", run) })
	}
}

func (c *conn) respond(id frames.ID, answer *fleet.Message, err error) {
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
