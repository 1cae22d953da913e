package gateway_test

import (
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func report(socket *Socket, name string, payload Object) {
	socket.Request("node.event", Object{"event": name, "payloadJSON": JSON(payload)})
}

func TestOpenClawsEventsFireRulesAndAreStoredOnlyIfKept(t *testing.T) {
	g := Start(t, withRules(`[{"name": "relay", "on": "*:notifications.changed", "do": [{"invoke": "pi:show", "params": {"text": "{{value.text}}"}}]}]`),
		func(c *config.Config) {
			c.Readings.Keep, c.Readings.Ignore = config.Rules{"*:node.*"}, config.Rules{"*:node.presence.alive"}
		})
	pi, phone := g.Connect("pi", "show"), g.Join(NewDevice("phone"))
	report(phone, "notifications.changed", Object{"text": strings.Repeat("hunter2 ", 20_000)})
	report(phone, "notifications.changed", Object{"text": strings.Repeat("hunter2 ", 2_100)})
	report(phone, "notifications.changed", Object{"text": "hunter2"})
	report(phone, "node.presence.alive", Object{})
	report(phone, "node.host.stats", Object{"cpuCount": 2})
	shown := pi.Expect("invoke")
	Equal(t, "what the rule sent", shown.Text("paramsJSON"), `{"text":"hunter2"}`)
	pi.Answer(shown, "{}")
	awaitRule(g, 1)

	Do(g, api.Ungrant, api.GrantParams{Node: phone.Device.ID, Scopes: []string{"write"}})
	report(phone, "node.presence.alive", Object{})
	g.Restart()
	stored := JSON(Do(g, api.LatestReadings, api.ReadingsParams{}))
	Contains(t, stored, "node.host.stats")
	Lacks(t, stored, "notifications.changed", "node.presence.alive")
	Lacks(t, JSON(Do(g, api.ListEvents, api.EventsParams{}))+g.Log(), "hunter2", "refused")
}

func TestARulesPlaceholderCannotDriveAnOpenClawHost(t *testing.T) {
	g := Start(t, withRules(`[{"name": "open", "on": "*:link", "do": [{"invoke": "self:browser.proxy", "params": {"path": "{{value.to}}"}}]}]`))
	report(g.Join(NewDevice("host", "browser.proxy")), "link", Object{"to": "/x"})
	Eventually(t, "the firing has failed", func() bool {
		return strings.Contains(JSON(Do(g, api.ListEvents, api.EventsParams{})), "cannot have a placeholder")
	})

	script := g.Connect("pi", "browser.proxy")
	script.Emit("link", Object{"to": "/x"})
	Equal(t, "what a script of that name gets", script.Expect("invoke").Text("paramsJSON"), `{"path":"/x"}`)
}

func TestTheAgentNeedsExecuteForAnUnknownCommandOfOpenClaw(t *testing.T) {
	model := StartModel(t, func(r *ModelRequest) { r.Say("Hello.") })
	g := Start(t, model.Use, func(c *config.Config) { c.Agent.MayCall = config.Rules{"*:*"} })
	g.Join(NewDevice("host", "device.status", "brand.new", "file.write"))
	g.Connect("pi", "lamp.on")
	g.Connect("speaker").Emit("voice.transcript", Object{"text": "hello"})
	Eventually(t, "the model is asked", func() bool { return len(model.Requests()) > 0 })
	tools := JSON(model.Requests()[0].Body["tools"])
	Contains(t, tools, "device_status", "lamp_on")
	Lacks(t, tools, "brand_new", "file_write")
}

func TestAToolsResultIsReadAsItsOwnNodeGivesIt(t *testing.T) {
	model := StartModel(t, obedientModel)
	g := Start(t, model.Use, mayCall("*:*"))
	g.Join(NewDevice("phone", "photos.latest")) // Its id sorts first, and its result is an image.
	script, speaker := g.Connect("script", "photos.latest"), g.Connect("speaker")
	g.Grant("speaker", "execute")
	Equal(t, "the reply", order(speaker, `node_photos_latest {"node":"script"}`, script, `{"count":3}`), `{"count":3}`)
}
