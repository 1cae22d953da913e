//go:build unix

package rules_test

import (
	"os"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func tryRule(r *rig, name, value string) api.RuleOutcome {
	outcome, err := r.Try(r.t.Context(), access.Operator(), api.RunRuleParams{Name: name, Value: []byte(value)})
	Check(r.t, err)
	return outcome
}

func TestAProgramGetsTheFactsAndNoSecrets(t *testing.T) {
	t.Setenv("NODEGATE_AGENT_APIKEY", "SECRET")
	t.Setenv("ANTHROPIC_API_KEY", "SECRET")
	t.Setenv("OWN_TOKEN", "mine")
	r := newRig(t, `[{name: "r", on: "horn:t", do: [{invoke: "self:sound"}, {run: ["./note.sh", "$(x)"]},
		{invoke: "self:sound", params: {said: "{{result}}"}}]}]`, func() {})
	Contains(t, r.rule(0).Warnings[0], "was not found")
	Check(t, os.WriteFile(r.home.Path("note.sh"), []byte("#!/bin/sh\r\n"), 0o700))
	Contains(t, tryRule(r, "r", "1").Error, "CRLF")
	r.expect("before the failure", "{}")
	Check(t, os.WriteFile(r.home.Path("note.sh"), []byte("#!/bin/sh\ncat >notes; env >>notes; echo \"$1\"\n"), 0o700))
	Equal(t, "the outcome", tryRule(r, "r", `"a\nb"`).Status, api.RuleOK)
	r.expect("around the program", "{}", `{"said":"$(x)"}`)
	notes, err := os.ReadFile(r.home.Path("notes"))
	Check(t, err)
	Contains(t, string(notes), `{"rule":"r","node":"horn","nodeId":"horn","name":"t","atMs":`,
		`"value":"a\nb","result":{"Big":18446744073709551617,"small":2}}`+"\n", "OWN_TOKEN=mine", "NODEGATE_HOME="+string(r.home))
	Lacks(t, string(notes), "SECRET")
}

func TestAProgramHasLimits(t *testing.T) {
	const chatty = `{run: ["head", "-c", "2000000", "/dev/zero"]}`
	const text = `[{name: "hangs", on: "horn:t", do: [{run: ["sleep", "600"]}]}]`
	r := newRig(t, `[{name: "fails", on: "horn:t", do: [{run: ["sh", "-c", "echo oops >&2; exit 3"]}]},
		{name: "chatty", on: "horn:t", do: [`+chatty+`]}, {name: "passes", on: "horn:t", do: [`+chatty+`, {run: "cat"}]}]`, func() {})
	failed := tryRule(r, "fails", "1")
	Equal(t, "the failure", []string{failed.Error, failed.Detail}, []string{"step 1 (run sh): exit status 3", "oops"})
	Equal(t, "what others see of it", r.List(access.Principal{})[0].Last.Detail, "")
	Equal(t, "long output that nobody needs", tryRule(r, "chatty", "1").Status, api.RuleOK)
	Contains(t, tryRule(r, "passes", "1").Error, "more than 1 MiB")

	hanging := mustParse(t, text)
	hanging[0].LimitPrograms(50 * time.Millisecond)
	r.Set(hanging)
	Contains(t, tryRule(r, "hangs", "1").Error, "stopped after 50ms")
}
