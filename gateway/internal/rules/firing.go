package rules

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// step is one thing that a rule does.
type step interface {
	// run does it. Whatever it holds must end with ctx.
	run(ctx context.Context, f *firing) (result, error)
	// String describes it without params, arguments or anything else that may be secret.
	String() string
	// width is how many firings of a rule with this step may run at once.
	width() int
	// warnings says why it would fail as things are.
	warnings(r *runner, nodes *survey) []string
}

// firing is one pass through a rule's steps.
type firing struct {
	engine *Engine
	who    access.Principal
	// self is the node that fired, or nil.
	self *pairing.Node
	// facts has no result, which is loaded only for a step that uses it.
	facts    facts
	previous result
}

// detailed is a failure of which a part is what a node, a program or a value said. That
// part may repeat params or readings, so only an admin sees it, and no record has it.
type detailed struct{ summary, detail string }

func (d detailed) Error() string { return d.summary }

// fire runs the steps for a trigger, and tells the trail. TriedBy names who asked for a
// trial, if it is one. It returns nil if the rule no longer covers the trigger's node.
func (r *runner) fire(ctx context.Context, t trigger, triedBy string) *api.RuleOutcome {
	f := &firing{engine: r.engine, who: r.who}
	label := t.NodeID
	if t.Serial != noNode {
		f.self = r.engine.nodeOf(t.Serial, t.NodeID)
		if f.self == nil || !r.covers(f.self) {
			return nil
		}
		t.NodeID, label = f.self.NodeID, f.self.Label()
	}
	f.facts = r.facts(t, label)

	began, status := time.Now(), api.RuleOK
	err := r.runSteps(ctx, f)
	if err != nil {
		status = api.RuleFailed
	}
	outcome := newOutcome(f.facts, status, err)
	outcome.DurationMs = time.Since(began).Milliseconds()
	r.record(f, outcome, triedBy)
	return outcome
}

func (r *runner) runSteps(ctx context.Context, f *firing) error {
	defer func() { f.previous.close() }()
	for i, s := range r.steps {
		if err := f.mayGoOn(ctx); err != nil {
			return fmt.Errorf("step %d (%s) was not started: %w", i+1, s, err)
		}
		stepCtx, done := context.WithCancel(ctx)
		next, err := s.run(stepCtx, f)
		done()
		f.previous.close()
		f.previous = next
		if err != nil {
			return fmt.Errorf("step %d (%s): %w", i+1, s, err)
		}
	}
	return nil
}

func (f *firing) mayGoOn(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if f.self != nil {
		current := f.engine.nodeOf(f.self.Serial, f.self.NodeID)
		if current == nil {
			return errors.New("the node that fired was revoked")
		}
		f.self = current
	}
	return f.who.Trusted()
}

func newOutcome(f facts, status api.RuleStatus, err error) *api.RuleOutcome {
	outcome := &api.RuleOutcome{AtMs: time.Now().UnixMilli(), Node: f.Node, NodeID: f.NodeID, Name: f.Name, Status: status}
	if err != nil {
		outcome.Error = err.Error()
	}
	if said, ok := errors.AsType[detailed](err); ok {
		outcome.Detail = fmt.Sprintf("%.2000s", strings.ToValidUTF8(said.detail, "\uFFFD"))
	}
	return outcome
}

func (r *runner) record(f *firing, outcome *api.RuleOutcome, triedBy string) {
	event := audit.Event{Kind: audit.KindFired, Actor: r.who.Key(), Reason: string(outcome.Status), Via: audit.ViaRule}
	cause := "fired"
	if triedBy != "" {
		cause = "was tried by " + triedBy
	}
	switch {
	case f.self != nil:
		event.NodeID = f.self.NodeID
		cause += fmt.Sprintf(" on %.80q of %.80q", outcome.Name, outcome.Node)
	case r.source == fromPending: // Its id is only a claim.
		cause += " on a request to pair"
	}
	ending := fmt.Sprintf("done in %d ms", outcome.DurationMs)
	if outcome.Status == api.RuleFailed {
		ending = "failed: " + outcome.Error
	}
	event.Message = fmt.Sprintf("%s %s: %s", r.who, cause, ending)
	r.engine.options.Trail.Record(event)
}
