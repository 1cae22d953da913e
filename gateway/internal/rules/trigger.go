package rules

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/match"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
	"github.com/nodegate/nodegate/pairing"
)

// noNode stands in for the Serial of a trigger that no paired node is behind.
const noNode = ""

// trigger is something that has happened. Its JSON is a stored format.
type trigger struct {
	Serial string         `json:"serial"`
	NodeID string         `json:"nodeId"`
	Name   string         `json:"name"`
	At     time.Time      `json:"at"`
	Value  jsontext.Value `json:"value,omitzero"`
}

// facts returns what a rule knows of a trigger whose node has that label.
func (r *Rule) facts(t trigger, label string) facts {
	null := jsontext.Value("null")
	if t.Value == nil {
		t.Value = null
	}
	return facts{Rule: r.name, Node: label, NodeID: t.NodeID, Name: t.Name, AtMs: t.At.UnixMilli(), Value: t.Value, Result: null}
}

// covers reports whether a node can trigger the rule.
func (r *Rule) covers(node *pairing.Node) bool {
	return r.source.hasNode() && (r.onNode == "*" || node.AnswersTo(r.onNode))
}

// Reading offers a reading to the rules. It never waits.
func (e *Engine) Reading(reading readings.Reading) {
	node := reading.Node
	for _, r := range e.active.Load().readersOf(node) {
		if r.wantsName(reading.Name) {
			t := trigger{Serial: node.Serial, NodeID: node.NodeID, Name: reading.Name, At: reading.At, Value: reading.Value}
			r.take(t, node.Label(), reading.Age <= r.maxAge)
		}
	}
}

func (r *runner) wantsName(name string) bool {
	if r.onGlob {
		return match.Match(name, r.onName)
	}
	return name == r.onName
}

// readersOf returns the rules that want some reading of a node.
func (s *ruleSet) readersOf(node *pairing.Node) (readers []*runner) {
	if len(s.all) == 0 {
		return nil
	}
	if known, ok := s.byNode.Load(node); ok {
		readers, _ = known.([]*runner)
		return readers
	}
	for _, r := range s.all {
		if r.source == fromReading && r.covers(node) {
			readers = append(readers, r)
		}
	}
	s.byNode.Store(node, readers)
	return readers
}

// Pending raises node.pending for a request. It never waits.
func (e *Engine) Pending(request pairing.Request) {
	id := request.NodeID
	if request.Device != nil {
		id = request.Device.DeviceID
	}
	for _, r := range e.active.Load().all {
		if r.source != fromPending {
			continue
		}
		value := peerjson.MustMarshal(map[string]string{
			"requestId": request.ID, "kind": string(request.Kind), "address": request.Origin.Addr.String(),
		})
		r.take(trigger{NodeID: id, Name: report.NodePending, At: time.Now(), Value: value}, id, true)
	}
}

// take judges a trigger by the rule's condition, on the goroutine of whoever caused it.
// One that is not fresh fires nothing, but still shows that the condition has been false.
func (r *runner) take(t trigger, label string, fresh bool) {
	holds, err := true, error(nil)
	if r.condition != nil {
		holds, err = r.condition.holds(r.facts(t, label))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.retired.Load() {
		return
	}
	r.triggered = true
	if !fresh {
		r.counts.Stale++
	}
	switch {
	case err != nil:
		r.counts.ConditionErrors++
		r.conditionError = newOutcome(r.facts(t, label), api.RuleFailed, err)
	case !holds:
		r.release(t.Serial)
	case fresh:
		r.confirm(r.laneOf(t.Serial), &t)
	default:
		r.noteStale(t, label)
	}
}
