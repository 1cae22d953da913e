package gateway_test

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func upgraded(g *Gateway) *RawSocket {
	conn := g.Dial().Conn
	_ = conn.(*net.TCPConn).SetLinger(0) // It only frees the port sooner.
	socket, err := Upgrade(conn)
	Check(g.T, err)
	return socket
}

// hasEnded reports whether the gateway has closed a connection, and fails on any other error.
func hasEnded(t *testing.T, message Object, err error) bool {
	network, isNetwork := errors.AsType[*net.OpError](err)
	if errors.Is(err, io.EOF) || isNetwork && !network.Timeout() || message["close"] != nil {
		return true
	}
	Check(t, err)
	return false
}

// Whatever messages a socket sends, it is served only after a connect that has this socket's
// nonce, the token, and the signature of both. Once in, it stays in, and nobody gets paired.
func FuzzOpenClawSocket(f *testing.F) {
	shared := Start(f)
	device := NewDevice("host", "system.which")
	first, token, operator := joinByCode(shared, device)
	_ = first.CloseNow()
	connect := func(role, signature, auth string) string {
		params := device.Connect(Object{"ts": 1.0, "nonce": "$nonce"}, role, Object{"token": auth})
		params["device"].(Object)["signature"] = signature
		return JSON(Object{"type": "req", "id": "c", "method": "connect", "params": params}) + "\n"
	}
	const after = `{"type":"req","id":"1","method":"node.event","params":{"event":"exec.finished","payloadJSON":"{}"}}` + "\n" +
		`{"type":"req","id":2,"method":"node.invoke.result","params":{"id":"x","ok":true,"payload":{"a":"\ud800"}}}` + "\n" +
		`{"type":"req","id":"3","method":"chat.history","params":{"sessionKey":"main"}}` + "\n" + `{"type":"ping"}` + "\n \n{"
	f.Add(connect("node", "$signed", "$token") + after)
	f.Add(connect("node", "$relayed", "") + after)
	f.Add(connect("node", "$relayed", "$token") + connect("node", "$signed", "$token"))
	f.Add(connect("operator", "$signed", "$token") + after)
	f.Add(`{"type":"hello","nodeId":"` + device.ID + `","token":"$token"}` + "\n" + after)
	f.Fuzz(func(t *testing.T, input string) {
		g := borrow(shared, t)
		socket := upgraded(g)
		sign := func(auth Object) string {
			return device.Connect(Object{"ts": 1.0, "nonce": socket.Challenge["nonce"]}, "node", auth)["device"].(Object).Text("signature")
		}
		secrets := strings.NewReplacer("$nonce", socket.Challenge.Text("nonce"), "$token", token.Text("token"), "$signed", sign(token), "$relayed", sign(nil))
		var frames strings.Builder
		for message := range strings.Lines(secrets.Replace(input)) {
			frames.WriteString(RawFrame(TextFrame, message))
		}
		go io.WriteString(socket, frames.String()+RequestFrame("the end", nil)) //nolint:errcheck // The reads show what came of it.

		hello, _, _ := strings.Cut(strings.TrimSpace(input), "\n")
		mayEnter := strings.Contains(hello, "$nonce") && strings.Contains(hello, "$token") && strings.Contains(hello, "$signed")
		for in := false; ; {
			message, err := socket.Next()
			if hasEnded(t, message, err) {
				Equal(t, "a node that is in was closed", in, false)
				break
			}
			in = in || mayEnter && message.Text("payload.type") == "hello-ok" && message.Text("payload.auth.role") == "node"
			if !in && message["ok"] != false {
				t.Fatalf("a stranger got %v", message)
			}
			Lacks(t, message.String(), operator.Text("token"))
			if in && message["id"] == "the end" {
				break
			}
		}
		Equal(t, "paired nodes", Do(g, api.GetStatus, api.None{}).Paired, 1)
	})
}

func TestAStrangerCannotChatterOnAWebSocket(t *testing.T) {
	g := Start(t)
	device := NewDevice("host")
	for name, c := range map[string]struct {
		frames string
		served bool
	}{
		"a few pings":     {strings.Repeat(RawFrame(PingFrame, ""), 12), true},
		"many pings":      {strings.Repeat(RawFrame(PingFrame, ""), 40), false},
		"many pongs":      {strings.Repeat(RawFrame(PongFrame, ""), 40), false},
		"blank messages":  {strings.Repeat(RawFrame(TextFrame, " "), 40), false},
		"empty fragments": {RawFrame(FirstFragment, "") + strings.Repeat(RawFrame(Fragment, ""), 8000) + RawFrame(0x80, ""), false},
	} {
		socket := upgraded(g)
		_, _ = io.WriteString(socket, c.frames+RequestFrame("connect", device.Connect(socket.Challenge, "node", nil))) // It may be closed halfway.
		message, err := socket.Next()
		Equal(t, "served after "+name, !hasEnded(t, message, err), c.served)
	}
}
