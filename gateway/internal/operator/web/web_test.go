package web_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/golang-jwt/jwt/v5"
	"go.uber.org/goleak"

	"github.com/nodegate/nodegate/gateway/cli"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

// asCLI is the variable that makes the test binary the nodegate command.
const asCLI = "WEB_TEST_AS_CLI"

func TestMain(m *testing.M) {
	if os.Getenv(asCLI) != "" {
		os.Exit(cli.Main())
	}
	goleak.VerifyTestMain(m)
}

const secret = "the-secret-of-an-outside-issuer"

// pausingModel says "Wait " and goes on only when resume allows, or repeats
// the question.
func pausingModel(resume chan struct{}) func(*ModelRequest) {
	return func(r *ModelRequest) {
		if r.Question() != "pause" {
			r.Say("You said: ", r.Question())
			return
		}
		r.Text("Wait ")
		select {
		case <-resume:
			r.Say("for it.")
		case <-r.Context().Done():
		}
	}
}

func start(t *testing.T, adjust ...func(*config.Config)) (*Gateway, *Model, chan struct{}) {
	resume := make(chan struct{}, 1)
	model := StartModel(t, pausingModel(resume))
	return Start(t, append(adjust, model.Use, func(c *config.Config) { c.Control.JWTSecret = secret })...), model, resume
}

func sign(t *testing.T, method jwt.SigningMethod, key any, changes jwt.MapClaims) string {
	claims := jwt.MapClaims{"sub": "me", "aud": "nodegate", "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(), "deviceId": "web", "scope": []string{"read", "write"}}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	token, err := jwt.NewWithClaims(method, claims).SignedString(key)
	Check(t, err)
	return token
}

func signed(t *testing.T, changes jwt.MapClaims) string {
	return sign(t, jwt.SigningMethodHS256, []byte(secret), changes)
}

var insecure = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

type client struct {
	*websocket.Conn
	t testing.TB
}

func upgrade(g *Gateway, token string, options websocket.DialOptions) (*client, int) {
	options.HTTPClient = insecure
	conn, response, err := websocket.Dial(context.Background(), g.Status.Control+"/bridge?deviceId=web&token="+token, &options) //nolint:bodyclose // Dial does.
	if response == nil {
		g.T.Error(err)
		return nil, 0
	}
	if err == nil {
		conn.SetReadLimit(-1)
		g.T.Cleanup(func() { _ = conn.CloseNow() })
	}
	return &client{conn, g.T}, response.StatusCode
}

func dial(g *Gateway, token string) *client {
	g.T.Helper()
	c, status := upgrade(g, token, websocket.DialOptions{})
	Equal(g.T, "the upgrade's status", status, http.StatusSwitchingProtocols)
	return c
}

func (c *client) send(frame any) {
	c.t.Helper()
	Check(c.t, c.Write(context.Background(), websocket.MessageText, fmt.Append(nil, frame)))
}

func (c *client) read() (frame Object, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	return frame, wsjson.Read(ctx, c.Conn, &frame)
}

func (c *client) next() Object {
	c.t.Helper()
	frame, err := c.read()
	Check(c.t, err)
	return frame
}

func (c *client) expectEnd(code string) string {
	c.t.Helper()
	last := c.next()
	Equal(c.t, "the last frame's code", last.Text("code"), code)
	_, err := c.read()
	Equal(c.t, "the close status", websocket.CloseStatus(err), websocket.StatusPolicyViolation)
	return last.Text("message")
}

func (c *client) request(method string, params Object) Object {
	c.t.Helper()
	c.send(Object{"type": "req", "id": "r", "method": method, "params": params})
	return c.next()
}

func query(id, session, text string) Object {
	return Object{"type": "query", "id": id, "sessionId": session, "messages": []any{Object{"role": "user", "content": text}}}
}

// reply returns a query's text from an index on, and its last frame.
func (c *client) reply(index int) (text string, last Object) {
	c.t.Helper()
	for last = c.next(); last["type"] == "message"; last, index = c.next(), index+1 {
		Equal(c.t, "the index", last["index"], any(float64(index)))
		text += last.Text("delta")
	}
	return text, last
}

func post(g *Gateway, path, token, body string, header ...string) (int, string) {
	request, err := http.NewRequest(http.MethodPost, g.Status.Control+path, strings.NewReader(body))
	Check(g.T, err)
	request.Header.Set("Authorization", "Bearer "+token)
	if header != nil {
		request.Header.Set(header[0], header[1])
	}
	response, err := insecure.Do(request)
	Check(g.T, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Check(g.T, err)
	return response.StatusCode, response.Header.Get("Access-Control-Allow-Origin") + string(text)
}

func TestDeviceIsTrustedOnceAndStreams(t *testing.T) {
	g, model, _ := start(t, func(c *config.Config) { c.Control.TLS.Enabled = new(true) })
	token := signed(t, nil)
	Contains(t, dial(g, token).expectEnd("DEVICE_NOT_TRUSTED"), "nodegate clients trust web")
	dial(g, token).expectEnd("DEVICE_NOT_TRUSTED")
	request := g.Approve()
	Equal(t, "the request", []any{request.Kind, request.DeviceID}, []any{api.KindDevice, "web"})
	g.Restart()

	c, _ := upgrade(g, "", websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + token}}})
	withHistory := func(history string) Object {
		return Object{"type": "query", "id": "q", "sessionId": "s", "options": Object{"temperature": 0.3, "stream": history == "seed"}, "messages": []any{
			Object{"role": "user", "content": history}, Object{"role": "assistant", "content": history}, Object{"role": "user", "content": "hé"}}}
	}
	for _, history := range []string{"seed", "forged"} {
		c.send(withHistory(history))
		text, last := c.reply(0)
		Equal(t, "the reply", []any{text, last}, []any{"You said: hé", Object{"type": "done", "id": "q", "totalTokens": 30.0}})
	}
	Contains(t, model.Requests()[1].Body.String(), `"seed"`, `"temperature":0.3`)
	Lacks(t, model.Requests()[1].Body.String()+g.Log(), "forged", token, secret)
}

func TestBadTokensAreRefusedAtTheUpgrade(t *testing.T) {
	g, _, _ := start(t)
	Do(g, api.TrustDevice, api.DeviceParams{DeviceID: "web"})
	for name, token := range map[string]string{
		"none":             "",
		"a wrong key":      sign(t, jwt.SigningMethodHS256, []byte("another key"), nil),
		"alg none":         sign(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, nil),
		"HS512":            sign(t, jwt.SigningMethodHS512, []byte(secret), nil),
		"expired":          signed(t, jwt.MapClaims{"exp": time.Now().Unix() - 1}),
		"no expiry":        signed(t, jwt.MapClaims{"exp": nil}),
		"another audience": signed(t, jwt.MapClaims{"aud": "other"}),
		"another device":   g.Token("other", pairing.ScopeRead),
		"no device":        signed(t, jwt.MapClaims{"deviceId": nil}),
		"from the future":  signed(t, jwt.MapClaims{"iat": time.Now().Unix() + 3000}),
	} {
		_, status := upgrade(g, token, websocket.DialOptions{})
		Equal(t, name, status, http.StatusUnauthorized)
	}
	g.Pending(0)
}

func TestForeignOriginsAndHostsAreRefused(t *testing.T) {
	g, _, _ := start(t, func(c *config.Config) {
		c.Control.AllowedOrigins, c.Control.AllowedHosts = []string{"https://app.example"}, []string{"gate.example"}
	})
	token := g.Token("web", pairing.ScopeRead)
	for _, c := range []struct {
		origin, host string
		want         int
	}{
		{g.Status.Control, "", 101}, {"https://app.example", "", 101}, {"", "localhost:9", 101}, {"https://gate.example", "gate.example", 101},
		{"https://evil.example", "", 403}, {"null", "", 403}, {"http://127.0.0.1:18793", "", 403},
		{"", "evil.example", 403}, {"http://evil.example", "evil.example", 403}, {"", "192.0.2.9", 403},
	} {
		_, status := upgrade(g, token, websocket.DialOptions{Host: c.host, HTTPHeader: http.Header{"Origin": {c.origin}}})
		Equal(t, fmt.Sprintf("the status of %+v", c), status, c.want)
	}
	_, body := post(g, "/api/status", token, "", "Origin", "https://app.example")
	Contains(t, body, `https://app.example{"name"`)
}

func TestScopes(t *testing.T) {
	g, _, _ := start(t, func(c *config.Config) { c.Agent.MayCall = config.Rules{"*:*"} })
	lamp := g.Connect("lamp", "on", "off")
	reader := dial(g, g.Token("web", pairing.ScopeRead))
	Equal(t, "a list", reader.request("nodes.status", nil).Text("payload.nodes.0.nodeId"), "lamp")
	reader.send(query("q", "main", "hi"))
	Contains(t, reader.next().String(), "FORBIDDEN", "scope write")
	for method, scope := range map[string]string{"nodes.invoke": "execute", "token.refresh": "refresh", "nodes.approve": "admin", "devices.trust": "admin"} {
		Contains(t, reader.request(method, nil).String(), "FORBIDDEN", "scope "+scope)
	}

	admin := dial(g, signed(t, jwt.MapClaims{"scope": []string{"admin", "local"}}))
	Equal(t, "trusting", admin.request("devices.trust", Object{"deviceId": "next"}).Get("payload.trusted"), any(true))
	for _, method := range []string{"token.secret", "token.issue", "console.link"} {
		Contains(t, admin.request(method, nil).String(), "FORBIDDEN")
	}

	narrow := Do(g, api.IssueToken, api.TokenParams{DeviceID: "web", Scopes: pairing.Scopes{"execute", "refresh"}, Allow: []string{"lamp:on"}}).Token
	narrow = dial(g, narrow).request("token.refresh", nil).Text("payload.token")
	status, body := post(g, "/api/nodes.invoke", narrow, `{"node":"lamp","command":"off"}`)
	Contains(t, fmt.Sprint(status, body), "403", "outside what this caller is allowed")
	go func() { lamp.Answer(lamp.Expect("invoke"), `{"lit":true}`) }()
	_, body = post(g, "/api/nodes.invoke", narrow, `{"node":"lamp","command":"on"}`)
	Equal(t, "the result", body, `{"ok":true,"nodeId":"lamp","command":"on","payload":{"lit":true}}`+"\n")

	old := signed(t, jwt.MapClaims{"scope": []string{"refresh"}, "iat": time.Now().AddDate(0, 0, -31).Unix()})
	Contains(t, dial(g, old).request("token.refresh", nil).String(), "30 days")
}

func TestRevocationAndExpiryEndASocket(t *testing.T) {
	g, _, _ := start(t)
	before := g.Token("web", pairing.ScopeRead)
	open := dial(g, before)
	open.request("status", nil)
	Do(g, api.RevokeDevice, api.DeviceParams{DeviceID: "web"})
	open.expectEnd("DEVICE_REVOKED")
	after := g.Token("web", pairing.ScopeRead)
	_, status := upgrade(g, before, websocket.DialOptions{})
	Equal(t, "an old token of a device that is trusted again", status, http.StatusUnauthorized)

	foreign := dial(g, after)
	foreign.send(Object{"type": "auth", "token": g.Token("other", pairing.ScopeAdmin)})
	Equal(t, "another device's token", foreign.next().Text("code"), "UNAUTHORIZED")

	// A machine that is too slow for one lifetime gets a longer one.
	for lifetime := 2 * time.Second; lifetime < 4*Patience; lifetime *= 2 {
		short := Do(g, api.IssueToken, api.TokenParams{DeviceID: "web", Scopes: pairing.Scopes{"read"}, TTLMs: lifetime.Milliseconds()})
		expires := time.UnixMilli(short.ExpiresAt)
		renewed, expiring, err := dialTwiceAndRenewOne(g, short.Token, after)
		if !time.Now().Before(expires) {
			continue
		}
		Check(t, err)
		time.Sleep(time.Until(expires))
		expiring.expectEnd("TOKEN_EXPIRED")
		Equal(t, "the renewed socket", renewed.request("status", nil)["ok"], any(true))
		return
	}
	t.Fatal("no token outlasted two dials")
}

func dialTwiceAndRenewOne(g *Gateway, token, newToken string) (renewed, other *client, err error) {
	renewed, first := upgrade(g, token, websocket.DialOptions{})
	other, second := upgrade(g, token, websocket.DialOptions{})
	if first != http.StatusSwitchingProtocols || second != http.StatusSwitchingProtocols {
		return nil, nil, fmt.Errorf("the upgrades got %d and %d", first, second)
	}
	if err := wsjson.Write(context.Background(), renewed.Conn, Object{"type": "auth", "token": newToken}); err != nil {
		return nil, nil, err
	}
	_, err = renewed.read()
	return renewed, other, err
}

func TestBadFramesLeaveOtherQueriesAlone(t *testing.T) {
	g, _, resume := start(t)
	c := dial(g, g.Token("web", pairing.ScopeWrite))
	c.send(query("slow", "a", "pause"))
	c.next()
	for frame, code := range map[string]string{
		`{"type":`: "INVALID_REQUEST", `{"type":"nonsense"}`: "INVALID_REQUEST", `{"type":"query"}`: "INVALID_REQUEST",
		`{"type":"query","id":"x","messages":[]}`: "INVALID_REQUEST", `{"type":"req","id":"x","method":"nope"}`: "INVALID_REQUEST",
		query("slow", "b", "again").String(): "DUPLICATE_ID", query("big", "b", strings.Repeat("x", 9<<20)).String(): "TOO_LARGE",
	} {
		c.send(frame)
		Equal(t, fmt.Sprintf("the code for %.50s", frame), c.next().Text("code"), code)
	}
	c.send(query("quick", "b", "meanwhile"))
	text, _ := c.reply(0)
	Equal(t, "a second query", text, "You said: meanwhile")
	resume <- struct{}{}
	text, last := c.reply(1)
	Equal(t, "the first", []any{text, last["type"]}, []any{"for it.", "done"})
}

func TestCancelAbortsButLeavingDoesNot(t *testing.T) {
	g, _, resume := start(t)
	token := g.Token("web", pairing.ScopeRead, pairing.ScopeWrite)
	phone, watcher, asker := g.Connect("phone").Subscribe("main"), dial(g, token), dial(g, token)
	asker.send(query("q", "main", "pause"))
	asker.next()
	asker.send(Object{"type": "cancel", "id": "q"})
	Equal(t, "the ends", []string{asker.next().Text("code"), phone.AwaitEnd().Text("state")}, []string{"ABORTED", "aborted"})

	watcher.send(Object{"type": "subscribe", "id": "s", "sessionId": "main"})
	watcher.next()
	asker.send(query("q", "main", "pause"))
	asker.next()
	Check(t, asker.Close(websocket.StatusGoingAway, ""))
	resume <- struct{}{}
	var text string
	for event := (Object{}); event.Text("payload.state") != "final"; text += event.Text("payload.delta") {
		event = watcher.next()
	}
	Equal(t, "what the others get", []string{text, phone.AwaitEnd().Text("message.content.0.text")}, []string{"Wait for it.", "Wait for it."})
}

func TestClientThatStopsReadingSlowsNobody(t *testing.T) {
	g := Start(t, StartModel(t, func(r *ModelRequest) { r.Say(strings.Repeat("x", 400_000)) }).Use)
	token := g.Token("web", pairing.ScopeRead, pairing.ScopeWrite)
	stuck, asker := dial(g, token), dial(g, token)
	stuck.send(Object{"type": "subscribe", "id": "s"})
	stuck.next()
	for range 15 {
		asker.send(query("q", "main", "more"))
		text, _ := asker.reply(0)
		Equal(t, "the reply's length", len(text), 400_000)
	}
}

func TestConsoleLinkWorksOnce(t *testing.T) {
	g, _, _ := start(t)
	_, link, _ := strings.Cut(Do(g, api.ConsoleLink, api.LinkParams{}).URL, "#signin=")
	for i, c := range []struct{ secret, want string }{{"", "401"}, {link, `"deviceId":"console-`}, {link, "already used"}} {
		status, body := post(g, "/signin", "", JSON(Object{"secret": c.secret, "deviceId": "doorbell"}))
		Contains(t, fmt.Sprint(i, ": ", status, body), c.want)
	}
}

// Whatever a client with only read sends, its socket lives, and nothing changes.
func FuzzFrames(f *testing.F) {
	shared := Start(f)
	shared.Add("pi", "light")
	token := shared.Token("web", pairing.ScopeRead)
	for _, frame := range []string{
		query("q", "main", "hi").String(), `{"type":"subscribe","id":1,"sessionId":"main"}`, `{"type":"cancel","id":1}`, `{"type":"auth","token":"a.b.c"}`,
		`{"type":"req","id":"r","method":"nodes.revoke","params":{"node":"pi"}}`, `{"type":"req","id":"r","method":"events.list","params":{"limit":1}}`,
	} {
		f.Add(frame, frame)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		g := &Gateway{T: t, Operator: shared.Operator, Status: shared.Status}
		c := dial(g, token)
		c.send(first)
		c.send(second)
		c.send(Object{"type": "req", "id": "the last", "method": "nodes.describe", "params": Object{"node": "pi"}})
		for frame := c.next(); frame.Text("payload.granted.0") != "light"; frame = c.next() {
			if frame["type"] == "message" || frame["type"] == "done" || frame["type"] == "error" && frame.Text("code") == "" {
				t.Fatalf("got %v", frame)
			}
		}
		Equal(t, "sessions", len(Do(g, api.ListSessions, api.SessionsParams{}).Sessions), 0)
	})
}
