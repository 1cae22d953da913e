package gateway_test

import (
	"maps"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

// device is what one client declares.
type device Object

func (d device) frame(frameType string, more Object) Object {
	frame := Object{"type": frameType}
	maps.Copy(frame, d)
	maps.Copy(frame, more)
	return frame
}

func (d device) hello(token any) Object { return d.frame("hello", Object{"token": token}) }
func (d device) pairRequest() Object    { return d.frame("pair-request", nil) }

// pairAsApp is the apps' pairing connection, which they close at pair-ok.
func pairAsApp(g *Gateway, n *Node, d device) (token string) {
	g.T.Helper()
	n.Send(d.hello(nil))
	n.ExpectError("NOT_PAIRED")
	n.Send(d.frame("pair-request", Object{"silent": true, "remoteAddress": "203.0.113.9"}))
	Equal(g.T, "the address shown", g.Approve().RemoteIP, "127.0.0.1")
	token = n.Expect("pair-ok").Text("token")
	Check(g.T, n.Close())
	return token
}

func roundTrip(g *Gateway, n *Node, id, command string) {
	g.T.Helper()
	// The params are what system.which and system.execApprovals.set need.
	wait := g.Invoke(api.InvokeParams{Node: id, Command: command, Params: []byte(`{"bins":["ls"],"file":{}}`)})
	n.Answer(n.Expect("invoke"), `{"done":true}`)
	result, err := wait()
	Check(g.T, err)
	Equal(g.T, "the payload", string(result.Payload), `{"done":true}`)
}

func TestIOS(t *testing.T) {
	g := Start(t)
	phone := device{"nodeId": "5B1C0A52-IOS", "displayName": "Zoë’s iPhone", "platform": "iOS 18.1.0", "commands": []string{"camera.snap"}}
	token := pairAsApp(g, g.Dial().TLS(), phone)

	// Each launch opens two connections in a row. The first may close late.
	first, second := g.Dial().TLS(), g.Dial().TLS()
	first.Send(phone.hello(token))
	first.ExpectWelcome()
	phone["commands"] = []string{"camera.snap", "location.get"}
	second.Send(phone.hello(token))
	Equal(t, "serverName", second.ExpectWelcome().Text("serverName"), "test-gateway")
	first.ExpectClosed()
	g.AwaitLog("a newer connection")
	roundTrip(g, second, "zoë’s iphone", "camera.snap")

	_, err := g.Invoke(api.InvokeParams{Node: "5B1C0A", Command: "location.get"})()
	Fails(t, err, "not granted", "nodegate nodes grant 5B1C0A52-IOS location.get")
	request := g.Approve()
	Equal(t, "the request", []any{request.Kind, request.Commands, request.Dangerous}, []any{api.KindCommands, []string{"location.get"}, []string{"location.get"}})
	roundTrip(g, second, "5B1C0A", "location.get")
}

func TestAndroid(t *testing.T) {
	g := Start(t)
	phone := device{"nodeId": "android", "platform": "Android", "commands": []string{"canvas.present"}}
	token := pairAsApp(g, g.Dial().TLS(), phone)
	n := g.Dial().TLS().Enter("android", token)
	Equal(t, "what unblocks its chat", n.Expect("event").Text("event"), "health")

	// It says hello again after the SMS permission prompt, even during an invoke.
	wait := g.Invoke(api.InvokeParams{Node: "android", Command: "canvas.present"})
	invoke := n.Expect("invoke")
	phone["commands"] = []string{"canvas.present", "sms.send"}
	n.Send(phone.hello(token))
	n.ExpectWelcome()
	n.Send(Object{"type": "invoke-res", "id": invoke["id"], "ok": true, "payloadJSON": nil})
	result, err := wait()
	Check(t, err)
	Equal(t, "no payload", string(result.Payload), "null")
	Equal(t, "the new commands", g.Pending(1)[0].Commands, []string{"sms.send"})
}

func TestAndroidWithAStaleTokenIsAdopted(t *testing.T) {
	g := Start(t)
	phone, token := device{"nodeId": "android", "commands": []string{"camera.snap"}}, "0123456789abcdef0123456789abcdef"
	for _, n := range []*Node{g.Dial().TLS(), g.Dial(), g.Dial().TLS()} { // It falls back, and never pairs again.
		n.Send(phone.hello(token))
		n.ExpectError("UNAUTHORIZED")
		Check(t, n.Close())
	}
	asked := g.Pending(1)[0]
	g.Restart()
	adopted := g.Approve()
	Equal(t, "the request", []any{adopted.ID, adopted.Kind, adopted.Contested}, []any{asked.ID, api.KindAdopt, false})
	roundTrip(g, g.Dial().Enter("android", " "+token+"\n"), "android", "camera.snap")
}

func TestMacOS(t *testing.T) {
	g := Start(t)
	mac := device{"nodeId": "mac-1", "platform": "macos", "permissions": Object{"camera": true}, "commands": []string{"system.run", pairing.GuardCommand}}
	Check(t, g.Dial().Close()) // The probe.
	first := g.Dial()
	first.Send(mac.hello(nil))
	first.ExpectError("NOT_PAIRED")
	Check(t, first.Close())
	n := g.Dial().Enter("mac-1", pairAsApp(g, g.Dial(), mac))
	n.Send(`{"type":"ping","id":"A-1"}`)
	Equal(t, "the pong's id", n.Expect("pong").Text("id"), "A-1")

	Equal(t, "granted", Do(g, api.Describe, api.NodeParams{Node: "mac-1"}).Granted, []string{"system.run"})
	g.Pending(0)
	g.Stop()
	Lacks(t, g.Log(), "refused", "warn")
}

func TestNodeHost(t *testing.T) {
	g := Start(t)
	host := device{"nodeId": "host", "platform": "linux", "commands": []string{"system.which"}}
	n := g.Dial()
	n.Send(host.hello("a-token-from-the-old-gateway-0123456789"))
	n.ExpectError("UNAUTHORIZED")
	n.Send(host.pairRequest())
	Eventually(t, "the pair-request has taken the adoption's place", func() bool { return g.Pending(1)[0].Kind == api.KindPair })
	g.Approve()
	n.Expect("pair-ok")
	n.ExpectWelcome() // It sends no second hello.
	roundTrip(g, n, "host", "system.which")
}

func TestClawgo(t *testing.T) {
	g := Start(t)
	pi := device{"nodeId": "pi-0a1b", "caps": nil, "commands": nil, "modelIdentifier": "", "permissions": Object{}}
	n := g.Dial()
	n.Send(pi.pairRequest())
	g.Approve()
	n.Send(pi.hello(n.Expect("pair-ok").Text("token")))
	n.ExpectWelcome()
	n.ExpectWelcome()
	Equal(t, "its quick action", n.Refused("FORBIDDEN", "send", Object{"to": "1"}), "Method not allowed")
	g.AwaitConnected("pi-0a1b", true)
}
