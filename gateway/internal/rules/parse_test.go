package rules_test

import (
	"os"
	"regexp"
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestAMalformedRuleIsNamedWithItsCause(t *testing.T) {
	const run, on = `do: [{run: "true"}]`, `on: "a:t", `
	step := func(text string) string { return on + `do: [{` + text + `}]` }
	for rule, cause := range map[string]string{
		on + `coolDown: "1s", ` + run:                  `unknown key "coolDown": the keys here are name, on`,
		run:                                            `either "on" or "schedule"`,
		on + `schedule: "@daily", ` + run:              `not both`,
		`on: "doorbell", ` + run:                       `node:reading`,
		`on: "a:Node.Offline", ` + run:                 `cannot name a reading`,
		`on: "a:node.pending", ` + run:                 `write *:node.pending`,
		on + `if: "value >", ` + run:                   `does not compile`,
		on + `if: "celsius > 3", ` + run:               `unknown name celsius`,
		on + `if: "node", ` + run:                      `expected bool`,
		on + `if: "all(value, # > 1)", ` + run:         `does not compile`,
		on + `edge: true, ` + run:                      `edge needs`,
		on + `for: "1m", ` + run:                       `for needs`,
		on + `cooldown: 10, ` + run:                    `cooldown must be a time with its unit`,
		on + `cooldown: "-1s", ` + run:                 `cooldown must be a time`,
		on + `do: []`:                                  `at least one step`,
		`schedule: "0 0 30 2 *", ` + run:               `never comes`,
		`schedule: "TZ=UTC", ` + run:                   `time zone`,
		`schedule: "@every -5s", ` + run:               `at least 1s`,
		`schedule: " ", ` + run:                        `five fields`,
		`schedule: "0 0 7 * * *", ` + run:              `five fields`,
		`on: "*:node.pending", do: [{agent: "x"}]`:     `no agent step`,
		`schedule: "@daily", do: [{invoke: "self:x"}]`: `self is the node that fired`,

		step(`webhok: "https://h/SECRET"`):                                 `step 1: a step has exactly one of`,
		step(`webhook: "https://h/SECRET%zz"`):                             `valid URL`,
		step(`webhook: "ftp://h/SECRET"`):                                  `valid URL`,
		step(`webhook: "https://h/SECRET/{{value}}"`):                      `only in params and body`,
		step(`webhook: "https://h", headers: {SECRET: "{{value}}"}`):       `only in params and body`,
		step(`webhook: "https://h", headers: {SECRET: "SECRET\n"}`):        `line break`,
		step(`webhook: "https://h", headers: {SECRET: 1}`):                 `values are strings`,
		step(`invoke: "a:light.*"`):                                        `wildcard`,
		step(`invoke: "a:x", params: "{{value}}"`):                         `params must be an object`,
		step(`invoke: "a:x", params: {"{{name}}": 1}`):                     `only in a value`,
		step(`invoke: "a:x", params: {v: "{{value"}`):                      `has no "}}"`,
		step(`invoke: "a:system.run", params: {command: ["{{value}}"]}`):   `cannot have a placeholder`,
		step(`invoke: "a:canvas.eval", params: {javaScript: "{{value}}"}`): `cannot have a placeholder`,
		step(`invoke: "a:file.get", params: {path: "\u007b{value}}"}`):     `cannot have a placeholder`,
		step(`run: ["echo", "{{value}}"]`):                                 `on stdin`,
		step(`agent: "x", mayCall: ["camera.snap"]`):                       `node:command`,

		step(`webhook: "https://h", body: '{"v": "{{value}}"}', headers: {"content-type": "application/json"}`): `write the body as an object`,
	} {
		_, err := parse(`[{name: "r", ` + rule + `}]`)
		Fails(t, err, `rule "r": `, cause)
		Lacks(t, err.Error(), "SECRET")
	}
	for list, cause := range map[string]string{
		`{}`:                   "rules must be a list",
		`[1]`:                  "rule number 1: it must be an object",
		`[{` + on + run + `}]`: "rule number 1: it needs a name",
		`[{name: "r", ` + on + run + `}, {name: "r", ` + on + run + `}]`: "the same name",
	} {
		_, err := parse(list)
		Fails(t, err, cause)
	}
}

func TestTheRulesInTheManualAreWellFormed(t *testing.T) {
	page, err := os.ReadFile("../../../docs/rules.md")
	Check(t, err)
	example := regexp.MustCompile(`(?s)\{ rules: (\[.*?\n\]) \}`).FindSubmatch(page)
	Equal(t, "the rules", len(mustParse(t, string(example[1]))), 4)
}

func TestWhatAPlaceholderInsertsStaysAValue(t *testing.T) {
	for _, c := range []struct{ params, value, want string }{
		{`{MixedCase: 18446744073709551617, "a.b": 1.10, plus: +9007199254740993}`, `1`, `{"MixedCase":18446744073709551617,"a.b":1.10,"plus":9007199254740993}`},
		{`{v: "{{value}}"}`, `{"id":18446744073709551617}`, `{"v":{"id":18446744073709551617}}`},
		{`{v: ["{{ value.id }}", "#{{value.id}}"]}`, `{"id":18446744073709551617}`, `{"v":[18446744073709551617,"#18446744073709551617"]}`},
		{`{v: "{{value + 2}}", odd: "{{value % 2 == 1}}"}`, `9007`, `{"v":9009,"odd":true}`},
		{`{v: "<{{value}}>"}`, `"\",\"admin\":true {{nodeId}}\n"`, `{"v":"<\",\"admin\":true {{nodeId}}\n>"}`},
		{`{v: "{{value?.missing}}", b: '{{"{{"}}x}}'}`, `{}`, `{"v":null,"b":"{{x}}"}`},
		{`{v: "{{value.x}} {{value.x + 0}}"}`, `{"x":1,"x":2}`, `{"v":"1 1"}`},
		{`{v: "{{result.Big}} {{result.small * 2}} {{rule}} {{name}}"}`, `1`, `{"v":"18446744073709551617 4 r t"}`},
	} {
		inBubble(t, `[{name: "r", on: "horn:t", do: [{invoke: "self:sound"}, {invoke: "self:sound", params: `+c.params+`}]}]`, func(r *rig) {
			r.emit("horn", "t", c.value)
			r.expect("with "+c.params, "{}", c.want)
		})
	}
}

func TestAFailingPlaceholderStopsTheSteps(t *testing.T) {
	inBubble(t, `[{name: "r", on: "horn:t", do: [{invoke: "self:sound", params: {v: "{{value.x.y}}"}}, {invoke: "self:sound"}]}]`, func(r *rig) {
		r.emit("horn", "t", `"{\"x\":{\"y\":1}}"`)
		r.expect("after the failure")
		Contains(r.t, r.rule(0).Last.Error, `step 1 (invoke self:sound): the placeholder "value.x.y" failed`)
	})
}
