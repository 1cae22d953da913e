package rules_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

const byA, byB = `{"n":"a"}`, `{"n":"b"}`

func TestAnEdgeCountsForEachNodeAndOutlivesAKill(t *testing.T) {
	inBubble(t, `[{name: "hot", on: "*:t", if: "value > 30", edge: true, `+sounds+`}]`, func(r *rig) {
		r.add("a", "b")
		r.emit("a", "t", "31")
		r.emit("a", "t", "32")
		r.emit("b", "t", "33")
		r.expect("when it turns true", byA, byB)

		r.killAndStart(time.Second)
		r.emit("a", "t", "34")
		r.emit("a", "t", `"broken"`)
		r.emit("a", "t", "35")
		r.expect("while it stays true")
		Equal(r.t, "the failures", r.rule(0).Counts.ConditionErrors, 1)
		Contains(r.t, r.rule(0).ConditionError.Detail, "string > int")

		r.emitAged("a", "t", "20", time.Hour)
		r.emitAged("a", "t", "40", time.Hour)
		r.expect("for old readings")
		Equal(r.t, "the old readings", r.rule(0).Counts.Stale, 2)
		r.emit("a", "t", "41")
		r.expect("after an old reading was false", byA)
	})
}

func TestAMarkIsWrittenBeforeItsFiring(t *testing.T) {
	inBubble(t, `[{name: "bell", on: "a:ring", cooldown: "1h", `+sounds+`}]`, func(r *rig) {
		r.add("a")
		var written []byte
		r.setReaction(func(string) bool {
			written, _ = os.ReadFile(r.home.Path("rules.journal"))
			return true
		})
		r.emit("a", "ring", "null")
		Contains(r.t, string(written), "firedAt")
	})
}

func TestACooldownStaysWithAPairing(t *testing.T) {
	inBubble(t, `[{name: "bell", on: "*:ring", cooldown: "10m", `+sounds+`}]`, func(r *rig) {
		r.add("a", "b")
		r.emit("a", "ring", "null")
		r.emit("b", "ring", "null")
		r.expect("at first", byA, byB)
		r.killAndStart(5 * time.Minute)
		_, _, err := r.registry.Rotate("a")
		Check(r.t, err)
		_, err = r.registry.Revoke("b")
		Check(r.t, err)
		r.add("b")
		r.emit("a", "ring", "null")
		r.emit("b", "ring", "null")
		r.expect("within the cooldown", byB)
		time.Sleep(5 * time.Minute)
		r.emit("a", "ring", "null")
		r.expect("after it", byA)
		time.Sleep(12 * time.Minute)
		Equal(r.t, "the lanes that are left", r.Lanes(), 0)
	})
}

func TestForWaitsUntilTheConditionHasLasted(t *testing.T) {
	inBubble(t, `[{name: "open", on: "a:door", if: "value > 0", for: "5m", edge: true, do: [{invoke: "horn:sound", params: {v: "{{value}}"}}]}]`, func(r *rig) {
		r.add("a")
		r.emit("a", "door", "1")
		time.Sleep(4 * time.Minute)
		r.emit("a", "door", "0")
		r.emit("a", "door", "2")
		time.Sleep(2 * time.Minute)
		r.killAndStart(time.Minute)
		r.emit("a", "door", "3")
		time.Sleep(2*time.Minute - time.Second)
		r.expect("too soon")
		time.Sleep(time.Second)
		r.expect("after five minutes", `{"v":3}`)
		r.killAndStart(time.Minute)
		r.emit("a", "door", "4")
		time.Sleep(time.Hour)
		r.expect("afterwards")
	})
}

func TestForWithoutEdgeFiresOnLaterReadings(t *testing.T) {
	inBubble(t, `[{name: "open", on: "a:door", if: "value", for: "5m", `+sounds+`}]`, func(r *rig) {
		r.add("a")
		r.emit("a", "door", "true")
		r.emit("a", "door", "true")
		time.Sleep(time.Hour)
		r.expect("after the wait", byA)
		r.emit("a", "door", "true")
		r.expect("on the next reading", byA)
	})
}

func TestOnlineAndOfflineTakeTurns(t *testing.T) {
	const says = `do: [{invoke: "horn:sound", params: {e: "{{name}}"}}]`
	const online, offline = `{"e":"node.online"}`, `{"e":"node.offline"}`
	inBubble(t, `[{name: "on", on: "a:node.online", `+says+`}, {name: "off", on: "a:node.offline", `+says+`},
		{name: "any", on: "a:*", `+says+`}, {name: "glob", on: "a:node.*", `+says+`}]`, func(r *rig) {
		r.add("a")
		first := r.connect("a")
		r.expect("on connecting", online)
		second := r.connect("a")
		r.disconnect(first)
		r.expect("on displacing")
		r.disconnect(second)
		r.disconnect(second)
		r.expect("on disconnecting", offline)

		third := r.connect("a")
		r.expect("on connecting again", online)
		r.Stop()
		r.disconnect(third)
		r.stop()
		r.start()
		time.Sleep(time.Minute)
		r.connect("a")
		time.Sleep(time.Hour)
		r.expect("around a restart")

		r.killAndStart(time.Hour)
		time.Sleep(2*time.Minute - time.Second)
		r.expect("before two minutes")
		time.Sleep(time.Second)
		r.expect("after two minutes", offline)
		r.killAndStart(0)
		time.Sleep(time.Hour)
		r.expect("after another restart")

		last := r.connect("a")
		r.expect("when it is back", online)
		_, err := r.registry.Revoke("a")
		Check(r.t, err)
		r.disconnect(last)
		r.expect("on revoking")
		Contains(r.t, r.rule(3).Warnings[1], "a wildcard covers only readings")
	})
}

func TestANodeMustStayOffline(t *testing.T) {
	inBubble(t, `[{name: "lost", on: "*:node.offline", for: "5m", `+sounds+`}]`, func(r *rig) {
		r.add("a", "b", "c")
		r.disconnect(r.connect("a"))
		time.Sleep(4 * time.Minute)
		link := r.connect("a")
		time.Sleep(time.Hour)
		r.expect("for a short absence")

		r.disconnect(link)
		r.disconnect(r.connect("b"))
		r.disconnect(r.connect("c"))
		time.Sleep(time.Minute)
		r.killAndStart(time.Hour)
		time.Sleep(time.Minute)
		r.connect("b")
		_, err := r.registry.Revoke("c")
		Check(r.t, err)
		r.expect("while nodes may be on their way back")
		time.Sleep(time.Minute)
		r.expect("for the one that is not back", byA)
	})
}

func TestAfterAStartAnInvokeWaitsForItsNode(t *testing.T) {
	inBubble(t, `[{name: "bell", on: "a:ring", do: [{invoke: "b:sound"}]}]`, func(r *rig) {
		r.add("a", "b")
		r.connect("b")
		time.Sleep(time.Second)
		r.killAndStart(0)
		r.emit("a", "ring", "null")
		time.Sleep(3 * time.Second)
		link := r.connect("b")
		time.Sleep(time.Second)
		r.expect("once it is back", "{}")
		r.disconnect(link)
		r.emit("a", "ring", "null")
		Contains(r.t, r.rule(0).Last.Error, "is offline")
	})
}

func TestStrangersFireOnceAMinuteInAll(t *testing.T) {
	inBubble(t, `[{name: "knock", on: "*:node.pending", `+sounds+`}]`, func(r *rig) {
		for _, id := range []string{"a", "x", "y", "b", "z"} {
			r.Pending(pairing.Request{Declaration: pairing.Declaration{NodeID: id}})
			time.Sleep(20 * time.Second)
		}
		r.expect("in 100 seconds", byA, byB)
	})
}

func TestReloadingDisturbsOnlyWhatChanged(t *testing.T) {
	const twoSteps = `{name: "slow", on: "a:go", do: [{invoke: "horn:sound"}, {invoke: "horn:sound"}]}`
	const edge = `{name: "hot", on: "a:t", if: "value > 30", edge: true, `
	inBubble(t, `[`+twoSteps+`, `+edge+sounds+`}]`, func(r *rig) {
		r.add("a")
		r.emit("a", "t", "31")
		r.setReaction(func(string) bool { time.Sleep(time.Second); return true })
		r.emit("a", "go", "1")
		r.emit("a", "go", "2")
		r.set(`[` + edge + sounds + `}]`)
		time.Sleep(time.Minute)
		r.expect("up to the removal", byA, "{}")
		Equal(r.t, "the firings of the unchanged rule", r.rule(0).Counts.Fired, 1)

		r.set(`[` + edge + `do: [{invoke: "horn:sound"}]}]`)
		r.emit("a", "t", "32")
		r.expect("after an edit of the steps")
		r.set(`[{name: "hot", on: "a:t", if: "value > 31", edge: true, ` + sounds + `}]`)
		r.emit("a", "t", "32")
		time.Sleep(time.Second)
		r.expect("after an edit of the condition", byA)
	})
}

func TestATrialLeavesTheRulesStateAlone(t *testing.T) {
	inBubble(t, `[{name: "hot", on: "a:t", if: "value > 30", edge: true, cooldown: "1h", `+sounds+`}]`, func(r *rig) {
		r.add("a")
		for value, status := range map[string]api.RuleStatus{"31": api.RuleOK, "29": api.RuleSkipped, "{}": api.RuleFailed} {
			outcome, err := r.Try(r.t.Context(), access.Operator(), api.RunRuleParams{Name: "hot", Value: []byte(value)})
			Check(r.t, err)
			Equal(r.t, "the outcome for "+value, outcome.Status, status)
		}
		_, err := r.Try(r.t.Context(), access.Operator(), api.RunRuleParams{Name: "hot", Node: "horn"})
		Fails(r.t, err, `does not cover "horn"`)
		r.emit("a", "t", "31")
		r.expect("of the trial and the reading", byA, byA)
	})
}

func TestRulesGoOnWhileTheJournalCannotBeWritten(t *testing.T) {
	inBubble(t, `[{name: "bell", on: "a:ring", cooldown: "1h", `+sounds+`}]`, func(r *rig) {
		r.add("a")
		obstacle := r.home.Path("rules.journal.new")
		Check(r.t, os.Mkdir(obstacle, 0o700))
		r.killAndStart(0)
		r.emit("a", "ring", "null")
		r.expect("without a journal", byA)
		_, err := r.Status()
		Fails(r.t, err, "a restart would forget")

		Check(r.t, os.Remove(obstacle))
		time.Sleep(2 * time.Second)
		_, err = r.Status()
		Check(r.t, err)
		r.killAndStart(0)
		r.emit("a", "ring", "null")
		r.expect("once it has caught up")
	})
}

func TestTheJournalStaysSmall(t *testing.T) {
	inBubble(t, `[{name: "open", on: "a:door", if: "value != 0", for: "1h", `+sounds+`}]`, func(r *rig) {
		r.add("a")
		for range 600 {
			r.emit("a", "door", `"`+strings.Repeat("x", 16_000)+`"`)
			time.Sleep(100 * time.Millisecond)
			r.emit("a", "door", "0")
		}
		info, err := os.Stat(r.home.Path("rules.journal"))
		Check(r.t, err)
		if info.Size() > 5<<20 {
			r.t.Errorf("the journal has %d bytes", info.Size())
		}
	})
}
