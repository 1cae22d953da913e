package bridge

import (
	"fmt"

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
	failure := fault.From(err)
	return &frames.Error{Code: frames.Code(failure.Code), Message: failure.Message, Details: failure.Details}
}

// Emit implements [fleet.Conn].
func (c *conn) Emit(events ...*fleet.Message) {
	c.queue(func(lines []byte) []byte {
		for _, event := range events {
			lines = append(lines, *fleet.Encoded(event, encodeEvent)...)
		}
		return lines
	})
}

// Invoke implements [fleet.Conn].
func (c *conn) Invoke(id, command string, params []byte) error {
	invoke := frames.Frame{Type: frames.TypeInvoke, ID: frames.ID(id), Command: command, Params: frames.PayloadOf(params)}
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
