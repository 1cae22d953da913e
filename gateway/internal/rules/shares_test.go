package rules_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/fleet"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

func TestAFloodDelaysNoOtherNode(t *testing.T) {
	inBubble(t, `[{name: "r", on: "*:t", do: [{invoke: "horn:sound", params: {v: "{{value}}"}}]}]`, func(r *rig) {
		r.add("a", "b")
		for i := range 1000 {
			r.emit("a", "t", fmt.Sprint(i))
		}
		Equal(r.t, "the firings in a minute", len(r.takeHeard()), 60)
		r.emit("b", "t", `"b"`)
		r.expect("of the other node", `{"v":"b"}`)
		time.Sleep(time.Minute)
		r.expect("a minute later", `{"v":999}`)
		Equal(r.t, "the triggers that gave way", r.rule(0).Counts.Superseded, 939)
		warnings, err := r.trail.List(audit.Filter{Kinds: []audit.Kind{audit.KindWarning}, Limit: 10})
		Check(r.t, err)
		Equal(r.t, "the warnings", len(warnings), 1)
	})
}

func TestARuleThatTriggersItselfDelaysNoOther(t *testing.T) {
	inBubble(t, `[{name: "loop", on: "a:t", do: [{invoke: "self:sound"}]}, {name: "bell", on: "a:ring", `+sounds+`}]`, func(r *rig) {
		r.add("a")
		r.connect("a")
		r.setReaction(func(id string) bool {
			if id == "a" {
				r.Reading(readings.Reading{Node: r.registry.Node(id), Name: "t"})
			}
			return true
		})
		r.emit("a", "t", "1")
		time.Sleep(3*time.Minute - time.Second)
		Equal(r.t, "the firings in three minutes", len(r.takeHeard()), 180)
		r.emit("a", "ring", "1")
		r.expect("of the other rule", byA)
	})
}

func TestTenThousandHangingFiringsAreBounded(t *testing.T) {
	const count = 10_000
	inBubble(t, `[{name: "hangs", on: "*:t", do: [{invoke: "deaf:sound"}]}, {name: "bell", on: "*:ring", `+sounds+`}]`, func(r *rig) {
		r.add("a", "deaf")
		var many pairing.Change
		for i := range count {
			many.Nodes = append(many.Nodes, pairing.Imported(pairing.Declaration{NodeID: fmt.Sprint("n", i)}, fmt.Sprint("token", i), nil))
		}
		Check(r.t, r.db.SavePairing(many))
		r.stop()
		var err error
		r.registry, err = pairing.Open(r.db)
		Check(r.t, err)
		r.start()
		deaf := r.connect("deaf")
		r.setReaction(func(id string) bool { return id != "deaf" })

		before := runtime.NumGoroutine()
		for range 3 {
			for i := range count {
				r.Reading(readings.Reading{Node: r.registry.Node(fmt.Sprint("n", i)), Name: "t"})
			}
		}
		Equal(r.t, "the firings under way", len(r.takeHeard()), 256)
		if more := runtime.NumGoroutine() - before; more > 300 {
			r.t.Errorf("%d more goroutines", more)
		}
		r.emit("a", "ring", "1")
		r.expect("of the other rule", byA)

		r.fleet.Detach(deaf, fleet.Ending{Reason: "closed"})
		time.Sleep(3 * time.Minute)
		if fired := r.rule(0).Counts.Fired; fired < count || fired > count+256 {
			r.t.Errorf("%d firings, want one for each node and those that hung", fired)
		}
		Equal(r.t, "the lanes that are left", r.Lanes(), 0)
	})
}

func TestATagIsInvokedMemberByMember(t *testing.T) {
	inBubble(t, `[{name: "r", on: "horn:t", do: [{invoke: "@lamps:sound"}, {invoke: "horn:sound", params: {r: "{{result}}"}}]}]`, func(r *rig) {
		r.add("a", "b")
		Contains(r.t, r.rule(0).Warnings[0], "step 1 (invoke @lamps:sound)", "lamps")
		_, err := r.registry.Tag([]*pairing.Node{r.registry.Node("a"), r.registry.Node("b")}, []string{"lamps"})
		Check(r.t, err)
		r.connect("a")
		r.emit("horn", "t", "1")
		r.expect("with one offline", "{}")
		Contains(r.t, r.rule(0).Last.Error, "1 of 2 nodes failed", `"b" is offline`)
		r.connect("b")
		r.emit("horn", "t", "1")
		r.expect("with both online", "{}", "{}", `{"r":["a","b"]}`)
	})
}

func BenchmarkAReadingThatNoRuleWants(b *testing.B) {
	text := `[{name: "any", on: "*:ring", ` + sounds + `}`
	for i := range 100 {
		text += fmt.Sprintf(`, {name: "r%d", on: "other%d:temperature", %s}`, i, i, sounds)
	}
	r := newRig(b, text+"]", func() {})
	reading := readings.Reading{Node: r.registry.Node("horn"), Name: "temperature", Value: []byte("21.5")}
	b.ReportAllocs()
	for b.Loop() {
		r.Reading(reading)
	}
}
