package gateway_test

import (
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func withRules(text string) func(*config.Config) {
	return func(c *config.Config) { c.Rules = config.JSON(text) }
}

// awaitRule returns the first rule once it has fired that often.
func awaitRule(g *Gateway, fired int64) (rule api.Rule) {
	g.T.Helper()
	Eventually(g.T, "the rule fires", func() bool {
		rule = Do(g, api.ListRules, api.None{}).Rules[0]
		return rule.Counts.Fired >= fired
	})
	return rule
}

func TestAReadingMakesARuleInvokeAnotherNode(t *testing.T) {
	g := Start(t, withRules(`[{"name": "hot", "on": "shed:temperature", "if": "value.celsius > 30",
		"do": [{"invoke": "fan:fan.set", "params": {"Speed": "{{value.celsius}}", "why": "{{node}} is hot"}}]}]`))
	shed, fan := g.Connect("shed"), g.Connect("fan", "fan.set")
	shed.Emit("temperature", Object{"celsius": 20})
	shed.Emit("temperature", Object{"celsius": 31.5})
	invoke := fan.Expect("invoke")
	Equal(t, "the params", invoke.Text("paramsJSON"), `{"Speed":31.5,"why":"shed is hot"}`)
	fan.Answer(invoke, "{}")
	Equal(t, "the outcome", awaitRule(g, 1).Last.Status, api.RuleOK)

	events := Do(g, api.ListEvents, api.EventsParams{Kinds: []string{"fired", "invoked"}}).Events
	Equal(t, "the records", len(events), 2)
	Contains(t, events[0].Message, `rule "hot" invoked "fan.set" on "fan"`)
	Equal(t, "the interface", events[0].Via, "rule")
	Contains(t, events[1].Message, `rule "hot" fired on "temperature" of "shed": done`)
}
