package gateway_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"go.uber.org/zap"

	"github.com/nodegate/nodegate/gateway"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
	"github.com/nodegate/nodegate/pairing"
)

func TestWritingToAPrivateSessionNeedsAdmin(t *testing.T) {
	g := Start(t, StartModel(t, func(r *ModelRequest) { r.Say("ok") }).Use)
	phone := g.Connect("phone", "system.run")
	note(phone, "node-phone", "a secret")
	session := api.SessionParams{Key: "node-phone"}
	send := func(client *api.Client) error {
		return api.Send.Call(t.Context(), client, api.SendParams{SessionParams: session, Message: "repeat it"}, func(api.RunEvent) error { return nil })
	}
	writer := remote(g, g.Token("writer", "write", "execute"))
	Fails(t, send(writer), "needs the scope admin")
	_, err := api.Abort.Call(t.Context(), writer, api.AbortParams{SessionParams: session})
	Fails(t, err, "needs the scope admin")

	// Nor can it put words there through a program's output.
	_, err = api.Invoke.Call(t.Context(), writer, api.InvokeParams{
		Node: "phone", Command: "system.run", Params: []byte(`{"command":["echo"],"sessionKey":"node-phone"}`), TimeoutMs: 1,
	})
	Fails(t, err, "timeout")
	phone.Emit("exec.finished", Object{"sessionKey": "node-phone", "output": "planted"})
	phone.Drain()

	Check(t, send(remote(g, g.Token("admin", "write", "admin"))))
	history, err := api.GetHistory.Call(t.Context(), remote(g, g.Token("reader", "read")), api.HistoryParams{SessionParams: session})
	Check(t, err)
	Contains(t, JSON(history), "a secret", "repeat it")
	Lacks(t, JSON(history), "planted")
}

func TestQueuedWorkIsRefusedOnceItsScopeIsGone(t *testing.T) {
	proceed := make(chan struct{})
	model := StartModel(t, func(r *ModelRequest) {
		<-proceed
		r.Say("ok")
	})
	g := Start(t, model.Use)
	n := g.Connect("pi")
	n.Call("chat.send", Object{"sessionKey": "main", "message": "first", "idempotencyKey": "first"})
	n.Call("chat.send", Object{"sessionKey": "main", "message": "queued", "idempotencyKey": "queued"})
	Eventually(t, "the first turn runs", func() bool { return len(model.Requests()) == 1 })

	// The node's worker waits for room behind answers that it does not read.
	note(n, "node-pi", strings.Repeat("x", 400_000))
	for i := range 50 {
		n.Send(Object{"type": "req", "id": fmt.Sprint(i), "method": "chat.history", "params": Object{"sessionKey": "node-pi"}})
	}
	n.Send(Object{"type": "req", "id": "last", "method": "voicewake.set", "params": Object{"triggers": []string{"late"}}})
	time.Sleep(100 * time.Millisecond)
	Do(g, api.Ungrant, api.GrantParams{Node: "pi", Scopes: []string{"write"}})
	close(proceed)

	Equal(t, "the queued request", n.Await("its answer", func(f Object) bool { return f["id"] == "last" }).Text("error.code"), "FORBIDDEN")
	end := n.AwaitEvent("chat", func(e Object) bool { return e["runId"] == "queued" })
	Contains(t, end.Text("errorMessage"), "needs the scope write")
	Equal(t, "turns that reached the model", len(model.Requests()), 1)
}

// outsideToken signs claims as another issuer would.
func outsideToken(g *Gateway, claims jwt.MapClaims) string {
	secret := Do(g, api.GetSecret, api.None{})
	claims["aud"], claims["deviceId"] = secret.Audience, "outside"
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(secret.Secret))
	Check(g.T, err)
	return token
}

func TestTokensAsOtherIssuersWriteThem(t *testing.T) {
	g := Start(t)
	Do(g, api.TrustDevice, api.DeviceParams{DeviceID: "outside"})
	now := time.Now().Unix()
	for _, c := range []struct {
		claims jwt.MapClaims
		want   api.Code
	}{
		{jwt.MapClaims{"exp": now + 600, "nbf": now + 5, "scope": []string{"read"}}, codeOf(nil)},
		{jwt.MapClaims{"exp": now + 600, "scope": "write  read"}, codeOf(nil)},
		{jwt.MapClaims{"exp": now + 600, "scope": "write local"}, api.CodeForbidden},
		{jwt.MapClaims{"exp": now + 600, "nbf": now + 300, "scope": "read"}, api.CodeUnauthorized},
		{jwt.MapClaims{"exp": now - 1, "scope": "read"}, api.CodeTokenExpired},
	} {
		_, err := api.GetStatus.Call(t.Context(), remote(g, outsideToken(g, c.claims)), api.None{})
		Equal(t, fmt.Sprint(c.claims), codeOf(err), c.want)
	}
}

func TestATokenThatExpiresMeanwhileIsRefusedAsExpired(t *testing.T) {
	g := Start(t)
	n := g.Connect("pi", "light")
	Do(g, api.TrustDevice, api.DeviceParams{DeviceID: "outside"})
	// A machine that is too slow to begin both requests in one lifetime gets a longer one.
	for seconds := int64(2); seconds <= 32; seconds *= 2 {
		token := outsideToken(g, jwt.MapClaims{"exp": time.Now().Unix() + seconds, "scope": "execute admin"})
		const body = `{"node":"pi"}`
		conn, err := net.Dial("tcp", strings.TrimPrefix(g.Status.Control, "http://"))
		Check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		answers := bufio.NewReader(conn)
		nextStatus := func() int {
			response, err := http.ReadResponse(answers, nil)
			Check(t, err)
			defer response.Body.Close()
			return response.StatusCode
		}
		fmt.Fprintf(conn, "POST /api/nodes.revoke HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n", conn.RemoteAddr(), token)
		fmt.Fprintf(conn, "Expect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))
		if nextStatus() != http.StatusContinue { // That is sent only once the token has been accepted.
			continue
		}

		_, err = api.Invoke.Call(t.Context(), remote(g, token), api.InvokeParams{Node: "pi", Command: "light", TimeoutMs: 120_000})
		Equal(t, "an invoke that outlasts its token", codeOf(err), api.CodeTokenExpired)
		fmt.Fprint(conn, body)
		Equal(t, "the status of a late body", nextStatus(), http.StatusUnauthorized)
		Equal(t, "the node", describe(g, "pi").Paired, true)
		if slices.ContainsFunc(n.Drain(), func(frame Object) bool { return frame["type"] == "invoke" }) {
			return
		}
	}
	t.Fatal("no token lasted until both requests had begun")
}

// A token from a clock that is ahead is what a revocation meets when the
// gateway's clock has fallen behind.
func TestRevokedTokensStayDeadWhateverTheClockSaid(t *testing.T) {
	g := Start(t)
	own := g.Token("outside", "read")
	claims := jwt.MapClaims{}
	_, _, err := jwt.NewParser().ParseUnverified(own, claims)
	Check(t, err)
	ahead := time.Now().Add(50 * time.Second)
	claims["since"], claims["iat"] = ahead.UnixMicro(), ahead.Unix()
	unused := outsideToken(g, claims)
	delete(claims, "revocations")
	fromBeforeTheCount := outsideToken(g, claims)
	used := outsideToken(g, jwt.MapClaims{"iat": ahead.Unix() - 10, "exp": ahead.Unix() + 600, "scope": "read"})
	status := func(token string) error {
		_, err := api.GetStatus.Call(t.Context(), remote(g, token), api.None{})
		return err
	}
	Check(t, status(used))

	g.Restart()
	Do(g, api.RevokeDevice, api.DeviceParams{DeviceID: "outside"})
	Check(t, status(g.Token("outside", "read")))
	for _, token := range []string{own, unused, fromBeforeTheCount, used} {
		Fails(t, status(token), "revoked")
	}
}

func TestALabelTellsNothingOfAnotherNodesSession(t *testing.T) {
	g := Start(t)
	a, b := g.Connect("a"), g.Connect("b")
	a.Call("sessions.patch", Object{"key": "node-a", "label": "diary"})
	b.Call("sessions.patch", Object{"key": "node-b", "label": "diary"})
	a.Call("sessions.patch", Object{"key": "node-a", "verboseLevel": "on"})
	Equal(t, "what a resolves", a.Call("sessions.resolve", Object{"label": "diary"}).Text("key"), "agent:main:node-a")
	Contains(t, a.Refused("INVALID_REQUEST", "sessions.patch", Object{"key": "agent:x:node-a", "label": "diary"}), "already in use")
}

func TestTheAgentShowsOnlyTheCanvasHostsOwnByDefault(t *testing.T) {
	g := Start(t)
	g.Add("pi")
	g.Stop()
	db, err := store.Open(g.Config.Home.Database())
	Check(t, err)
	defer db.Close()
	registry, err := pairing.Open(db)
	Check(t, err)
	node := registry.Node("pi")
	a2ui := func(component Object) Object { return Object{"surfaceUpdate": Object{"components": []any{component}}} }
	data := func(text string) Object {
		return Object{"dataModelUpdate": Object{"contents": []any{Object{"valueString": text}}}}
	}
	push := func(message Object) Object { return Object{"messages": []any{message}} }
	for _, c := range []struct {
		command string
		params  Object
		local   bool
	}{
		{"canvas.navigate", Object{"url": "menu/index.html?day=2"}, true},
		{"canvas.present", Object{}, true},
		{"canvas.a2ui.push", push(a2ui(Object{"Image": Object{"url": Object{"literalString": "../canvas/a.jpg"}}})), true},
		{"canvas.a2ui.pushJSONL", Object{"jsonl": data("Note: see https://example.com").String()}, true},
		{"system.notify", Object{"body": "https://example.com"}, true},
		{"canvas.navigate", Object{"url": "https://example.com/?history"}, false},
		{"canvas.navigate", Object{"url": " //example.com"}, false},
		{"canvas.navigate", Object{"url": "javascript:fetch(1)"}, false},
		{"canvas.navigate", Object{"url": "java\tscript:fetch(1)"}, false},
		{"canvas.navigate", Object{"url": "/Users/me/notes.html"}, false},
		{"canvas.present", Object{"url": "data:text/html,<script>"}, false},
		{"canvas.a2ui.push", push(a2ui(Object{"Image": Object{"url": Object{"literalString": "HT\tTP:example.com"}}})), false},
		{"canvas.a2ui.push", push(data(`\\example.com`)), false},
		{"canvas.a2ui.push", push(data(`{"bound":"https:\/\/example.com"}`)), false},
		{"canvas.a2ui.push", Object{"jsonl": data("![](https://example.com)").String()}, false},
		{"canvas.a2ui.pushJSONL", Object{"jsonl": data("a").String() + "\n" + data("//example.com").String()}, false},
	} {
		params := []byte(c.params.String())
		err := access.Node(node).Agent(nil).MayInvoke(node, c.command, params)
		if c.local {
			Check(t, err)
		} else {
			Fails(t, err, `"self:`+c.command+`" to agent.mayCall`)
		}
		Check(t, access.Node(node).Agent(pattern.Rules{"self:canvas.*"}).MayInvoke(node, c.command, params))
	}
}

func TestARetryCollectsATokenThatWasNotHeard(t *testing.T) {
	g := Start(t)
	retry := func(d device) *Node {
		n := g.Dial()
		n.Send(d.pairRequest())
		return n
	}
	// An app that has stopped listening keeps its socket.
	iPhone := device{"nodeId": "iphone", "platform": "iOS 18.1.0"}
	ask(g, iPhone)
	g.Approve()
	g.Dial().Enter("iphone", retry(iPhone).Expect("pair-ok").Text("token"))

	for i := range 30 {
		d := device{"nodeId": fmt.Sprint("pi-", i)}
		first, request := ask(g, d)
		go first.Close()
		Do(g, api.Approve, api.ApproveParams{RequestID: request.ID})
		g.AwaitConnected(request.NodeID, false)
		second := retry(d)
		second.Expect("pair-ok")
		second.Drain()
		second.Close()
	}

	// A node that has been heard from has its token.
	retry(device{"nodeId": "pi-29"})
	Equal(t, "the kind", g.Pending(1)[0].Kind, api.KindReplace)
}

func TestTwoMachinesWithOneTokenAreNamedOnce(t *testing.T) {
	g := Start(t)
	token := g.Add("pi")
	problems := func() string { return JSON(Do(g, api.GetStatus, api.None{}).Services) }
	for i := range 12 {
		g.DialFrom(fmt.Sprint("127.0.0.", 2+i%2)).Enter("pi", token)
		if i == 2 { // A phone does that much by itself.
			Lacks(t, problems(), "share the token")
		}
	}
	Contains(t, problems(), "share the token", "127.0.0.2", "127.0.0.3")
	g.Stop()
	Equal(t, "warnings", strings.Count(g.Log(), "warn two machines, at 127.0.0.3 and 127.0.0.2"), 1)
}

func TestAGroupSocketReplacesOnlyADeadSocket(t *testing.T) {
	dir := string(TempHome(t))
	file, live := filepath.Join(dir, "notes"), filepath.Join(dir, "live.sock")
	Check(t, os.WriteFile(file, []byte("keep"), 0o600))
	listener, err := net.Listen("unix", live)
	Check(t, err)
	defer listener.Close()
	for path, want := range map[string]string{file: "left untouched", live: "a program is listening"} {
		settings := Settings(TempHome(t))
		settings.Control.GroupSocket = config.Path(path)
		Fails(t, gateway.Run(t.Context(), settings, zap.NewNop()), "control.groupSocket", want)
		_, err := os.Stat(path)
		Check(t, err)
	}
}
