package gateway_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

// echoModel repeats the question, but stalls on "stall" and fails on "fail".
func echoModel(r *ModelRequest) {
	switch question := r.Question(); question {
	case "stall":
		r.Text("Thinking")
		r.Stall()
	case "fail":
		r.Refuse(400, `{"error":{"message":"it broke"}}`)
	default:
		r.Say("You said: ", question)
	}
}

func send(session, id, message string) Object {
	return Object{"sessionKey": session, "idempotencyKey": id, "message": message, "thinking": "low", "timeoutMs": 30000}
}

// transcript returns a session's messages as "role: text".
func transcript(n *Node, session string) (lines []string) {
	n.T.Helper()
	history := n.Call("chat.history", Object{"sessionKey": session})
	for i := range history.Len("messages") {
		message := Object(history.Get(fmt.Sprint("messages.", i)).(map[string]any))
		lines = append(lines, message.Text("role")+": "+message.Text("content.0.text")+message.Text("errorMessage"))
	}
	return lines
}

func awaitDelta(n *Node) {
	n.T.Helper()
	n.AwaitEvent("chat", func(e Object) bool { return e["state"] == "delta" })
}

func TestPhoneChat(t *testing.T) {
	g := Start(t, StartModel(t, echoModel).Use)
	phone, tablet := g.Connect("phone"), g.Connect("tablet").Subscribe("agent:main:main")
	phone.Emit("chat.subscribe", Object{"sessionKey": "main"})
	empty := phone.Call("chat.history", Object{"sessionKey": "main"})
	Equal(t, "an unknown session", []any{empty["messages"], empty["sessionId"], empty["sessionKey"]}, []any{[]any{}, nil, "main"})
	Equal(t, "no sessions", phone.Call("sessions.list", Object{"includeGlobal": true, "includeUnknown": false, "limit": 50})["sessions"], any([]any{}))

	Equal(t, "the answer", phone.Call("chat.send", send("main", "run-1", "héllo")), Object{"runId": "run-1", "status": "started"})
	for spelling, n := range map[string]*Node{"main": phone, "agent:main:main": tablet} {
		end := n.AwaitEnd()
		Equal(t, "the end", []any{end["state"], end["runId"], end["sessionKey"], end.Text("message.content.0.text")}, []any{"final", "run-1", spelling, "You said: héllo"})
		Equal(t, "history at that moment", transcript(n, spelling), []string{"user: héllo", "assistant: You said: héllo"})
		live := n.AwaitEvent("agent", func(e Object) bool { return e["stream"] == "assistant" })
		Equal(t, "the run id that phones stream", live["runId"], n.Call("chat.history", Object{"sessionKey": spelling})["sessionId"])
		Lacks(t, JSON(n.Drain()), "final")
	}
	Equal(t, "sending again", phone.Call("chat.send", send("agent:main:main", "run-1", "héllo")).Text("status"), "ok")
	Equal(t, "tokens", phone.Call("sessions.list", nil).Get("sessions.0.totalTokens"), any(30.0))
}

func TestTalkModeAfterAReconnect(t *testing.T) {
	g := Start(t, StartModel(t, echoModel).Use)
	token := g.Add("phone")
	g.Dial().Enter("phone", token).Subscribe("main")
	phone := g.Dial().Enter("phone", token) // It believes that it is still subscribed.
	sentAt := time.Now()
	phone.Call("chat.send", send("main", "talk", "Talk Mode active.\n\nhi"))
	Equal(t, "the state", phone.AwaitEnd().Text("state"), "final")
	if early := 250*time.Millisecond - time.Since(sentAt); early > 0 {
		t.Errorf("the final came %v before a phone listens for it", early)
	}
	if stamp := phone.Call("chat.history", Object{"sessionKey": "main"}).Get("messages.1.timestamp").(float64); int64(stamp) < sentAt.UnixMilli() {
		t.Errorf("Talk mode would take a reply of %v for an old one", stamp)
	}
}

func TestSubscriptionsOutliveARepeatedHelloAndAnOldConnection(t *testing.T) {
	g := Start(t, StartModel(t, echoModel).Use)
	token := g.Add("pi")
	g.Dial().Enter("pi", token).Subscribe("main")
	n := g.Dial().Enter("pi", token).Subscribe("main").Enter("pi", token)
	g.AwaitLog("a newer connection")
	speaker := g.Connect("speaker")
	speaker.Say("main", "one")
	n.AwaitEnd()
	n.Emit("chat.unsubscribe", Object{"sessionKey": "main"})
	n.Drain()
	speaker.Say("main", "two")
	Equal(t, "events after unsubscribing", len(n.Drain()), 0)
}

func TestTurnsQueueAndAbort(t *testing.T) {
	g := Start(t, StartModel(t, echoModel).Use)
	n := g.Connect("phone")
	n.Call("chat.send", send("main", "first", "stall"))
	awaitDelta(n)
	n.Call("chat.send", send("main", "second", "two"))
	n.Call("chat.send", send("main", "third", "three"))
	Equal(t, "sending again", n.Call("chat.send", send("main", "first", "stall")).Text("status"), "in_flight")
	Equal(t, "another session meanwhile", n.Say("other", "side").Text("state"), "final")
	Contains(t, n.Refused("INVALID_REQUEST", "chat.abort", Object{"sessionKey": "other", "runId": "first"}), "does not match")

	for _, id := range []string{"second", "first"} {
		Equal(t, "stopped", n.Call("chat.abort", Object{"sessionKey": "main", "runId": id})["runIds"], any([]any{id}))
		end := n.AwaitEnd()
		Equal(t, "its end", []any{end["runId"], end["state"], end["stopReason"], end["message"]}, []any{id, "aborted", "rpc", nil})
	}
	Equal(t, "the last", n.AwaitEnd().Text("runId"), "third")
	Equal(t, "history", transcript(n, "main"), []string{"user: stall", "assistant: Thinking", "user: two", "assistant: ", "user: three", "assistant: You said: three"})

	for i := range 8 {
		n.Call("chat.send", send("main", fmt.Sprint(i), "stall"))
	}
	Contains(t, n.Refused("UNAVAILABLE", "chat.send", send("main", "9", "more")), "8 turns")
	stop := n.Call("chat.send", send("main", "stop", " STOP "))
	Equal(t, "a stop word", []any{stop["runId"], stop["status"], stop.Len("runIds")}, []any{"stop", "ok", 8})
	for range 9 { // Android waits for the end of the stop word's own run too.
		Equal(t, "an end", n.AwaitEnd().Text("stopReason"), "stop")
	}
}

func TestFailedRunsKeepTheQuestion(t *testing.T) {
	g := Start(t)
	token := g.Add("phone")
	Contains(t, g.Dial().Enter("phone", token).Say("main", "one").Text("errorMessage"), "agent.provider")

	StartModel(t, echoModel).Use(&g.Config)
	g.Restart()
	n := g.Dial().Enter("phone", token)
	n.Call("chat.send", send("main", "bad", "fail"))
	Contains(t, n.AwaitEnd().Text("errorMessage"), "400", "it broke")
	Contains(t, n.Refused("UNAVAILABLE", "chat.send", send("main", "bad", "fail")), "it broke")
	n.Call("chat.send", send("main", "cut", "stall"))
	awaitDelta(n)
	g.Restart()
	Contains(t, n.AwaitEnd().Text("errorMessage"), "gateway stopped")

	n = g.Dial().Enter("phone", token)
	Equal(t, "the next turn", n.Say("main", "last").Text("state"), "final")
	Contains(t, strings.Join(transcript(n, "main"), "|"), "user: one|assistant: no agent", "user: fail|", "user: stall|assistant: Thinkingthe gateway stopped")
	Lacks(t, g.Log(), ModelKey)
}

func TestDeltasAreThrottled(t *testing.T) {
	const tokens = 3000
	g := Start(t, StartModel(t, func(r *ModelRequest) { r.Say(strings.SplitAfter(strings.Repeat("word ", tokens), " ")...) }).Use)
	n := g.Connect("phone")
	began := time.Now()
	Equal(t, "the reply's length", len(n.Say("main", "go").Text("message.content.0.text")), 5*tokens-1)
	allowed := 1 + int(time.Since(began)/(150*time.Millisecond))
	if deltas := strings.Count(JSON(n.Drain()), `\"state\":\"delta\"`); deltas < 1 || deltas > allowed {
		t.Errorf("%d deltas in a time that allows %d", deltas, allowed)
	}
}

func TestAttachments(t *testing.T) {
	model := StartModel(t, func(r *ModelRequest) { r.Say("ok") })
	g := Start(t, model.Use)
	n := g.Connect("phone")
	with := func(id string, contents ...string) Object {
		params, attachments := send("main", id, "See attached."), []any{}
		for _, content := range contents {
			attachments = append(attachments, Object{"type": "file", "mimeType": "image/png", "fileName": "p.png", "content": content})
		}
		params["attachments"] = attachments
		return params
	}
	Contains(t, n.Refused("INVALID_REQUEST", "chat.send", with("1", "%%%")), "attachment p.png: invalid base64 content")
	Contains(t, n.Refused("INVALID_REQUEST", "chat.send", with("1", Base64(make([]byte, 5_000_001)))), "exceeds size limit (5000001 > 5000000 bytes)")

	small := Base64(Photo(16, 16))
	for content, cause := range map[string]string{
		Base64(Container("heic", 100)): "is image/heic, not a JPEG, PNG, GIF or WebP image",
		Base64(Video(100)):             "is video/mp4, not a JPEG",
		Base64([]byte("%PDF-")):        "is application/pdf, not a JPEG",
		Base64(Photo(64, 64)[:1000]):   "cut off",
		"":                             "has no base64",
	} {
		Contains(t, n.Refused("INVALID_REQUEST", "chat.send", with("1", small, content)), "attachment p.png: ", cause)
	}
	g.AwaitLog("attachment p.png")
	Equal(t, "requests to the model", len(model.Requests()), 0)

	n.Call("chat.send", with("1", "data:image/png;base64,"+small))
	n.AwaitEnd()
	Contains(t, model.Requests()[0].Body.String(), "data:image/jpeg;base64,"+small)

	// Together these pass what a node can read, and must not hide the rest.
	large := Base64(append(Photo(16, 16), make([]byte, 3_000_000)...))
	n.Call("chat.send", with("2", large, large))
	n.AwaitEnd()
	history := n.Call("chat.history", Object{"sessionKey": "main"})
	Equal(t, "history", []any{history.Len("messages"), history.Text("messages.0.content.1.content"), history.Text("messages.2.content.2.fileName")}, []any{4, small, "p.png"})
}

func TestVoice(t *testing.T) {
	model := StartModel(t, func(r *ModelRequest) {
		if r.Question() == "fail" {
			echoModel(r)
		} else {
			r.Say("<think>hm</think>The lights are **", "on**.")
		}
	})
	g := Start(t, model.Use)
	kitchen, hall := g.Connect("kitchen"), g.Connect("hall").Subscribe("main")
	kitchen.Emit("voice.transcript", Object{"text": "Lights on!"})
	hall.Emit("voice.transcript", Object{"text": " lights on", "sessionKey": nil})
	Equal(t, "what is spoken", hall.AwaitEnd().Text("message.content.0.text"), "The lights are on.")
	Equal(t, "runs", len(transcript(kitchen, "main")), 2)
	Contains(t, model.Requests()[0].Body.Text("messages.0.content"), "spoken aloud")

	hall.Emit("voice.transcript", Object{"text": "fail"})
	g.AwaitLog(`error a voice turn of node "hall"`)
	Contains(t, JSON(Do(g, api.GetStatus, api.None{}).Services), `"ok":false`, "it broke")
	hall.AwaitEnd()

	hall.Emit("agent.request", Object{"message": "mine", "deliver": true, "channel": "telegram", "to": nil})
	end := hall.AwaitEnd()
	Equal(t, "an agent.request", []string{end.Text("sessionKey"), end.Text("message.content.0.text")}, []string{"node-hall", "The lights are **on**."})
	Lacks(t, JSON(Do(g, api.GetStatus, api.None{}).Services), `"ok":false`)
}

func TestSessionsKeepWhatIsPutAside(t *testing.T) {
	g := Start(t, StartModel(t, echoModel).Use)
	n, own := g.Connect("pi"), Object{"key": "node-pi"}
	n.Say("node-pi", "one")
	n.Call("chat.inject", Object{"sessionKey": "node-pi", "message": "two", "label": "note"})
	n.Call("sessions.patch", Object{"key": "node-pi", "label": "Mine", "thinkingLevel": "High"})
	Equal(t, "kept", n.Call("sessions.compact", Object{"key": "node-pi", "maxLines": 1})["kept"], any(1.0))
	Equal(t, "after compacting", transcript(n, "node-pi"), []string{"assistant: [note]\n\ntwo"})

	n.Call("chat.send", send("node-pi", "cut", "stall"))
	entry := n.Call("sessions.reset", own)
	Equal(t, "after a reset", []any{entry.Text("entry.label"), entry.Text("entry.thinkingLevel"), len(transcript(n, "node-pi"))}, []any{"Mine", "high", 0})
	Equal(t, "deleted", n.Call("sessions.delete", own)["deleted"], any(true))

	var archived string
	for _, session := range Do(g, api.ListSessions, api.SessionsParams{Archived: true}).Sessions {
		key := api.SessionParams{Key: session.Key}
		archived += fmt.Sprintf("%s", Do(g, api.GetHistory, api.HistoryParams{SessionParams: key}).Messages)
		Equal(t, "what a node sees of an archive", len(transcript(n, session.Key)), 0)
		Do(g, api.DeleteSession, api.DeleteParams{SessionParams: key})
	}
	Contains(t, archived, "You said: one", "[note]", "stall")
	Equal(t, "archives after erasing", len(Do(g, api.ListSessions, api.SessionsParams{Archived: true}).Sessions), 0)
}

func TestConfigOverlay(t *testing.T) {
	g := Start(t, func(c *config.Config) {
		c.Talk = config.Talk{VoiceID: "file", ModelID: "file", APIKey: "the-speech-key", VoiceAliases: map[string]string{"Dr. Who": "v1"}}
	})
	token := g.Add("admin")
	g.Grant("admin", pairing.ScopeAdmin)
	n := g.Dial().Enter("admin", token)
	write := func(method, raw string) Object {
		return n.Request(method, Object{"raw": raw, "baseHash": n.Call("config.get", nil)["hash"]})
	}
	Lacks(t, write("config.set", `{talk: {voiceId: "set", voiceAliases: {"Dr. Who": "v1"}}}`).String(), "the-speech-key", "INVALID")
	Lacks(t, write("config.patch", `{ui: {seamColor: "#112233"}, talk: {voiceAliases: {B: "v2"}}, session: {mainKey: "x"}}`).String(), "INVALID")
	for raw, path := range map[string]string{`{agent: {a: 1}}`: "agent", `{ui: {seamColor: "red"}}`: "ui.seamColor", `{talk: {voiceAliases: {B: 1}}}`: "talk.voiceAliases.B"} {
		Equal(t, raw, write("config.patch", raw).Text("error.details.issues.0.path"), path)
	}
	for _, raw := range []string{`{agent: {provider: "command"}}`, `{ui: {seamColor: "red"}}`, `[]`, `{`} {
		Equal(t, raw, write("config.patch", raw).Text("error.code"), "INVALID_REQUEST")
	}

	g.Grant("admin", pairing.ScopeTalk)
	g.Config.Talk.APIKey = "a-new-key"
	g.Restart()
	Equal(t, "the config", JSON(g.Dial().Enter("admin", token).Call("config.get", nil)["config"]),
		`{"session":{"mainKey":"main"},"talk":{"apiKey":"a-new-key","voiceAliases":{"B":"v2","Dr. Who":"v1"},"voiceId":"set"},"ui":{"seamColor":"#112233"}}`)
}

func TestSkillBins(t *testing.T) {
	weak, strong := t.TempDir(), t.TempDir()
	for path, text := range map[string]string{
		weak + "/a":   "---\nname: a\nmetadata: {\"clawdbot\":{\"requires\":{\"bins\":[\"replaced\"]}}}\n---\n",
		strong + "/x": "\uFEFF---\r\nname: a\r\ndescription: not: YAML\r\nmetadata: {clawdbot: {requires: {bins: 'jq, rg', anyBins: ['no']}}}\r\n---\r\n",
		weak + "/b":   "---\nmetadata:\n  openclaw:\n    requires:\n      bins: [jq, uv]\n---\nmetadata: {clawdbot: {requires: {bins: ['body']}}}",
		weak + "/c":   "---\nmetadata: {broken\n---\n",
	} {
		Check(t, os.Mkdir(path, 0o700))
		Check(t, os.WriteFile(filepath.Join(path, "SKILL.md"), []byte(text), 0o600))
	}
	g := Start(t, func(c *config.Config) { c.Skills.Dirs = []config.Path{config.Path(weak), config.Path(strong), "/none"} })
	Equal(t, "bins", g.Connect("host").Call("skills.bins", nil)["bins"], any([]any{"jq", "rg", "uv"}))
}

func TestASpokenStopEndsTheTurn(t *testing.T) {
	g := Start(t, StartModel(t, echoModel).Use)
	n := g.Connect("pi").Subscribe("main")
	n.Call("chat.send", send("main", "1", "stall"))
	awaitDelta(n)
	n.Emit("voice.transcript", Object{"text": "Stop."})
	Equal(t, "the turn's end", n.AwaitEnd().Text("state"), "aborted")
	Lacks(t, strings.Join(transcript(n, "main"), "|"), "Stop.")
}
