package gateway_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/nodehost"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
)

// The fixture has rows in every table, and never changes.
func TestFormat1OpensWhole(t *testing.T) {
	const kitchen, revoked = "0ae0e8faf3b93f30785a808a253e0967", "753f1fd2ee865a0e0faaecc17b5fbdea"
	g := Start(t, func(c *config.Config) {
		packed, err := os.Open("testdata/format-1.db.gz")
		Check(t, err)
		defer packed.Close()
		reader, err := gzip.NewReader(packed)
		Check(t, err)
		database, err := io.ReadAll(reader)
		Check(t, err)
		Check(t, os.WriteFile(c.Home.Database(), database, 0o600))

		// A running gateway would drop this request, which has expired.
		opened, err := store.Open(c.Home.Database())
		Check(t, err)
		stored, err := opened.LoadPairing()
		Check(t, errors.Join(err, opened.Close()))
		Contains(t, JSON(stored.Adoptions), "03b87f2e", "stranger")
	})

	n := g.Dial().Enter("kitchen", kitchen)
	Contains(t, JSON(Do(g, api.Describe, api.NodeParams{Node: "kitchen"})), "Küche", "light", "execute")
	Contains(t, n.Call("voicewake.get", nil).String(), "jeeves")
	Contains(t, n.Call("chat.history", Object{"sessionKey": "main"}).String(), "first question", "an answer", "cut off")
	Equal(t, "messages, with the end of the open run", n.Call("chat.history", Object{"sessionKey": "main"}).Len("messages"), 4)

	n = g.Dial()
	n.Send(Object{"type": "hello", "nodeId": "revoked", "token": revoked})
	n.ExpectError("UNAUTHORIZED")
	Lacks(t, JSON(Do(g, api.ListPending, api.None{}).Requests), "revoked")
	Contains(t, JSON(Do(g, api.ListDevices, api.None{})), "doorbell")
	Contains(t, fmt.Sprint(Do(g, api.ListEvents, api.EventsParams{}).Events), "revoked", "Küche")
}

// The first release wrote state-1.tar.gz, and state-1.json is what it listed of
// it. Neither ever changes. The archive holds a node host's folder, and a
// gateway's with:
//
//   - nodes: phone (renamed, every scope), tablet (a claimed name), vault (TLS only),
//     garage (an ungranted command), sensor (an open request), porch (commandInfo), pi (the node host)
//   - names that must be kept even if they could not be given now: twin-a, twin-b, shadow, long, sigil
//   - gone, which is revoked and has left its session, and pest, which is rejected forever
//   - devices that are trusted, revoked, and trusted again, with JWTs for 100 years
//   - shared and private sessions, and the archives of a reset, a deletion and a compaction
//   - wake words, config.json and a node's changes to it, the certificate, a canvas page, the audit trail
func TestState1OpensWhole(t *testing.T) {
	const archive = "testdata/state-1.tar.gz"
	g := StartIn(t, UnpackHome(t, archive, "nodegate"))
	host := nodehost.Options{Home: UnpackHome(t, archive, "node"), Address: g.Address}

	// The records come first, since a connection changes its node's.
	for range 2 {
		checkState1Records(t, g)
		checkState1Requests(t, g)
		g.Restart()
	}
	for range 2 {
		nodes := connectState1Nodes(t, g)
		checkState1Settings(t, nodes["phone"])
		checkState1Sessions(t, nodes["phone"], nodes["tablet"])
		checkState1Rights(t, g, nodes)
		checkState1Devices(t, g, nodes["porch"])
		checkState1Canvas(t, g)
		checkState1NodeHost(t, g, host)
		checkState1Blocks(t, g)
		checkState1Requests(t, g)
		g.Restart()
	}
}

func TestState1TakesReadings(t *testing.T) {
	g := StartIn(t, UnpackHome(t, "testdata/state-1.tar.gz", "nodegate"))
	porch := g.Dial().TLS().Enter("porch", Do(g, api.Rotate, api.NodeParams{Node: "porch"}).Token)
	porch.Call("readings.report", Object{"readings": []Object{{"name": "temperature", "value": 21.5}}})
	g.Restart()
	latest, err := api.LatestReadings.Call(t.Context(), remote(g, dashboardJWT), api.ReadingsParams{})
	Check(t, err)
	expectJSON(t, "the readings", latest.Readings, `[{"nodeId": "porch", "name": "temperature", "value": 21.5}]`)
}

func TestState1TakesTagsAndInvites(t *testing.T) {
	g := StartIn(t, UnpackHome(t, "testdata/state-1.tar.gz", "nodegate"))
	_, err := Try(g, api.Grant, api.GrantParams{Node: "@home", Scopes: []string{"admin"}})
	Fails(t, err, `no node has the tag "home"`) // It is the stored name of the node sigil.
	tag(g, "porch", "home")
	_, secret := makeInvite(t, g, api.InviteParams{Uses: 2, Tags: []string{"home"}})

	g.Restart()
	redeem(g.Dial().TLS(), "invited", secret).Expect("pair-ok")
	g.Restart()
	members := Do(g, api.Grant, api.GrantParams{Node: "@home", Scopes: []string{"talk"}}).Members
	expectJSON(t, "the members", members, `[{"nodeId": "invited"}, {"nodeId": "porch"}]`)
	expectJSON(t, "the invites", Do(g, api.ListInvites, api.None{}).Invites, `[{"uses": 2, "used": 1, "tags": ["home"]}]`)
}

const (
	jwtHeader = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9."

	dashboardJWT = jwtHeader +
		"eyJzdWIiOiJkYXNoYm9hcmQiLCJhdWQiOlsibm9kZWdhdGUiXSwiZXhwIjo0OTUyNDkzODkwLCJpYXQiOjE3OTg4OTM4OTAsImRl" +
		"dmljZUlkIjoiZGFzaGJvYXJkIiwic2NvcGUiOlsicmVhZCIsIndyaXRlIl0sInNpbmNlIjoxNzk4ODkzODkwMTE2MjU3fQ.ROqlC" +
		"X933-wFUX1mpSFXWttDfh25p-ArMclbNk8_JU4"
	doorbellJWT = jwtHeader +
		"eyJzdWIiOiJkb29yYmVsbCIsImF1ZCI6WyJub2RlZ2F0ZSJdLCJleHAiOjQ5NTI0OTM4OTAsImlhdCI6MTc5ODg5Mzg5MCwiZGV2" +
		"aWNlSWQiOiJkb29yYmVsbCIsInNjb3BlIjpbImV4ZWN1dGUiXSwiYWxsb3ciOlsicG9yY2g6Y2FtZXJhLnNuYXAiXSwic2luY2Ui" +
		"OjE3OTg4OTM4OTAxNTU2NzV9.i06WMD2e_ScJPIx8cO9QSpy1yOpTsm4dwjw0bYDCuBI"
	stolenJWT = jwtHeader +
		"eyJzdWIiOiJzdG9sZW4iLCJhdWQiOlsibm9kZWdhdGUiXSwiZXhwIjo0OTUyNDkzODkwLCJpYXQiOjE3OTg4OTM4OTAsImRldmlj" +
		"ZUlkIjoic3RvbGVuIiwic2NvcGUiOlsicmVhZCIsIndyaXRlIl0sInNpbmNlIjoxNzk4ODkzODkwMjAxNjk5fQ.JCBRD_9N815vQ" +
		"1lBpxhfcoSLI_9ApwgwM6yuV1ffhUY"
	laptopOldJWT = jwtHeader +
		"eyJzdWIiOiJsYXB0b3AiLCJhdWQiOlsibm9kZWdhdGUiXSwiZXhwIjo0OTUyNDkzODkwLCJpYXQiOjE3OTg4OTM4OTAsImRldmlj" +
		"ZUlkIjoibGFwdG9wIiwic2NvcGUiOlsicmVhZCIsIndyaXRlIl0sInNpbmNlIjoxNzk4ODkzODkwMzA1MjIwfQ.NJHaVfRs5UZ4H" +
		"7SXBP162ghdp_hzCrYJdEFwynKyeBE"
	laptopNewJWT = jwtHeader +
		"eyJzdWIiOiJsYXB0b3AiLCJhdWQiOlsibm9kZWdhdGUiXSwiZXhwIjo0OTUyNDkzODkwLCJpYXQiOjE3OTg4OTM4OTAsImRldmlj" +
		"ZUlkIjoibGFwdG9wIiwic2NvcGUiOlsicmVhZCIsIndyaXRlIl0sInNpbmNlIjoxNzk4ODkzODkwNTAxMDUyfQ.wwpZOBKlvQE9N" +
		"N7RI_1dE8r9kv0Yd82yY85Q8h5I25c"

	tabletToken = "a2291279d65faf0a2338a7b8112ef516"
)

// expectJSON compares a value with JSON. Its objects may have further members,
// which a later release is free to add.
func expectJSON(t *testing.T, what string, got any, want string) {
	t.Helper()
	var parsedGot, parsedWant any
	Check(t, json.Unmarshal([]byte(JSON(got)), &parsedGot))
	Check(t, json.Unmarshal([]byte(want), &parsedWant))
	expectParsed(t, what, parsedGot, parsedWant)
}

func expectParsed(t *testing.T, path string, got, want any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		members, _ := got.(map[string]any)
		for name, member := range want {
			expectParsed(t, path+"."+name, members[name], member)
		}
	case []any:
		items, _ := got.([]any)
		Equal(t, fmt.Sprintf("the length of %s, which is %.2000s", path, JSON(got)), len(items), len(want))
		for i, item := range want {
			expectParsed(t, fmt.Sprint(path, ".", i), items[i], item)
		}
	default:
		Equal(t, path, got, want)
	}
}

func checkState1Records(t *testing.T, g *Gateway) {
	Equal(t, "the pin", g.Status.Fingerprint, "10c8c418e24b090ff26211215919c684ab3b532d688614030170823eac18e100")
	Equal(t, "the name from config.json", g.Status.Name, "Home gateway")

	nodes := Do(g, api.ListNodes, api.None{}).Nodes
	slices.SortFunc(nodes, func(a, b api.Node) int { return strings.Compare(a.NodeID, b.NodeID) })
	sessions := Do(g, api.ListSessions, api.SessionsParams{}).Sessions
	archives := Do(g, api.ListSessions, api.SessionsParams{Archived: true}).Sessions
	var histories []api.History
	for _, session := range slices.Concat(sessions, archives) {
		histories = append(histories, Do(g, api.GetHistory, api.HistoryParams{SessionParams: api.SessionParams{Key: session.Key}}))
	}
	const storedEvents = 67 // A start may add its own.
	events := Do(g, api.ListEvents, api.EventsParams{Limit: new(1000)}).Events

	want, err := os.ReadFile("testdata/state-1.json")
	Check(t, err)
	expectJSON(t, "state-1.json", Object{
		"nodes":     nodes,
		"devices":   Do(g, api.ListDevices, api.None{}).Devices,
		"sessions":  sessions,
		"archives":  archives,
		"histories": histories,
		"events":    events[:min(len(events), storedEvents)],
	}, string(want))

	Equal(t, "the node that a name finds", Do(g, api.Describe, api.NodeParams{Node: "Zoë’s phone"}).NodeID, "phone")
	Equal(t, "the node that an id finds, though it is a name too", Do(g, api.Describe, api.NodeParams{Node: "porch"}).NodeID, "porch")
	_, err = Try(g, api.Describe, api.NodeParams{Node: "Lamp"})
	Fails(t, err, "twin-a", "twin-b")
}

func checkState1Requests(t *testing.T, g *Gateway) {
	requests := Do(g, api.ListPending, api.None{}).Requests
	expectJSON(t, "requests", requests, `[{"kind": "commands", "nodeId": "sensor", "commands": ["humidity"]}]`)
}

// connectState1Nodes connects each node with its token and the commands that it had.
func connectState1Nodes(t *testing.T, g *Gateway) map[string]*Node {
	nodes := map[string]*Node{}
	for id, token := range map[string]string{
		"phone":  "bca08520cf13dfc92195e5599cf620bd",
		"vault":  "af6f171376353e010adcbb08bcc8baab",
		"porch":  "59010434c76d95c4aab963c45faa039c",
		"garage": "22cf7cf8142e9420c394479d621af293",
		"sensor": "32cbf780b8ebebd02a54aa4658def305",
		"twin-a": "a8139dfa57e00c1bb8e3afe2f6322979",
		"twin-b": "1b64fcc0780aff425d87e358b8355c1e",
		"shadow": "689365857dc6841f051de0fc438997bf",
		"long":   "bae016f0a692fa68f78210a5aac5967a",
		"sigil":  "d2caaf79f98af4433c3588607cca8e0d",
		"tablet": tabletToken,
	} {
		before := Do(g, api.Describe, api.NodeParams{Node: id})
		n := g.Dial()
		if before.TLSOnly {
			n = n.TLS()
		}
		n.Send(Object{"type": "hello", "nodeId": id, "token": token, "commands": before.Commands})
		n.ExpectWelcome()
		nodes[id] = n
	}
	for id, name := range map[string]string{
		"phone":  "Zoë’s phone",
		"twin-a": "Lamp",
		"twin-b": "Lamp",
		"shadow": "porch",
		"long":   strings.Repeat("0123456789", 20),
		"sigil":  "@home",
	} {
		Equal(t, "the name of "+id+" once it has connected", Do(g, api.Describe, api.NodeParams{Node: id}).Alias, name)
	}
	return nodes
}

func checkState1Settings(t *testing.T, phone *Node) {
	expectJSON(t, "voicewake.get", phone.Call("voicewake.get", nil), `{"triggers": ["jeeves", "hey house"]}`)
	expectJSON(t, "config.get", phone.Call("config.get", nil).Get("config"), `{
		"ui": {"seamColor": "#AA5500"},
		"talk": {"voiceId": "patched-voice", "modelId": "file-model", "apiKey": "talk-key"}
	}`)
}

func checkState1Sessions(t *testing.T, phone, tablet *Node) {
	expectJSON(t, "the phone's sessions", phone.Call("sessions.list", nil).Get("sessions"), `[
		{"key": "agent:main:notes"},
		{"key": "agent:main:node-phone", "label": "Diary", "sendPolicy": "deny"},
		{"key": "agent:main:main", "label": "Family", "thinkingLevel": "high", "verboseLevel": "on"}
	]`)
	expectJSON(t, "the tablet's sessions", tablet.Call("sessions.list", nil).Get("sessions"),
		`[{"key": "agent:main:notes"}, {"key": "agent:main:main"}]`)
	Equal(t, "the session with a label", tablet.Call("sessions.resolve", Object{"label": "Family"}).Text("key"), "agent:main:main")
	private := phone.Call("chat.history", Object{"sessionKey": "node-phone"})
	Equal(t, "the private message", private.Text("messages.0.content.0.text"), "a secret of phone")
	tablet.Refused("FORBIDDEN", "chat.history", Object{"sessionKey": "node-phone"})
	phone.Refused("FORBIDDEN", "chat.history", Object{"sessionKey": "node-gone"})
}

func checkState1Rights(t *testing.T, g *Gateway, nodes map[string]*Node) {
	result := g.Invoke(api.InvokeParams{Node: "garage", Command: "door.state"})
	nodes["garage"].Answer(nodes["garage"].Expect("invoke"), `{}`)
	_, err := result()
	Check(t, err)

	for id, command := range map[string]string{"garage": "door.open", "sensor": "humidity", "phone": "sms.send"} {
		_, err := Try(g, api.Invoke, api.InvokeParams{Node: id, Command: command})
		expectJSON(t, "the refusal of "+command, err, `{"code": "FORBIDDEN"}`)
	}
	nodes["sensor"].Refused("FORBIDDEN", "voicewake.set", Object{"triggers": []string{"other"}})
}

func checkState1Devices(t *testing.T, g *Gateway, porch *Node) {
	bearer := func(token string) *api.Client {
		client, err := api.Remote(g.Status.Control, token, "")
		Check(t, err)
		t.Cleanup(client.Close)
		return client
	}
	for _, device := range []struct{ name, token, wantError string }{
		{"dashboard", dashboardJWT, `null`},
		{"laptop, since its revocation", laptopNewJWT, `null`},
		{"laptop, before its revocation", laptopOldJWT, `{"code": "UNAUTHORIZED"}`},
		{"stolen", stolenJWT, `{"code": "UNAUTHORIZED"}`},
		{"doorbell, which cannot read", doorbellJWT, `{"code": "FORBIDDEN"}`},
	} {
		_, err := api.ListNodes.Call(t.Context(), bearer(device.token), api.None{})
		expectJSON(t, "the error of "+device.name, err, device.wantError)
	}

	doorbell := bearer(doorbellJWT)
	_, err := api.Invoke.Call(t.Context(), doorbell, api.InvokeParams{Node: "porch", Command: "light.set"})
	expectJSON(t, "the error of a command that is not allowed", err, `{"code": "FORBIDDEN"}`)
	done := make(chan error, 1)
	go func() {
		_, err := api.Invoke.Call(t.Context(), doorbell, api.InvokeParams{Node: "porch", Command: "camera.snap"})
		done <- err
	}()
	porch.Answer(porch.Expect("invoke"), JSON(Object{"format": "jpg", "base64": Base64(Photo(8, 8))}))
	Check(t, <-done)
}

func checkState1Canvas(t *testing.T, g *Gateway) {
	tablet := g.Dial()
	tablet.Send(Object{"type": "hello", "nodeId": "tablet", "token": tabletToken})
	canvas, err := url.Parse(tablet.ExpectWelcome().Text("canvasHostUrl"))
	Check(t, err)
	Equal(t, "the canvas path", canvas.Path, "/byJ8X1DJaxwIF6MxlpaZjnRhYmxldA")

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, canvas.String()+"/__clawdbot__/canvas/board.html", nil)
	Check(t, err)
	response, err := http.DefaultClient.Do(request)
	Check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	Check(t, err)
	Contains(t, string(page), "<h1>Shopping list</h1>")
}

func checkState1NodeHost(t *testing.T, g *Gateway, options nodehost.Options) {
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- nodehost.Run(ctx, options, zap.NewNop()) }()
	defer func() {
		stop()
		if err := <-done; err != nil && !errors.Is(err, context.Canceled) {
			t.Errorf("the node host failed: %v", err)
		}
	}()

	g.AwaitConnected("pi", true)
	expectJSON(t, "pi", Do(g, api.Describe, api.NodeParams{Node: "pi"}), `{"displayName": "Workshop", "transport": "TLS"}`)
	result := Do(g, api.Invoke, api.InvokeParams{Node: "pi", Command: "hello", Params: []byte(`{"name": "world"}`)})
	expectJSON(t, "the script's result", result.Payload, `{"got": {"name": "world"}}`)
}

func checkState1Blocks(t *testing.T, g *Gateway) {
	gone := g.Dial()
	gone.Send(Object{"type": "hello", "nodeId": "gone", "token": "cf26f7ac3429ebc367931bdfd52b940d"})
	gone.ExpectError("UNAUTHORIZED")
	g.Dial().Send(Object{"type": "pair-request", "nodeId": "pest"})

	reasons := map[string]string{}
	Eventually(t, "both blocked nodes are listed", func() bool {
		for _, attempt := range Do(g, api.ListPending, api.None{}).Knocking {
			reasons[attempt.NodeID] = attempt.Reason
		}
		return len(reasons) == 2
	})
	Equal(t, "why they are blocked", reasons, map[string]string{"gone": "dead-token", "pest": "rejected"})
}
