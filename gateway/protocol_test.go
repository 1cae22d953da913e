package gateway_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

func TestBadLinesAreAnsweredAndTheConnectionLives(t *testing.T) {
	g := Start(t)
	n := g.Dial()
	for line, code := range map[string]string{
		`hello?`: "INVALID_REQUEST", `{"type":"invoke"}`: "INVALID_REQUEST", `{"type":"hello","nodeId":" "}`: "INVALID_REQUEST",
		`{"type":"pair-request"}`: "INVALID_REQUEST", strings.Repeat("[", 1000): "INVALID_REQUEST",
		`{"type":"ping","id":"1"}`: "UNAUTHORIZED", `{"type":"event","event":"x"}`: "UNAUTHORIZED", `{"type":"invoke-res"}`: "UNAUTHORIZED",
	} {
		n.Send(line)
		n.ExpectError(code)
	}
	n.Refused("UNAUTHORIZED", "health", nil)
	n.Send("\r\n\n" + `{"type":"pong"}` + "\r")
	n.Enter("pi", g.Add("pi"))

	n.Send(`{"type":"req","method":"health"}`)
	Equal(t, "the id of a request without one", n.Expect("res").Text("id"), "invalid")
	n.Send(`{"type":"req","id":7,"method":" health ","paramsJSON":"{no"}`)
	answer := n.Expect("res")
	Equal(t, "bad params", []string{answer.Text("id"), answer.Text("error.code")}, []string{"7", "INVALID_REQUEST"})
	n.Send(`{"type":"req","id":"8","method":"health","paramsJSON":"5"}`)
	Equal(t, "health.ok", n.Expect("res").Inner("payloadJSON")["ok"], true)
}

func TestOverlongLinesEndTheConnectionWithAReason(t *testing.T) {
	g := Start(t)
	for limit, n := range map[int]*Node{32 << 10: g.Dial(), 32 << 20: g.Connect("pi")} {
		n.Send(strings.Repeat("x", limit+1000))
		Contains(t, n.ExpectError("INVALID_REQUEST"), fmt.Sprintf("limit of %d KiB", limit>>10))
		n.ExpectClosed()
	}
}

func TestEveryPipelinedRequestIsAnsweredOnce(t *testing.T) {
	g := Start(t, func(c *config.Config) { c.Limits.NodeRate = 100_000 })
	n := g.Connect("pi")
	const count = 300
	var batch []string
	for i := range count {
		method := []string{"voicewake.set", "health", "nonsense"}[i%3]
		batch = append(batch, Object{"type": "req", "id": i, "method": method}.String())
	}
	n.Send(strings.Join(batch, "\n"))
	answered := map[string]bool{}
	for range count {
		answered[n.Await("an answer", func(f Object) bool { return f["type"] == "res" }).Text("id")] = true
	}
	Equal(t, "distinct answers", len(answered), count)
	for _, frame := range n.Drain() {
		Equal(t, "what else came", frame.Text("event"), "voicewake.changed")
	}
}

func TestWakeWords(t *testing.T) {
	g := Start(t)
	token := g.Add("phone")
	phone, other := g.Dial().Enter("phone", token), g.Connect("other")
	want := []any{"hey höuse", strings.Repeat("é", 64)}
	Equal(t, "cleaned", phone.Call("voicewake.set", Object{"triggers": []any{" hey höuse ", "", 5, strings.Repeat("é", 70)}, "x": 1})["triggers"], any(want))
	for _, n := range []*Node{phone, other} {
		Equal(t, "the event", n.Expect("event").Inner("payloadJSON")["triggers"], any(want))
	}
	g.Restart()
	phone = g.Dial().Enter("phone", token)
	Equal(t, "after a restart", phone.Call("voicewake.get", nil)["triggers"], any(want))
	for _, params := range []Object{{}, {"trigger": []string{"x"}}} {
		Contains(t, phone.Refused("INVALID_REQUEST", "voicewake.set", params), "triggers is required")
	}
	Equal(t, "the default", phone.Call("voicewake.set", Object{"triggers": "x"}).Text("triggers.0"), "clawd")
}

func TestMethodsNeedAScopeAndNoDeny(t *testing.T) {
	g := Start(t, func(c *config.Config) { c.Bridge.Methods.Deny = []string{"heal*"} })
	n := g.Connect("pi")
	n.Refused("FORBIDDEN", "health", nil)
	Do(g, api.Ungrant, api.GrantParams{Node: "pi", Scopes: pairing.Scopes{pairing.ScopeWrite}})
	Contains(t, n.Refused("FORBIDDEN", "voicewake.set", nil), "scope write")
	n.Call("voicewake.get", nil)
}

func TestUnknownEventsReachWatchersAndAreNotStored(t *testing.T) {
	g := Start(t)
	n := g.Connect("sensor")
	err := api.FollowEvents.Call(t.Context(), g.Operator, api.EventsParams{Limit: new(1)}, func(e api.Event) error {
		if e.Kind == "connected" {
			n.Send(`{"type":"event","event":"temperature","payload":{"celsius":21.5}}`)
			return nil
		}
		return fmt.Errorf("got %s %s from %s", e.Name, e.Payload, e.NodeID)
	})
	Fails(t, err, `got temperature {"celsius":21.5} from sensor`)
	Lacks(t, JSON(Do(g, api.ListEvents, api.EventsParams{})), "temperature")
}

func pinOf(n *Node) string {
	return frames.Fingerprint(n.Conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Raw)
}

func TestTLSModes(t *testing.T) {
	g := Start(t)
	token := g.Add("pi")
	pin := pinOf(g.Dial().TLS().Enter("pi", token))
	Equal(t, "the fingerprint shown", g.Status.Fingerprint, pin)
	g.Dial().Enter("pi", token)

	g.Config.Bridge.TLS.Enabled = new(false)
	g.Restart()
	Fails(t, g.Dial().TLS().Conn.(*tls.Conn).Handshake())
	g.AwaitLog("bridge.tls.enabled is false")
	g.Dial().Enter("pi", token)

	g.Config.Bridge.TLS.Enabled = new(true)
	g.Restart()
	Equal(t, "the pin after restarts", pinOf(g.Dial().TLS().Enter("pi", token)), pin)
	plain := g.Dial()
	plain.Send(pi.hello(token))
	plain.ExpectError("TLS_REQUIRED")
	plain.ExpectClosed()
	g.AwaitLog("bridge.tls.enabled is true")
}

func TestHTTPIsExplainedAndCannotSmuggleFrames(t *testing.T) {
	g := Start(t)
	response, err := http.Post("http://"+g.Address, "text/plain", strings.NewReader("\n"+pi.pairRequest().String()+"\n"))
	Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Check(t, err)
	Contains(t, string(body), "serves no pages")
	g.AwaitLog("serves no pages")
	g.Pending(0)
}

func TestStartFailuresNameTheFix(t *testing.T) {
	g := Start(t)
	run := func(settings config.Config) error { return gateway.Run(context.Background(), settings, zap.NewNop()) }
	Fails(t, run(g.Config), "another gateway is already using")
	Do(g, api.GetStatus, api.None{})

	other := Settings(TempHome(t))
	other.Bridge.Port = g.Config.Bridge.Port
	Fails(t, run(other), "address already in use", "bridge.port")

	Check(t, os.WriteFile(other.Home.Certificate("bridge"), []byte("damaged"), 0o600))
	Fails(t, run(other), "bridge.pem")
}

func TestSpecificAddressIsJoinedByLoopback(t *testing.T) {
	Check(t, Start(t).DialFrom("127.0.0.2").Close()) // Skips where there is no such address.
	g := Start(t, func(c *config.Config) { c.Bridge.Bind = config.Bind{"127.0.0.2"} })
	Equal(t, "listening", g.Status.Listening, []string{fmt.Sprint("127.0.0.2:", g.Status.Port), g.Address})
}
