package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func setupCode(g *Gateway) Object {
	join, err := discovery.ParseJoinURL(Do(g, api.Invite, api.InviteParams{}).URL)
	Check(g.T, err)
	return Object{"bootstrapToken": join.Secret}
}

// joinByCode returns a device's node socket, and the credentials of both its roles.
func joinByCode(g *Gateway, d *Device) (socket *Socket, node, operator Object) {
	g.T.Helper()
	socket, welcome := d.Enter(g.T, g.Address, "node", setupCode(g))
	Equal(g.T, "the refusal", welcome["error"], nil)
	socket.Request("node.pending.pull", nil)
	return socket, Object{"token": welcome.Text("payload.auth.deviceToken")}, Object{"token": welcome.Text("payload.auth.deviceTokens.0.deviceToken")}
}

func refusalOf(g *Gateway, d *Device, role string, auth Object) string {
	g.T.Helper()
	socket, response := d.Enter(g.T, g.Address, role, auth)
	Equal(g.T, "the close", socket.AwaitClose(), websocket.StatusPolicyViolation)
	return response.Text("error.details.code")
}

func TestAnOpenClawNodePairsByApprovalAndComesBack(t *testing.T) {
	g := Start(t)
	host := NewDevice("host", "system.which", "system.run", "file.write", "browser.proxy", "dir.list")
	host.TLS = true
	_, first := host.Enter(t, g.Address, "node", nil)
	_, second := host.Enter(t, g.Address, "node", Object{"token": "a secret of another gateway"})
	request := g.Pending(1)[0]
	Equal(t, "the requests", []string{first.Text("error.details.requestId"), second.Text("error.details.requestId")}, []string{request.ID, request.ID})
	Contains(t, first.Text("error.details.actionCommand"), "nodegate nodes approve "+request.ID)
	g.Approve()

	socket, welcome := host.Enter(t, g.Address, "node", nil)
	token := Object{"deviceToken": welcome.Text("payload.auth.deviceToken")}
	socket.Request("node.event", Object{"event": "node.host.stats", "payloadJSON": "{}"})
	Equal(t, "the grants", Do(g, api.Describe, api.NodeParams{Node: host.ID}).Granted, []string{"dir.list", "system.which"})
	g.Pending(0)
	Equal(t, "another method", socket.Request("chat.send", nil).Text("error.message"), "unknown method: chat.send")

	g.Restart()
	socket, welcome = host.Enter(t, g.Address, "node", token)
	Equal(t, "the token", welcome.Text("payload.auth.deviceToken"), token.Text("deviceToken"))
	Do(g, api.Revoke, api.NodeParams{Node: host.ID})
	Equal(t, "the close", socket.AwaitClose(), websocket.StatusCode(4001))
	Equal(t, "the refusal", refusalOf(g, host, "node", token), "AUTH_DEVICE_TOKEN_MISMATCH")
}

func TestAnOldHostIsHeldUntilItsApproval(t *testing.T) {
	g := Start(t)
	host := NewDevice("host")
	socket := host.Open(t, g.Address)
	params := host.Connect(socket.Challenge, "node", nil)
	params["maxProtocol"] = 3
	socket.Send(Object{"type": "req", "id": "c", "method": "connect", "params": params})
	g.Approve()
	welcome, err := socket.Next()
	Check(t, err)
	Equal(t, "the protocol", welcome.Get("payload.protocol"), any(3.0))
}

func TestInvokesOverOpenClaw(t *testing.T) {
	g := Start(t)
	phone := NewDevice("phone", "system.run", "say")
	phone.SignsV2, phone.SendsBinary = true, true
	socket, _, _ := joinByCode(g, phone)
	long := strings.Repeat("é\\n", 1<<20)
	for _, c := range []struct {
		params string
		result Object
		want   string
	}{
		{`{}`, Object{"payloadJSON": `{"n":9007199254740993}`}, `{"n":9007199254740993}`},
		{`{}`, Object{"payload": Object{"on": true}, "type": "hello"}, `{"on":true}`},
		{`{"text":"` + long + `"}`, Object{"payloadJSON": `"` + long + `"`}, `"` + long + `"`},
		{`{}`, Object{"payload": strings.Repeat("x", 1<<20)}, `"` + strings.Repeat("x", 1<<20) + `"`},
	} {
		end := g.Invoke(api.InvokeParams{Node: phone.ID, Command: "say", Params: []byte(c.params), TimeoutMs: 45_000})
		invoke := socket.AwaitEvent("node.invoke.request")
		Equal(t, "the invoke", []any{invoke["nodeId"], invoke["timeoutMs"], invoke["paramsJSON"] == c.params}, []any{phone.ID, 45_000.0, true})
		socket.Answer(invoke, c.result)
		result, err := end()
		Check(t, err)
		if string(result.Payload) != c.want {
			t.Errorf("the result is %.100s, want %.100s", result.Payload, c.want)
		}
	}

	run := api.InvokeParams{Node: phone.ID, Command: "system.run"}
	run.Params = []byte(`{"command":["id"],"approved":true,"\u0061pprovalDecision":"allow-always","systemRunPlan":{}}`)
	Do(g, api.Grant, api.GrantParams{Node: phone.ID, Commands: []string{"*"}})
	_, err := g.Invoke(run)()
	Fails(t, err, "is not granted")
	Do(g, api.Grant, api.GrantParams{Node: phone.ID, Commands: []string{"system.run"}})
	end := g.Invoke(run)
	invoke := socket.AwaitEvent("node.invoke.request")
	Equal(t, "the params", invoke.Text("paramsJSON"), `{"agentId":"main","command":["id"]}`)
	socket.Answer(invoke, Object{"error": Object{"code": "UNAVAILABLE", "message": "SYSTEM_RUN_DENIED"}})
	_, err = end()
	Fails(t, err, "SYSTEM_RUN_DENIED")
}

func TestASignatureAloneGetsNothing(t *testing.T) {
	g := Start(t)
	phone := NewDevice("phone", "camera.snap")
	own, node, operator := joinByCode(g, phone)

	// Whoever relays a challenge to the phone gets a signature, but not the token.
	Equal(t, "a node socket", refusalOf(g, phone, "node", nil), "PAIRING_REQUIRED")
	Equal(t, "its request", g.Pending(1)[0].Kind, api.KindReplace)
	Equal(t, "an operator socket", refusalOf(g, phone, "operator", nil), "AUTH_TOKEN_MISSING")
	Equal(t, "the other role's token", refusalOf(g, phone, "node", operator), "PAIRING_REQUIRED")
	Equal(t, "another key", refusalOf(g, NewDevice("other"), "operator", operator), "AUTH_TOKEN_MISSING")

	for change, want := range map[string]string{
		"nonce": "DEVICE_AUTH_NONCE_MISMATCH", "id": "DEVICE_AUTH_DEVICE_ID_MISMATCH",
		"signature": "DEVICE_AUTH_SIGNATURE_INVALID", "publicKey": "DEVICE_AUTH_PUBLIC_KEY_INVALID",
	} {
		socket := phone.Open(t, g.Address)
		params := phone.Connect(socket.Challenge, "node", node)
		params["device"].(Object)[change] = own.Challenge["nonce"]
		Equal(t, "with another "+change, socket.Request("connect", params).Text("error.details.code"), want)
	}

	for _, frameType := range []string{"hello", "pair-request"} {
		impostor := g.Dial()
		impostor.Send(Object{"type": frameType, "nodeId": phone.ID, "token": node["token"]})
		impostor.ExpectError("FORBIDDEN")
	}
	g.Pending(1)
	Equal(t, "the phone is still in", own.Request("node.pending.pull", nil)["ok"], any(true))
}

func TestASetupCodeWorksOnceAndRenewsAPairedKey(t *testing.T) {
	g := Start(t)
	phone, code := NewDevice("phone", "camera.snap", "sms.send"), setupCode(g)
	old, welcome := phone.Enter(t, g.Address, "node", code)
	old.Request("node.pending.pull", nil)
	Equal(t, "the code again", refusalOf(g, phone, "node", code), "AUTH_BOOTSTRAP_TOKEN_INVALID")
	Do(g, api.Ungrant, api.GrantParams{Node: phone.ID, Commands: []string{"sms.send"}})

	joinByCode(g, phone)
	Equal(t, "the old socket", old.AwaitClose(), websocket.StatusCode(4001))
	Equal(t, "the old token", refusalOf(g, phone, "node", Object{"token": welcome.Text("payload.auth.deviceToken")}), "AUTH_DEVICE_TOKEN_MISMATCH")
	Equal(t, "the grants", Do(g, api.Describe, api.NodeParams{Node: phone.ID}).Granted, []string{"camera.snap"})
}

func TestTheOperatorSocketIsItsNodeAndNoMore(t *testing.T) {
	g := Start(t)
	phone := NewDevice("phone")
	node, _, credential := joinByCode(g, phone)
	operator, welcome := phone.Enter(t, g.Address, "operator", credential, "operator.admin")
	Equal(t, "the scopes", JSON(welcome.Get("payload.auth.scopes")), `["operator.read","operator.talk.secrets","operator.write"]`)
	Equal(t, "health", operator.Request("health", nil).Get("payload.ok"), any(true))
	for _, method := range []string{"config.set", "node.invoke", "node.invoke.result", "device.pair.approve"} {
		Equal(t, "the refusal", operator.Request(method, nil).Text("error.message"), "unknown method: "+method)
	}
	Equal(t, "the node socket stays", node.Request("node.pending.pull", nil)["ok"], any(true))
	Check(t, node.Close(websocket.StatusNormalClosure, ""))
	g.AwaitConnected(phone.ID, false)
	Do(g, api.Revoke, api.NodeParams{Node: phone.ID})
	Equal(t, "the close", operator.AwaitClose(), websocket.StatusCode(4001))
}

func TestWhatIsNoOpenClawNodeIsTurnedAway(t *testing.T) {
	g := Start(t)
	statusWith := func(origin string) int {
		options := &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}}
		socket, response, err := websocket.Dial(t.Context(), "ws://"+g.Address, options) //nolint:bodyclose // Dial does.
		if err == nil {
			Check(t, socket.CloseNow())
		}
		return response.StatusCode
	}
	for origin, want := range map[string]int{"https://page.example": 403, "null": 403, "http://127.0.0.1:8080": 403, "http://" + g.Address: 101} {
		Equal(t, origin, statusWith(origin), want)
	}

	host := NewDevice("host")
	socket := host.Open(t, g.Address)
	socket.Send(Object{"type": "hello", "nodeId": "pi", "token": g.Add("pi")})
	Equal(t, "the Bridge's hello", socket.AwaitClose(), websocket.StatusPolicyViolation)
	socket = host.Open(t, g.Address)
	socket.Send(Object{"type": "req", "params": strings.Repeat("x", 40<<10)})
	Equal(t, "a long message", socket.AwaitClose(), websocket.StatusMessageTooBig)
	socket = host.Open(t, g.Address)
	Equal(t, "a later version", socket.Request("connect", Object{"minProtocol": 5, "maxProtocol": 5}).Text("error.details.code"), "PROTOCOL_MISMATCH")

	g.Config.OpenClaw = config.Switch{}
	g.Restart()
	Equal(t, "switched off", statusWith("http://"+g.Address), 400)
}

func TestWhatAnOpenClawNodeSendsIsStoredOnlyIfNamed(t *testing.T) {
	g := Start(t, func(c *config.Config) { c.Readings.Keep = config.Rules{"*:node.host.*"} })
	socket, _, _ := joinByCode(g, NewDevice("phone"))
	for _, event := range []string{"notifications.changed", "node.host.stats"} {
		answer := socket.Request("node.event", Object{"event": event, "payload": Object{"text": "a secret"}})
		Equal(t, "it is handled", answer.Get("payload.handled"), any(true))
	}
	stored := Do(g, api.LatestReadings, api.ReadingsParams{}).Readings
	Equal(t, "what is stored", []any{len(stored), stored[0].Name}, []any{1, "node.host.stats"})
	Lacks(t, g.Log(), "a secret")
}

func TestAnUnknownCommandOfAnOpenClawNodeIsDangerous(t *testing.T) {
	g := Start(t)
	NewDevice("host", "system.which", "never.heard.of", "system.run").Enter(t, g.Address, "node", nil)
	request := g.Pending(1)[0]
	Equal(t, "the request", [][]string{request.Dangerous, request.ByNameOnly}, [][]string{{"never.heard.of"}, {"system.run"}})
}

func TestARevokedDeviceIsToldToBeUnblocked(t *testing.T) {
	g := Start(t)
	host, spent := NewDevice("host"), setupCode(g)
	socket, welcome := host.Enter(t, g.Address, "node", spent)
	socket.Request("node.pending.pull", nil)
	for _, code := range []Object{spent, {"bootstrapToken": "unknown"}} {
		_, refused := host.Enter(t, g.Address, "node", code)
		message := refused.Text("error.message")
		Equal(t, "the advice", []int{strings.Count(message, "nodes invite"), strings.Count(message, "nodes invite --openclaw")}, []int{1, 1})
	}
	Do(g, api.Revoke, api.NodeParams{Node: host.ID})
	fresh := setupCode(g)
	for _, auth := range []Object{{"token": welcome.Text("payload.auth.deviceToken")}, fresh} {
		_, refused := host.Enter(t, g.Address, "node", auth)
		for _, field := range []string{"message", "details.userMessage", "details.actionCommand"} {
			Contains(t, refused.Text("error."+field), "nodegate nodes unblock "+host.ID)
			Lacks(t, refused.Text("error."+field), "nodes invite")
		}
	}
	Do(g, api.Unblock, api.NodeParams{Node: host.ID})
	_, welcome = host.Enter(t, g.Address, "node", fresh)
	Equal(t, "the answer", welcome.Text("payload.type"), "hello-ok")
}

func TestAHostsHeartbeatIsAcknowledged(t *testing.T) {
	g := Start(t)
	socket, _, _ := joinByCode(g, NewDevice("host"))
	Equal(t, "the answer", socket.Request("node.invoke.progress", Object{"invokeId": "1", "seq": 0, "chunk": ""})["ok"], any(true))
}

func TestTheOperatorIsToldWhatAnOpenClawNodeCanDo(t *testing.T) {
	g := Start(t)
	host := NewDevice("host", "file.fetch", "system.run", "system.which")
	joinByCode(g, host)
	Equal(t, "the dangerous", Do(g, api.Describe, api.NodeParams{Node: host.ID}).Dangerous, []string{"file.fetch", "system.run"})
	Contains(t, JSON(Do(g, api.Grant, api.GrantParams{Node: host.ID, Commands: []string{"system.*"}}).Warnings), "skipped", "system.run")
	_, err := Try(g, api.Grant, api.GrantParams{Node: host.ID, Commands: []string{"system.r*"}})
	Fails(t, err, "only by name")
	Equal(t, "the warnings", len(Do(g, api.Grant, api.GrantParams{Node: host.ID, Commands: []string{"system.*", "system.run"}}).Warnings), 0)

	refusalOf(g, host, "operator", nil)
	Eventually(t, "the refusal has its own reason", func() bool {
		return strings.Contains(JSON(Do(g, api.ListEvents, api.EventsParams{})), "no-operator-token")
	})
}
