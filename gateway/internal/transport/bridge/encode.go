package bridge

import (
	"fmt"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/network/ipaddr"
	"github.com/nodegate/nodegate/pairing"
)

// eventLine is an event as the Bridge carries it.
type eventLine []byte

func encodeEvent(m *fleet.Message) *eventLine {
	event := frames.Frame{Type: frames.TypeEvent, Event: m.Event, Payload: frames.PayloadOf(m.Payload)}
	return new(eventLine(event.Line()))
}

func encodeAnswer(m *fleet.Message) *frames.Payload { return new(frames.PayloadOf(m.Payload)) }

func encodeError(err error) *frames.Error {
	if err == nil {
		return nil
	}
	failure := fault.From(err)
	return &frames.Error{Code: frames.Code(failure.Code), Message: failure.Message, Details: failure.Details}
}

// Emit implements [fleet.Conn].
func (c *conn) Emit(events ...*fleet.Message) {
	for _, event := range events {
		c.sendEvent(event, *fleet.Encoded(event, encodeEvent))
	}
}

// sendEvent spares a node that is behind, rather than drop it for another's speed.
func (c *conn) sendEvent(event *fleet.Message, line []byte) {
	switch backlog := c.outbox.backlog.Load(); {
	case event.Kind == fleet.State:
		c.sendLatest(event.Event, line)
	case event.Kind == fleet.Progress && backlog > maxQueued, backlog > maxEventBacklog:
	default:
		c.send(line)
	}
}

// HasRoom implements [fleet.Conn]. A small command need not wait for large ones.
func (c *conn) HasRoom(size int) bool {
	return !c.outbox.isBehind() || size < maxShortLine && c.outbox.backlog.Load() < maxEventBacklog
}

// Cancel implements [fleet.Conn].
func (c *conn) Cancel(id string) bool { return c.sendIfCancels(frames.TypeCancel, id) }

// Abandon implements [fleet.Conn].
func (c *conn) Abandon(id string) { c.sendIfCancels(frames.TypeAbandon, id) }

func (c *conn) sendIfCancels(frameType frames.Type, id string) bool {
	cancels := c.offered().cancel
	if cancels {
		c.sendFrame(&frames.Frame{Type: frameType, ID: frames.ID(id)})
	}
	return cancels
}

// WorkTime implements [fleet.Conn].
func (c *conn) WorkTime() time.Duration { return c.offered().workTime }

// Invoke implements [fleet.Conn].
func (c *conn) Invoke(id, command string, params []byte, _ time.Duration) error {
	return c.sendInvoke(&frames.Frame{Type: frames.TypeInvoke, ID: frames.ID(id), Command: command, Params: frames.PayloadOf(params)})
}

func (c *conn) sendInvoke(invoke *frames.Frame) error {
	line := invoke.Line()
	if len(line) > frames.MaxLineToNode {
		return fmt.Errorf("the params take %d bytes on the wire, and nodes read at most 8 MiB", len(line))
	}
	c.send(line)
	return nil
}

// CanvasURL implements [fleet.Conn].
func (c *conn) CanvasURL(node *pairing.Node) string {
	return c.server.Places.CanvasURL(node, ipaddr.Of(c.socket.LocalAddr()))
}
