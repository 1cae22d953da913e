package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/operator/mcp"
	"github.com/nodegate/nodegate/pairing"
)

// connectValve connects a node that can cancel.
func connectValve(g *Gateway) *Node {
	n := g.Dial()
	n.KnowsCancel = true
	n.Send(Object{"type": "hello", "nodeId": "pi", "token": g.Add("pi", "valve"), "features": []string{"cancel"}})
	n.ExpectWelcome()
	return n
}

func confirmStop(n *Node) {
	n.T.Helper()
	n.Send(Object{"type": "invoke-res", "id": n.Expect("cancel")["id"], "ok": false, "error": Object{"code": "ABORTED", "message": "stopped"}})
}

func TestOnlyItsCallerCancelsAnInvoke(t *testing.T) {
	g := Start(t)
	pi := connectValve(g)
	const call, cancel = `{"node":"pi","command":"valve","callId":"a"}`, `{"callId":"a"}`
	own, other := g.Token("own", pairing.ScopeExecute), g.Token("other", pairing.ScopeExecute)
	invoking := post(g, own, "nodes.invoke", len(call), call)
	pi.Expect("invoke")
	statusOf(t, post(g, other, "nodes.cancel", len(cancel), cancel))
	Equal(t, "frames after another's cancel", len(pi.Drain()), 0)
	statusOf(t, post(g, own, "nodes.cancel", len(cancel), cancel))
	confirmStop(pi)
	statusOf(t, invoking)

	invoking = post(g, own, "nodes.invoke", len(call), call)
	pi.Expect("invoke")
	Check(t, invoking.Close())
	pi.Expect("abandon")
}

func TestWebSocketCancelStopsACommandButLeavingDoesNot(t *testing.T) {
	g := Start(t)
	pi := connectValve(g)
	socket, _, err := websocket.Dial(t.Context(), g.Status.Control+"/bridge?deviceId=web&token="+g.Token("web", pairing.ScopeExecute), nil) //nolint:bodyclose // Dial does.
	Check(t, err)
	invoke := Object{"type": "req", "id": "1", "method": "nodes.invoke", "params": Object{"node": "pi", "command": "valve"}}
	Check(t, wsjson.Write(t.Context(), socket, invoke))
	pi.Expect("invoke")
	Check(t, wsjson.Write(t.Context(), socket, Object{"type": "cancel", "id": "1"}))
	confirmStop(pi)
	var end Object
	Check(t, wsjson.Read(t.Context(), socket, &end))
	Equal(t, "the end", []any{end["code"], end.Get("details.confirmed")}, []any{"ABORTED", true})

	Check(t, wsjson.Write(t.Context(), socket, invoke))
	pi.Expect("invoke")
	Check(t, socket.CloseNow())
	pi.Expect("abandon")
}

func TestMCPCancellationStopsACommandButLeavingDoesNot(t *testing.T) {
	g := Start(t)
	pi := connectValve(g)
	ours, theirs := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, ours) }()
	session, err := mcp.New(g.Operator, pattern.Rules{"pi:valve"}).Connect(context.Background(), &sdk.IOTransport{Reader: theirs, Writer: theirs}, nil)
	Check(t, err)
	send := func(id any, method string, params Object) {
		message := Object{"jsonrpc": "2.0", "method": method, "params": params}
		if id != nil {
			message["id"] = id
		}
		_, err := fmt.Fprintln(ours, message)
		Check(t, err)
	}
	send(1, "initialize", Object{"protocolVersion": "2025-06-18", "capabilities": Object{}, "clientInfo": Object{"name": "test", "version": "1"}})
	send(nil, "notifications/initialized", Object{})
	call := Object{"name": "invoke", "arguments": Object{"node": "pi", "command": "valve"}}
	send(2, "tools/call", call)
	pi.Expect("invoke")
	send(nil, "notifications/cancelled", Object{"requestId": 2})
	confirmStop(pi)

	send(3, "tools/call", call)
	pi.Expect("invoke")
	Check(t, ours.Close())
	pi.Expect("abandon")
	_ = session.Wait()
}

func TestAbortedTurnStopsItsCommand(t *testing.T) {
	g := Start(t, StartModel(t, obedientModel).Use, mayCall("pi:valve"))
	pi, phone := connectValve(g), g.Connect("phone").Subscribe("main")
	g.Grant("phone", pairing.ScopeExecute)
	phone.Call("chat.send", send("main", "1", `node_valve {"node":"pi"}`))
	pi.Expect("invoke")
	Do(g, api.Abort, api.AbortParams{SessionParams: api.SessionParams{Key: "main"}})
	confirmStop(pi)
	Equal(t, "the run's end", phone.AwaitEnd().Text("state"), "aborted")
}

func TestCommandInANodesQueueIsWithdrawnWithItsGrant(t *testing.T) {
	g := Start(t)
	pi := connectValve(g)
	end := g.Invoke(api.InvokeParams{Node: "pi", Command: "valve"})
	pi.Expect("invoke")
	g.Grant("pi", pairing.ScopeExecute)
	Equal(t, "frames after another change", len(pi.Drain()), 0)
	Do(g, api.Ungrant, api.GrantParams{Node: "pi", Commands: []string{"valve"}})
	pi.Send(Object{"type": "invoke-res", "id": pi.Expect("abandon")["id"], "ok": false, "error": Object{"code": "ABORTED", "message": "dropped"}})
	_, err := end()
	Fails(t, err, "is not granted")
}
