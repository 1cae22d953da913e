package rules_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

func TestAMissingMemberFailsUnlessItIsGuarded(t *testing.T) {
	inBubble(t, `[]`, func(r *rig) {
		const value = `{"state": "open", "on": true, "none": null, "in": {"n": 1}, "list": [{"n": 2}]}`
		try := func(rule string) api.RuleOutcome {
			r.set(`[{name: "r", on: "horn:t", ` + rule + `}]`)
			outcome, err := r.Try(r.t.Context(), access.Operator(), api.RunRuleParams{Name: "r", Value: []byte(value)})
			Check(r.t, err)
			return outcome
		}
		for _, condition := range []string{
			`value.x != "closed"`, `value.x == "open"`, `value["x"] != 1`, `value.list[0].x != 1`, `value.x in ["a"]`, `(value.y ?? value.x) != 1`,
		} {
			Contains(r.t, try(fmt.Sprintf(`if: %q, %s`, condition, sounds)).Detail, `no member "x"`)
		}
		for _, condition := range []string{
			`value.on`, `value.state == "open"`, `value.none != 1`, `value.list[-1].n == 2`, `value["in"].n + 1 == 2`,
			`value?.x != 1`, `value.x?.y != 1`, `(value.x ?? value.y ?? 3) == 3`, `value.x == nil || value.x > 1`, `nil == value.x`, `!("x" in value)`,
		} {
			Equal(r.t, condition, try(fmt.Sprintf(`if: %q, %s`, condition, sounds)).Status, api.RuleOK)
		}
		Contains(r.t, try(`do: [{invoke: "horn:sound", params: {v: "{{value.x}}"}}]`).Detail, `no member "x"`)
	})
}

func TestAnEdgeThatTheCooldownDroppedIsNotUsedUp(t *testing.T) {
	for _, hold := range []string{"", `for: "1s", `} {
		inBubble(t, `[{name: "leak", on: "a:wet", if: "value == 1", edge: true, cooldown: "1m", `+hold+sounds+`}]`, func(r *rig) {
			r.add("a")
			emit := func(values ...string) {
				for _, value := range values {
					r.emit("a", "wet", value)
					time.Sleep(2 * time.Second)
				}
			}
			emit("1", "0", "1", "1")
			r.expect("within the cooldown", byA)
			r.killAndStart(time.Minute)
			emit("1")
			r.expect("after it", byA)
			r.killAndStart(time.Minute)
			emit("1")
			r.expect("while the alarm lasts")
		})
	}
}

func TestARuleAtItsLimitHasAWarningUntilThatEnds(t *testing.T) {
	inBubble(t, `[{name: "r", on: "horn:t", `+sounds+`}]`, func(r *rig) {
		for range 300 {
			r.emit("horn", "t", "1")
			r.emit("horn", "t", "1")
			time.Sleep(time.Second)
		}
		status, _ := r.Status()
		Contains(r.t, status, `WARNING: rule "r": it has fired 60 times in a minute for "horn"`)
		time.Sleep(3 * time.Minute)
		Equal(r.t, "the warnings afterwards", len(r.Warnings()), 0)
	})
}

func TestOtherSpellingsOfATrigger(t *testing.T) {
	inBubble(t, `[{name: "typo", on: "a:node.ofline", `+sounds+`}, {name: "allow", on: "a:readings.t", `+sounds+`}]`, func(r *rig) {
		r.add("a")
		Contains(r.t, fmt.Sprint(r.Warnings()), `"node.ofline" is not node.online, node.offline`)
		r.emit("a", "t", "1")
		r.expect("for readings.t", byA)
		r.emit("a", "node.ofline", "1")
		Equal(r.t, "the warnings once there is such a reading", len(r.Warnings()), 0)
	})
}

func TestOldReadingsShareOneEntryInTheTrail(t *testing.T) {
	inBubble(t, `[{name: "r", on: "horn:t", if: "value > 0", `+sounds+`}]`, func(r *rig) {
		for i := range 100 {
			r.emitAged("horn", "t", fmt.Sprint(i), time.Hour)
		}
		time.Sleep(time.Minute)
		warnings, err := r.trail.List(audit.Filter{Kinds: []audit.Kind{audit.KindWarning}, Limit: 10})
		Check(r.t, err)
		Equal(r.t, "the entries", len(warnings), 1)
		Contains(r.t, warnings[0].Message, `"horn"`, "older than maxAge", ": 99,")
	})
}

func TestAWarningCountsEachMemberOfATagThatWouldFail(t *testing.T) {
	inBubble(t, `[{name: "a", on: "horn:door", do: [{invoke: "@all:sound"}]}, {name: "b", on: "horn:door", do: [{invoke: "@all:blink"}]}]`, func(r *rig) {
		r.add("bell", "chime", "siren")
		_, err := r.registry.Tag(r.registry.Nodes(), []string{"all"})
		Check(t, err)
		Equal(t, "warnings while all may sound", len(r.rule(0).Warnings), 0)
		for _, id := range []string{"siren", "chime"} {
			_, err := r.registry.Ungrant(id, pairing.Grant{Commands: []string{"sound"}})
			Check(t, err)
		}
		Contains(t, r.rule(0).Warnings[0], "2 nodes", `"chime"`)
		Contains(t, r.rule(1).Warnings[0], "4 nodes", `"bell"`)
	})
}
