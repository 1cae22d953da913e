package gatewaytest

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

// shapes say how OpenClaw's phone apps decode each answer and event: a path, and its type.
// A member whose type ends in "?" may be absent, and "*" is each item of a list. Nothing
// that is named may be null. One wrong type makes an iPhone drop the whole message.
var shapes = map[string]string{
	"connect": `type:text protocol:int server:object features:object features.methods:list features.methods.*:text
		features.events:list features.capabilities:list? auth:object auth.role:text auth.scopes:list auth.deviceToken:text
		auth.deviceTokens:list? auth.deviceTokens.*.role:text auth.deviceTokens.*.deviceToken:text auth.deviceTokens.*.scopes:list
		policy:object policy.tickIntervalMs:int snapshot:object snapshot.presence:list snapshot.health:object snapshot.uptimeMs:int
		snapshot.stateVersion:object snapshot.stateVersion.presence:int snapshot.stateVersion.health:int
		snapshot.sessionDefaults:object snapshot.sessionDefaults.mainSessionKey:text`,
	"health":            `ok:bool`,
	"config.get":        `config:object config.session:object? config.ui:object?`,
	"talk.config":       `config:object config.talk:object? config.talk.resolved:object? config.talk.resolved.provider:text`,
	"voicewake.get":     `triggers:list triggers.*:text`,
	"agents.list":       `defaultId:text mainKey:text scope:text agents:list agents.*.id:text`,
	"models.list":       `models:list models.*.id:text models.*.name:text models.*.provider:text models.*.contextWindow:int?`,
	"node.list":         `nodes:list nodes.*.nodeId:text nodes.*.paired:bool nodes.*.connected:bool nodes.*.caps:list nodes.*.commands:list`,
	"node.pending.pull": `actions:list`,
	"node.event":        `handled:bool`,
	"sessions.list": `ts:int? count:int? defaults:object? defaults.model:text? defaults.contextTokens:int? sessions:list sessions.*.key:text
		sessions.*.kind:text? sessions.*.updatedAt:int? sessions.*.sessionId:text? sessions.*.totalTokens:int? sessions.*.abortedLastRun:bool?`,
	"chat.history": `sessionKey:text sessionId:text? thinkingLevel:text? messages:list messages.*.role:text messages.*.timestamp:int
		messages.*.idempotencyKey:text? messages.*.usage:object? messages.*.content:list messages.*.content.*.type:text
		messages.*.content.*.text:text? inFlightRun:object? inFlightRun.runId:text inFlightRun.text:text
		sessionInfo:object? sessionInfo.hasActiveRun:bool? sessionInfo.activeRunIds:list?`,
	"chat.send":  `runId:text status:text`,
	"chat.abort": `ok:bool runIds:list?`,
	"chat": `runId:text sessionKey:text state:text seq:int? errorMessage:text? deltaText:text? message:object? message.role:text
		message.content:list message.content.*.type:text message.content.*.text:text`,
	"agent":               `runId:text stream:text data:object seq:int? ts:int?`,
	"node.invoke.request": `id:text nodeId:text command:text paramsJSON:text? timeoutMs:int?`,
}

// decodeAsApps returns the payload of an answer or event, unless an app could not read it.
func decodeAsApps(t testing.TB, name string, frame Object) Object {
	t.Helper()
	payload, isObject := frame["payload"].(map[string]any)
	if !isObject || shapes[name] == "" {
		t.Fatalf("no app expects this for %s: %.1000s", name, frame)
	}
	for rule := range strings.FieldsSeq(shapes[name]) {
		path, kind, _ := strings.Cut(rule, ":")
		if !fits(payload, strings.Split(path, "."), kind) {
			t.Fatalf("an app needs %s in %s: %.1000s", rule, name, frame)
		}
	}
	return payload
}

// fits leaves a missing parent to that parent's own rule.
func fits(value any, path []string, kind string) bool {
	if len(path) == 0 {
		return kindOf(value) == strings.TrimSuffix(kind, "?")
	}
	if path[0] == "*" {
		items, _ := value.([]any)
		for _, item := range items {
			if !fits(item, path[1:], kind) {
				return false
			}
		}
		return true
	}
	members, _ := value.(map[string]any)
	member, present := members[path[0]]
	if !present {
		return len(path) > 1 || strings.HasSuffix(kind, "?")
	}
	return fits(member, path[1:], kind)
}

func kindOf(value any) string {
	switch value := value.(type) {
	case string:
		return "text"
	case bool:
		return "bool"
	case []any:
		return "list"
	case map[string]any:
		return "object"
	case float64:
		if value == math.Trunc(value) {
			return "int"
		}
	}
	return fmt.Sprintf("%T", value)
}

// Phone is a scripted OpenClaw app, with its two sockets and its stored tokens.
type Phone struct {
	*Device
	Node, Operator *Socket
	// Session is the key of its chat, as the app spells it.
	Session string

	gateway *Gateway
	// opening are the calls of a new operator socket, in order. Those that have no shape
	// are ones which the app can do without.
	opening                  []string
	nodeToken, operatorToken string
	scopes                   []string
}

// NewIPhone returns an iPhone that has not been set up.
func NewIPhone(g *Gateway, name string) *Phone {
	d := NewDevice(name, "camera.snap", "device.info")
	d.ClientID, d.Platform, d.SignsV2, d.SendsBinary, d.TLS = "openclaw-ios", "iOS 26.0.0", true, true, true
	return &Phone{Device: d, gateway: g, Session: "main", opening: strings.Fields(`
		config.get users.prefs.get agents.list talk.config sessions.list gateway.identity.get voicewake.get exec.approval.list health
		sessions.branches.list sessions.messages.subscribe question.list chat.history health sessions.list sessions.patch models.list`)}
}

// NewAndroid returns an Android phone that has not been set up.
func NewAndroid(g *Gateway, name string) *Phone {
	d := NewDevice(name, "camera.snap", "device.info")
	d.ClientID, d.Platform, d.TLS = "openclaw-android", "android", true
	return &Phone{Device: d, gateway: g, Session: "agent:main:node-" + d.ID[:12], opening: strings.Fields(`
		node.list sessions.subscribe sessions.observer.visibility config.get voicewake.get exec.approval.list
		sessions.describe sessions.patch progressCard.get question.list chat.history sessions.branches.list health sessions.list chat.metadata`)}
}

// SetUp goes through the first run with a setup code's credential.
func (p *Phone) SetUp(code Object) *Phone {
	t := p.gateway.T
	t.Helper()
	var response Object
	p.Node, response = p.Enter(t, p.gateway.Address, "node", code)
	welcome := decodeAsApps(t, "connect", response)
	Equal(t, "the second token's role", welcome.Text("auth.deviceTokens.0.role"), "operator")
	p.nodeToken, p.operatorToken, p.scopes = welcome.Text("auth.deviceToken"), welcome.Text("auth.deviceTokens.0.deviceToken"), nil
	for i := range welcome.Len("auth.deviceTokens.0.scopes") {
		p.scopes = append(p.scopes, welcome.Text(fmt.Sprint("auth.deviceTokens.0.scopes.", i)))
	}
	p.open()
	return p
}

// Reconnect loses both sockets, and comes back with the stored tokens.
func (p *Phone) Reconnect() {
	t := p.gateway.T
	t.Helper()
	_, _ = p.Node.CloseNow(), p.Operator.CloseNow() // The gateway may have closed them.
	var response Object
	p.Node, response = p.Enter(t, p.gateway.Address, "node", Object{"token": p.nodeToken})
	decodeAsApps(t, "connect", response)
	p.open()
}

// ConnectOperator opens only the second socket, with further scopes, and returns its welcome.
func (p *Phone) ConnectOperator(scopes ...string) Object {
	t := p.gateway.T
	t.Helper()
	var response Object
	p.Operator, response = p.Enter(t, p.gateway.Address, "operator", Object{"token": p.operatorToken}, append(scopes, p.scopes...)...)
	return decodeAsApps(t, "connect", response)
}

func (p *Phone) open() {
	t := p.gateway.T
	t.Helper()
	decodeAsApps(t, "node.event", p.Node.Request("node.event", Object{"event": "node.presence.alive", "payloadJSON": `{"trigger":"connect"}`}))
	decodeAsApps(t, "node.pending.pull", p.Node.Request("node.pending.pull", nil))
	p.ConnectOperator()
	params := map[string]Object{
		"talk.config":   {"includeSecrets": true},
		"chat.history":  {"sessionKey": p.Session, "agentId": "main", "maxChars": 8000},
		"sessions.list": {"includeGlobal": true, "includeUnknown": false, "limit": 50, "agentId": "main", "configuredAgentsOnly": true},
		"models.list":   {"agentId": "main", "view": "configured"},
	}
	for _, method := range p.opening {
		if shapes[method] != "" {
			p.Call(method, params[method])
		} else {
			Equal(t, "the refusal", p.Refused(method, nil), "INVALID_REQUEST: unknown method: "+method)
		}
	}
}

// Call returns the answer to a request of the operator socket.
func (p *Phone) Call(method string, params Object) Object {
	p.gateway.T.Helper()
	return decodeAsApps(p.gateway.T, method, p.Operator.Request(method, params))
}

// Refused returns the code and the message with which a request is refused.
func (p *Phone) Refused(method string, params Object) string {
	p.gateway.T.Helper()
	response := p.Operator.Request(method, params)
	Equal(p.gateway.T, "the success of "+method, response["ok"], any(false))
	return response.Text("error.code") + ": " + response.Text("error.message")
}

// Send sends a message in the phone's Session.
func (p *Phone) Send(runID, message string, attachments ...Object) Object {
	p.gateway.T.Helper()
	return p.Call("chat.send", Object{
		"sessionKey": p.Session, "agentId": "main", "message": message, "idempotencyKey": runID, "attachments": attachments,
		"thinking": "off", "timeoutMs": 30000, "expectedSessionRoutingContract": "per-sender|main|main",
	})
}

// History returns that of the phone's Session.
func (p *Phone) History() Object {
	p.gateway.T.Helper()
	return p.Call("chat.history", Object{"sessionKey": p.Session, "agentId": "main"})
}

// Reply is what an app has made of a run's events.
type Reply struct {
	// State is that of the last chat event, and Text its message or error.
	State, Text string
	// Streamed is the text of the last agent event, and Deltas all of deltaText.
	Streamed, Deltas string
}

// Hear follows a run until a chat event has the state or ends it. Like Android, it fails at
// another spelling of its Session, and at an agent event that ends the run too early.
func (p *Phone) Hear(runID, state string) (reply Reply) {
	t := p.gateway.T
	t.Helper()
	for {
		frame := p.Operator.Await("an event of "+runID, func(f Object) bool { return f["type"] == "event" && f.Text("payload.runId") == runID })
		event := decodeAsApps(t, frame.Text("event"), frame)
		Equal(t, "the session", event.Text("sessionKey"), p.Session)
		switch event.Text("stream") {
		case "assistant":
			reply.Streamed = event.Text("data.text")
		case "lifecycle":
			Equal(t, "the phase before the chat event's end", event.Text("data.phase"), "start")
		case "":
			reply.State, reply.Text = event.Text("state"), event.Text("message.content.0.text")+event.Text("errorMessage")
			reply.Deltas += event.Text("deltaText")
			if reply.State == state || reply.State != "delta" {
				return reply
			}
		}
	}
}

// AwaitInvoke returns the next command for the phone's node socket.
func (p *Phone) AwaitInvoke() Object {
	p.gateway.T.Helper()
	const name = "node.invoke.request"
	return decodeAsApps(p.gateway.T, name, p.Node.Await(name, func(frame Object) bool { return frame["event"] == name }))
}

// Unheard returns the messages that the operator socket has got so far, and nobody has taken.
func (p *Phone) Unheard() string {
	p.gateway.T.Helper()
	p.Call("health", nil)
	return JSON(p.Operator.skipped)
}
