package openclaw

import (
	"fmt"
	"slices"
	"time"

	"github.com/coder/websocket"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/gateway/internal/transport/bridge"
)

// What each kind of socket is told that it can use and get.
var (
	nodeMethods    = []string{"node.event", "node.invoke.progress", "node.invoke.result", "node.pending.pull", "node.pluginSurface.refresh"}
	nodeEvents     = []string{"node.invoke.request", "node.invoke.cancel", "tick", "voicewake.changed"}
	operatorEvents = []string{"agent", "chat", "health", "tick", "voicewake.changed"}
)

// session is one socket. It implements [bridge.Dialect].
type session struct {
	bridge.Wire
	transport *Transport
	nonce     string

	// Set by the handshake, before the registry or the fleet knows of the session.
	plea       plea
	nodeID     string
	protocol   int
	isOperator bool
}

var (
	acknowledged = fleet.NewAnswer(object{"ok": true, "handled": true})
	noActions    = fleet.NewAnswer(object{"actions": []object{}})
)

// Take implements [bridge.Dialect]. Results and events come as requests, which want an answer.
func (s *session) Take(f *frames.Frame, params *spool.Buffer) {
	link := s.Visitor().Link()
	switch {
	case link == nil:
		s.handshake(f, params)
	case f.Type != frames.TypeRequest:
		link.Spend(fleet.CostOf(int(params.Size())))
	case f.Method == "node.invoke.result" && !s.isOperator:
		s.acknowledge(link, f.ID, params, frames.TypeInvokeRes)
	case f.Method == "node.event" && !s.isOperator:
		s.acknowledge(link, f.ID, params, frames.TypeEvent)
	default:
		s.Wire.Request(f, params)
	}
}

func (s *session) acknowledge(link *fleet.Link, id frames.ID, params *spool.Buffer, as frames.Type) {
	if err := s.TakeAs(as, params); err != nil {
		link.Spend(fleet.CostOf(int(params.Size())))
		s.Send(s.Response(id, nil, frames.Errorf(frames.CodeInvalidRequest, "%v", err)))
		return
	}
	s.Send(s.Response(id, acknowledged, nil))
}

// Request implements [bridge.Handler].
func (s *session) Request(link *fleet.Link, method string, params []byte) (*fleet.Message, bridge.Task, error) {
	if s.isOperator {
		return s.transport.Phones.Request(link, method, params)
	}
	link.Spend(fleet.CostOf(len(params)))
	switch node := link.Who.Node(); {
	case method == "node.invoke.progress":
		// A host sends this as a heartbeat during commands such as file.fetch. If that fails,
		// it drops the command without an answer.
		return acknowledged, nil, nil
	case method == "node.pending.pull": // Held commands arrive as any others do.
		return noActions, nil, nil
	case method == "node.pluginSurface.refresh" && node != nil:
		return fleet.NewAnswer(object{"pluginSurfaceUrls": s.surfaces(node)}), nil, nil
	}
	return nil, nil, fault.UnknownMethod(method)
}

// CheckRequest implements [bridge.Handler]. No request of a node socket is long.
func (s *session) CheckRequest(link *fleet.Link, method string) error {
	if s.isOperator {
		return s.transport.Phones.CheckRequest(link, method)
	}
	return fault.UnknownMethod(method)
}

// Event implements [bridge.Handler].
func (s *session) Event(link *fleet.Link, name string, payload []byte) bridge.Task {
	return s.transport.Events.Event(link, name, payload)
}

// TakesEvent implements [bridge.Handler].
func (s *session) TakesEvent(link *fleet.Link, name string, size int) bool {
	return s.transport.Events.TakesEvent(link, name, size)
}

// Malformed implements [bridge.Dialect]. The protocol has no frame in which to tell a node that is in.
func (s *session) Malformed(cause string) {
	if s.Visitor().Link() == nil {
		s.dismiss("invalid", invalidConnect("invalid handshake: %s", cause))
	}
}

// Response implements [bridge.Dialect].
func (s *session) Response(id frames.ID, answer *fleet.Message, err *frames.Error) []byte {
	line := peerjson.AppendQuoted([]byte(`{"type":"res","id":`), id)
	if err != nil {
		return slices.Concat(line, []byte(`,"ok":false,"error":`), peerjson.MustMarshal(err), []byte("}\n"))
	}
	return slices.Concat(line, []byte(`,"ok":true,"payload":`), answer.Payload, []byte("}\n"))
}

// encodedEvent is an event as this protocol carries it. It has no "seq", since phones
// reconnect at a gap, and one that is behind is spared events.
type encodedEvent []byte

func encodeEvent(m *fleet.Message) *encodedEvent {
	line := peerjson.AppendQuoted([]byte(`{"type":"event","event":`), m.Event)
	return new(encodedEvent(slices.Concat(line, []byte(`,"payload":`), m.Payload, []byte("}\n"))))
}

func eventLine(name string, payload any) []byte { return *encodeEvent(fleet.NewEvent(name, payload)) }

// Emit implements [fleet.Conn].
func (s *session) Emit(events ...*fleet.Message) {
	for _, event := range events {
		s.SendEvent(event, *fleet.Encoded(event, encodeEvent))
	}
}

// Tick implements [bridge.Dialect].
func (s *session) Tick() []byte {
	return fmt.Appendf(nil, `{"type":"event","event":"tick","payload":{"ts":%d}}`+"\n", time.Now().UnixMilli())
}

// statusRemoved is how OpenClaw's own gateway closes the socket of a device that it has revoked.
const statusRemoved = 4001

// Close implements [fleet.Conn]. It says why, if the client can make something of that.
func (s *session) Close(why fleet.Ending) {
	switch why.Reason {
	case fleet.Revoked.Reason, fleet.Replaced.Reason:
		s.SayLast(why, closeLine(statusRemoved, "device removed"))
	case bridge.ReasonTooLong:
		s.SayLast(why, closeLine(websocket.StatusMessageTooBig, why.Text))
	case fleet.Displaced.Reason:
		s.SayLast(why, closeLine(websocket.StatusNormalClosure, "another socket of this node has taken over"))
	default:
		s.Wire.Close(why)
	}
}
