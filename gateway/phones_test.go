package gateway_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

func eachApp(t *testing.T, model func(*ModelRequest), test func(*testing.T, *Gateway, *Phone)) {
	for name, newPhone := range map[string]func(*Gateway, string) *Phone{"iPhone": NewIPhone, "Android": NewAndroid} {
		t.Run(name, func(t *testing.T) {
			g := Start(t, StartModel(t, model).Use)
			test(t, g, newPhone(g, name).SetUp(setupCode(g)))
		})
	}
}

func TestAnAppIsSetUpTakesAPhotoAndChats(t *testing.T) {
	photo := Base64(Photo(64, 48))
	model := func(r *ModelRequest) {
		if r.Last().Text("content.0.image_url.url")+r.Last().Text("content.1.image_url.url") != "" {
			r.Say("A photo.")
		} else {
			echoModel(r)
		}
	}
	eachApp(t, model, func(t *testing.T, g *Gateway, phone *Phone) {
		own := phone.Call("node.list", nil)
		Equal(t, "what setup waits for", []any{own.Get("nodes.0.nodeId"), own.Get("nodes.0.connected"), own.Get("nodes.0.approvalState")}, []any{phone.ID, true, "approved"})

		end := g.Invoke(api.InvokeParams{Node: phone.ID, Command: "camera.snap"})
		phone.Node.Answer(phone.AwaitInvoke(), Object{"payloadJSON": JSON(Object{"format": "jpg", "base64": photo, "width": 64, "height": 48})})
		result, err := end()
		Check(t, err)
		Contains(t, string(result.Payload), photo)

		Equal(t, "the answer", phone.Send("one", "héllo"), Object{"runId": "one", "status": "started"})
		reply := phone.Hear("one", "final")
		Equal(t, "the reply", []string{reply.State, reply.Text}, []string{"final", "You said: héllo"})
		Equal(t, "the receipt", phone.History().Text("messages.0.idempotencyKey"), "one:user")
		Equal(t, "sending again", phone.Send("one", "héllo").Text("status"), "ok")

		phone.Send("two", "stall")
		Equal(t, "the stream", phone.Hear("two", "delta"), Reply{State: "delta", Text: "Thinking", Streamed: "Thinking", Deltas: "Thinking"})
		phone.Call("chat.abort", Object{"sessionKey": phone.Session, "agentId": "main", "runId": "two"})
		Equal(t, "after Stop", phone.Hear("two", "aborted").State, "aborted")

		phone.Send("three", "fail")
		reply = phone.Hear("three", "error")
		Contains(t, reply.State+reply.Text, "error", "it broke")

		phone.Send("four", "", Object{"type": "image", "mimeType": "image/jpeg", "fileName": "cat.jpg", "content": photo})
		Equal(t, "the reply to a photo", phone.Hear("four", "final").Text, "A photo.")
		note := Object{"sessionKey": phone.Session, "idempotencyKey": "five", "attachments": []Object{{"fileName": "note.m4a", "content": "AAAA"}}}
		Contains(t, phone.Refused("chat.send", note), "note.m4a")
		Contains(t, phone.Refused("chat.send", send(phone.Session, "six", "")), "the message is empty")
		Equal(t, "Talk's cue for the phone's own voice", JSON(phone.Operator.Request("talk.speak", Object{"text": "hi"}).Get("error.details.reason")), "null")

		g.Restart()
		phone.Reconnect()
		history := phone.History()
		Equal(t, "the history", []any{history.Len("messages"), history.Get("messages.6.content.0.content")}, []any{8, photo})
		Equal(t, "the sessions", phone.Call("sessions.list", nil).Text("sessions.0.key"), history.Text("sessionInfo.key"))
	})
}

func TestAReplyGoesOnAcrossAnAppsReconnect(t *testing.T) {
	goOn := make(chan struct{}, 1)
	model := func(r *ModelRequest) {
		r.Text("One,")
		select {
		case <-goOn:
			r.Say(" two.")
		case <-r.Context().Done():
		}
	}
	eachApp(t, model, func(t *testing.T, _ *Gateway, phone *Phone) {
		phone.Send("count", "Count.")
		phone.Hear("count", "delta")
		phone.Reconnect()
		Equal(t, "the run", JSON(phone.History().Get("inFlightRun.text")), `"One,"`)
		Equal(t, "sending again", phone.Send("count", "Count.").Text("status"), "in_flight")
		goOn <- struct{}{}
		Equal(t, "the reply", phone.Hear("count", "final").Text, "One, two.")
		Lacks(t, phone.Unheard(), `"final"`)
		history := phone.History()
		Equal(t, "afterwards", []any{history["inFlightRun"], history.Get("sessionInfo.hasActiveRun"), history.Len("messages")}, []any{nil, false, 2})
	})
}

func TestAnAppHearsTheSessionsThatItHasOpened(t *testing.T) {
	g := Start(t, StartModel(t, echoModel).Use)
	phone, kitchen := NewIPhone(g, "phone").SetUp(setupCode(g)), g.Connect("kitchen")
	kitchen.Say("recipes", "unopened")
	for _, spelling := range []string{"main", "agent:main:main"} {
		phone.Session = spelling
		phone.History()
		kitchen.Call("chat.send", send("main", spelling, "hi"))
		Equal(t, "another's turn", phone.Hear(spelling, "final").Text, "You said: hi")
	}
	Lacks(t, phone.Unheard(), "unopened", `"final"`)

	for i := range 300 { // More than a node may subscribe to.
		phone.Session = fmt.Sprint("topic-", i)
		phone.History()
	}
	kitchen.Call("chat.send", send(phone.Session, "last", "hi"))
	Equal(t, "the newest", phone.Hear("last", "final").State, "final")

	for _, c := range []struct {
		params Object
		want   int
	}{{nil, 3}, {Object{"search": "RECIP"}, 1}, {Object{"offset": 2}, 1}, {Object{"limit": 2}, 2}, {Object{"archived": true}, 0}} {
		Equal(t, "the sessions for "+c.params.String(), phone.Call("sessions.list", c.params).Len("sessions"), c.want)
	}
	Contains(t, phone.Refused("sessions.list", Object{"limit": 0}), `"limit" must be at least 1`)
}

func TestAnAppReachesNoOtherNodesSession(t *testing.T) {
	g := Start(t, StartModel(t, echoModel).Use)
	phone, other := NewAndroid(g, "phone").SetUp(setupCode(g)), NewAndroid(g, "other").SetUp(setupCode(g))
	other.Send("theirs", "secret")
	other.Hear("theirs", "final")
	short, twin := phone.ID[:12], phone.ID[:12]+strings.Repeat("0", 40)
	namesake := g.Connect(short)
	namesake.Say("node-"+short, "secret")
	g.Connect(twin).Say("node-"+twin, "secret")

	welcome := phone.ConnectOperator("operator.admin", "operator.pairing")
	Lacks(t, welcome.String(), "operator.admin", "operator.pairing")
	Equal(t, "the methods", welcome.Len("features.methods"), 11)
	Equal(t, "its own history", phone.History().Len("messages"), 0)
	namesake.Say("node-"+short, "secret")
	phone.Send("mine", "private")
	phone.Hear("mine", "final")
	Lacks(t, strings.Join(transcript(namesake, "node-"+short), "\n"), "private")
	Equal(t, "under its whole id", phone.Call("chat.history", Object{"sessionKey": "node-" + phone.ID}).Len("messages"), 2)

	for _, method := range []string{"chat.history", "chat.send", "chat.abort"} {
		ofNobody := phone.Refused(method, send("node-nobody", "x", "hi"))
		Contains(t, ofNobody, "FORBIDDEN")
		for _, key := range []string{other.Session, "node-" + other.ID, "node-" + twin, "agent:x:node-" + twin} {
			Equal(t, method+" in "+key, phone.Refused(method, send(key, "x", "hi")), ofNobody)
		}
		Contains(t, phone.Refused(method, send("rule-door", "x", "hi")), "belongs to a rule")
	}
	other.Send("again", "secret")
	other.Hear("again", "final")
	sessions, nodes := phone.Call("sessions.list", Object{"includeGlobal": true, "includeUnknown": true}), phone.Call("node.list", nil)
	Equal(t, "what it sees", []any{sessions.Len("sessions"), sessions.Get("sessions.0.key"), nodes.Len("nodes")}, []any{1, phone.Session, 1})
	Lacks(t, phone.Unheard(), "secret", other.ID[:12], twin)

	// What the node socket says under the short key is in the same session.
	phone.Node.Request("node.event", Object{"event": "agent.request", "payload": Object{"message": "shared", "sessionKey": phone.Session}})
	Eventually(t, "the turn is stored", func() bool { return phone.History().Len("messages") == 4 })
}

func TestAnAppHasOnlyItsNodesScopes(t *testing.T) {
	g := Start(t, func(c *config.Config) { c.Talk.APIKey = "key-of-talk" })
	phone := NewIPhone(g, "phone").SetUp(setupCode(g))
	withSecrets := Object{"includeSecrets": true}
	Lacks(t, phone.Call("talk.config", withSecrets).String()+phone.Call("config.get", nil).String(), "key-of-talk", "elevenlabs")
	g.Grant(phone.ID, pairing.ScopeTalk)
	Lacks(t, phone.Call("talk.config", nil).String(), "key-of-talk")
	Equal(t, "the key", phone.Call("talk.config", withSecrets).Text("config.talk.resolved.config.apiKey"), "key-of-talk")

	g.Config.Bridge.Methods.Deny = []string{"health", "config.get", "node.*"}
	g.Restart()
	phone.ConnectOperator()
	for _, method := range []string{"health", "config.get", "talk.config", "node.list"} {
		Contains(t, phone.Refused(method, withSecrets), "unauthorized role", "bridge.methods.deny")
	}

	g.Config.Bridge.Methods.Deny = nil
	Do(g, api.Ungrant, api.GrantParams{Node: phone.ID, Scopes: []string{pairing.ScopeRead, pairing.ScopeWrite}})
	g.Restart()
	for _, method := range phone.ConnectOperator().Get("features.methods").([]any) {
		refusal := phone.Refused(method.(string), send("main", "x", "hi"))
		Contains(t, refusal, "missing scope: ", "nodegate nodes grant --scope ")
		Lacks(t, refusal, "operator.")
	}
}

func TestAnAppGetsItsSecondTokenAfterALostWelcomeOrAnApproval(t *testing.T) {
	g := Start(t)
	loseWelcome := func(phone *Phone, code Object) {
		socket, _ := phone.Enter(t, g.Address, "node", code)
		Check(t, socket.CloseNow())
		g.AwaitConnected(phone.ID, false)
	}
	unlucky, code := NewAndroid(g, "unlucky"), setupCode(g)
	loseWelcome(unlucky, code)
	unlucky.SetUp(code)

	// The apps store the second token only if it comes for a setup code.
	approved := NewIPhone(g, "approved")
	approved.Enter(t, g.Address, "node", nil)
	g.Approve()
	socket, _ := approved.Enter(t, g.Address, "node", nil)
	socket.Request("node.pending.pull", nil)
	Equal(t, "its operator socket", refusalOf(g, approved.Device, "operator", nil), "AUTH_TOKEN_MISSING")
	code = setupCode(g)
	loseWelcome(approved, code)
	approved.SetUp(code).Reconnect()
}

func TestAnAppHearsOfATurnThatACrashCutShort(t *testing.T) {
	eachApp(t, echoModel, func(t *testing.T, g *Gateway, phone *Phone) {
		phone.Send("cut", "stall")
		phone.Hear("cut", "delta")
		asKilled := map[string][]byte{g.Config.Home.Database(): nil, g.Config.Home.Database() + "-wal": nil}
		for path := range asKilled {
			content, err := os.ReadFile(path)
			Check(t, err)
			asKilled[path] = content
		}
		g.Stop()
		for path, content := range asKilled {
			Check(t, os.WriteFile(path, content, 0o600))
		}
		g.Restart()
		phone.Reconnect()
		Contains(t, phone.Hear("cut", "error").Text, "the gateway restarted")
		Contains(t, phone.Refused("chat.send", send(phone.Session, "cut", "stall")), "the gateway restarted")
	})
}
