package gateway_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

func TestInvokeNeedsDeclarationGrantAndNoDeny(t *testing.T) {
	g := Start(t, func(c *config.Config) { c.Bridge.Commands.Deny = []string{"camera.*"} })
	n := g.Connect("pi; rm x", "camera.snap", "light", "door", pairing.GuardCommand)
	Do(g, api.Ungrant, api.GrantParams{Node: "pi; rm x", Commands: []string{"do*"}})
	Do(g, api.Grant, api.GrantParams{Node: "pi; rm x", Commands: []string{"absent"}})
	for command, want := range map[string]string{
		"camera.snap":        `"camera.*": remove that from bridge.commands.deny`,
		"absent":             "does not declare",
		"door":               "nodegate nodes grant 'pi; rm x' door",
		pairing.GuardCommand: "not granted",
		" ":                  "command required",
	} {
		_, err := g.Invoke(api.InvokeParams{Node: "pi; rm x", Command: command})()
		Fails(t, err, want)
	}
	Equal(t, "frames sent", len(n.Drain()), 0)

	Equal(t, "after a pattern", Do(g, api.Grant, api.GrantParams{Node: "pi;", Commands: []string{"*"}}).Invokable, []string{"door", "light"})
	Do(g, api.Grant, api.GrantParams{Node: "pi;", Commands: []string{pairing.GuardCommand}})
	roundTrip(g, n, "pi;", pairing.GuardCommand)
}

func TestInvokeParamsAreCompactAndLoseRawCommand(t *testing.T) {
	g := Start(t)
	n := g.Connect("mac", "system.run", "camera.snap")
	for _, c := range []struct{ command, params, sent string }{
		{"system.run", `{"rawCommand":"ls","command":["rm"],"raw\u0043ommand":"ls"}`, `{"command":["rm"]}`},
		{"camera.snap", "{ \"facing\": \"back\",\n \"note\": \"é\" }", `{"facing":"back","note":"é"}`},
	} {
		wait := g.Invoke(api.InvokeParams{Node: "mac", Command: c.command, Params: []byte(c.params)})
		invoke := n.Expect("invoke")
		Equal(t, "paramsJSON", invoke.Text("paramsJSON"), c.sent)
		n.Answer(invoke, "not JSON")
		result, err := wait()
		Check(t, err)
		Equal(t, "the payload", string(result.Payload), `{"payloadJSON":"not JSON"}`)
	}
	_, err := g.Invoke(api.InvokeParams{Node: "mac", Command: "camera.snap", Params: []byte(`{"note":"` + strings.Repeat("x", 8<<20) + `"}`)})()
	Fails(t, err, "at most 8 MiB")
}

func TestInvokeFailures(t *testing.T) {
	g := Start(t)
	n, other := g.Connect("pi", "light"), g.Connect("other")
	light := api.InvokeParams{Node: "pi", Command: "light"}

	wait := g.Invoke(light)
	id := n.Expect("invoke")["id"]
	other.Answer(Object{"id": id}, `"forged"`)
	other.Drain()
	n.Send(Object{"type": "invoke-res", "id": id, "ok": false, "error": Object{"code": "BULB", "message": "private detail"}})
	_, err := wait()
	Fails(t, err, "the node refused", "private detail")
	failure, _ := errors.AsType[*api.Error](err)
	Equal(t, "nodeError", Object(failure.Details).Text("nodeError.code"), "BULB")

	_, err = g.Invoke(api.InvokeParams{Node: "pi", Command: "light", TimeoutMs: 20})()
	Fails(t, err, "timeout", "may have run")
	n.Answer(n.Expect("invoke"), `"late"`)
	roundTrip(g, n, "pi", "light")

	wait = g.Invoke(light)
	n.Expect("invoke")
	Check(t, n.Close())
	_, err = wait()
	Fails(t, err, "the node closed the connection")
	g.AwaitConnected("pi", false)
	_, err = g.Invoke(light)()
	Fails(t, err, "offline", "last seen")

	trail := JSON(Do(g, api.ListEvents, api.EventsParams{Node: "pi"}))
	Contains(t, trail, `"node-error"`, `"timeout"`, `"ok"`, `"disconnected"`, `"offline"`)
	Lacks(t, trail, "private detail", "other")
}

func TestLargeResultArrivesWholeWhileOthersAreServed(t *testing.T) {
	g := Start(t)
	phone, other := g.Connect("phone", "camera.clip"), g.Connect("other")
	wait := g.Invoke(api.InvokeParams{Node: "phone", Command: "camera.clip"})
	// Longer than a node may send unasked, and escaped as Swift does it.
	half := strings.Repeat(strings.Repeat("QUJD", 250)+`\\\/`, 17<<10)
	_, err := fmt.Fprintf(phone, `{"type":"invoke-res","id":%q,"ok":true,"payloadJSON":"{\"base64\":\"%s`, phone.Expect("invoke")["id"], half)
	Check(t, err)
	other.Call("voicewake.get", nil)
	_, err = io.WriteString(phone, half+`\"}"}`+"\n"+`{"type":"ping","id":"after"}`+"\n")
	Check(t, err)

	result, err := wait()
	Check(t, err)
	if string(result.Payload) != `{"base64":"`+strings.ReplaceAll(half+half, `\\\/`, `\/`)+`"}` {
		t.Errorf("the payload of %d bytes differs from what was sent", len(result.Payload))
	}
	Equal(t, "the frame behind it", phone.Expect("pong").Text("id"), "after")
}
