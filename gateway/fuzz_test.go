package gateway_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/fleet/methods"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

// borrow returns a gateway that reports to one input's t.
func borrow(g *Gateway, t *testing.T) *Gateway {
	return &Gateway{T: t, Operator: g.Operator, Address: g.Address, Status: g.Status}
}

// Whatever a connection sends, it is served only after a hello with the token,
// every answer is one that real clients can read, and nobody gets paired.
func FuzzConnection(f *testing.F) {
	shared := Start(f)
	token := shared.Add("pi")
	const hello = `{"type":"hello","nodeId":"pi","token":"@"}` + "\n"
	f.Add(hello + `{"type":"req","id":1,"method":"health"}` + "\n" + hello + `{"type":"ping","id":"é"}`)
	f.Add(`{"type":"pair-request","nodeId":"pi","invite":"x"}` + "\n" + `{"type":"req","id":"1","method":"health"}`)
	f.Add(`{"type":"hello","nodeId":"x","token":"0123456789abcdef0123456789abcdef"}` + "\n" + `{"type":"pair-request","nodeId":"x"}` + "\n" + `{"type":"invoke-res"}`)
	f.Add(`{"type":"hello","nodeId":"y","token":"0123456789abcdef0123456789abcdef","commandInfo":{"a":{"b":1,"b":"\ud800"}}}`)
	f.Fuzz(func(t *testing.T, input string) {
		g := borrow(shared, t)
		n := g.Dial()
		defer n.Conn.(*net.TCPConn).SetLinger(0) //nolint:errcheck // It only frees the port sooner.
		fmt.Fprintln(n, strings.ReplaceAll(input, "@", token))
		_ = n.Conn.(*net.TCPConn).CloseWrite()
		for in := false; ; {
			frame, err := n.Read()
			if _, network := errors.AsType[*net.OpError](err); errors.Is(err, io.EOF) || network || strings.Contains(fmt.Sprint(err), "HTTP/1.1 400") {
				break
			}
			Check(t, err)
			in = in || frame["type"] == "hello-ok" && strings.Contains(input, "@")
			if refusal := frame["type"] == "error" || frame.Text("error.code") == "UNAUTHORIZED"; !in && !refusal || frame["type"] == "pair-ok" {
				t.Fatalf("a stranger got %v", frame)
			}
		}
		Equal(t, "paired nodes", Do(g, api.GetStatus, api.None{}).Paired, 1)
		Lacks(t, shared.TakeLog(), "not being saved")
	})
}

// Whatever the params, a request gets one answer, and it gives away nothing.
func FuzzParams(f *testing.F) {
	shared := Start(f, func(c *config.Config) { c.Talk.APIKey = "the-speech-key" })
	owner, token, names := shared.Connect("owner"), shared.Add("spy"), slices.Sorted(slices.Values(methods.Names()))
	owner.Say("node-owner", "the-private-message")
	shared.Grant("spy", pairing.ScopeAdmin)
	for i := range names {
		for _, params := range []string{
			`{"sessionKey":"node-owner","limit":5}`, `{"key":"agent:main:node-owner","label":null}`, `{"raw":"{talk:{}}","baseHash":"x"}`,
			`{"sessionKey":"a","message":"b","idempotencyKey":"c","attachments":[{"content":"R0lGODlh"}]}`, `{"triggers":["a",1]}`,
		} {
			f.Add(uint8(i), params)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, params string) {
		g, name := borrow(shared, t), names[int(which)%len(names)]
		n := g.Dial()
		defer n.Conn.(*net.TCPConn).SetLinger(0) //nolint:errcheck // It only frees the port sooner.
		n.Send(Object{"type": "hello", "nodeId": "spy", "token": token})
		n.Send(Object{"type": "event", "event": name, "paramsJSON": params, "payloadJSON": params})
		n.Send(Object{"type": "req", "id": "r", "method": name, "paramsJSON": params})
		answer := n.Await("the answer", func(frame Object) bool { return frame["type"] == "res" })
		rest := JSON(n.Drain())
		Lacks(t, answer.String()+rest, "the-speech-key", "the-private-message")
		Lacks(t, rest, `"type":"res"`, `"type":"error"`)
		history := Do(g, api.GetHistory, api.HistoryParams{SessionParams: api.SessionParams{Key: "node-owner"}})
		Equal(t, "the owner's messages", len(history.Messages), 2)
	})
}
