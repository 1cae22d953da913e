package rules

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
	"github.com/nodegate/nodegate/pairing"
)

// Try fires a rule now, and waits for the outcome. It neither obeys nor changes edge, for
// and cooldown. It asks the condition only if it is given a value.
func (e *Engine) Try(ctx context.Context, caller access.Principal, params api.RunRuleParams) (api.RuleOutcome, error) {
	rules := e.active.Load().all
	i := slices.IndexFunc(rules, func(r *runner) bool { return r.name == params.Name })
	if i < 0 {
		return api.RuleOutcome{}, fault.Invalid(`there is no rule %.80q: "nodegate rules" lists them, and "nodegate reload" reads new ones`, params.Name)
	}
	r := rules[i]
	t, label, err := r.trialTrigger(params)
	if err != nil {
		return api.RuleOutcome{}, err
	}
	if params.Value != nil {
		known := r.facts(t, label)
		switch holds, err := r.condition.holds(known); {
		case err != nil:
			return *newOutcome(known, api.RuleFailed, err), nil
		case !holds:
			return *newOutcome(known, api.RuleSkipped, nil), nil
		}
	}

	l, err := r.claimLane(t.Serial)
	if err != nil {
		return api.RuleOutcome{}, err
	}
	defer e.workers.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(e.firings, func() { cancel(errStopping) })()
	outcome := r.fire(ctx, t, caller.String())
	r.finish(l, outcome)
	if outcome == nil {
		return api.RuleOutcome{}, fault.Invalid("the rule no longer covers %.80q", label)
	}
	return *outcome, nil
}

func (r *runner) trialTrigger(params api.RunRuleParams) (t trigger, label string, err error) {
	t = trigger{Name: cmp.Or(r.onName, scheduleName), At: time.Now()}
	if t.Value, err = report.Value(params.Value); err != nil {
		return t, "", fault.Invalid("%v", err)
	}
	if !r.source.hasNode() {
		if params.Node != "" {
			return t, "", fault.Invalid("no paired node triggers %s, so leave out --node", r.who)
		}
		return t, "", nil
	}
	node, err := r.trialNode(params.Node)
	if err != nil {
		return t, "", fault.Invalid("%v", err)
	}
	t.Serial, t.NodeID = node.Serial, node.NodeID
	return t, node.Label(), nil
}

// trialNode returns the node that is named, or else the only one that the rule covers.
func (r *runner) trialNode(query string) (*pairing.Node, error) {
	if query != "" {
		node, err := r.engine.options.Registry.Find(query)
		if err == nil && !r.covers(node) {
			return nil, fmt.Errorf("%s is on %.80q, which does not cover %.80q", r.who, r.onNode, node.Label())
		}
		return node, err
	}
	nodes, err := r.engine.nodesNamed(r.onNode)
	if err != nil {
		return nil, err
	}
	if len(nodes) != 1 {
		return nil, fmt.Errorf("%s covers %d nodes: choose one with --node", r.who, len(nodes))
	}
	return nodes[0], nil
}

// claimLane makes a lane busy with a trial, and adds that to the Engine's workers.
func (r *runner) claimLane(serial string) (*lane, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.who.Trusted(); err != nil {
		return nil, err
	}
	l := r.laneOf(serial)
	l.forgetOldStarts()
	switch {
	case len(l.starts) >= maxRate:
		return nil, fault.Unavailable("%s has fired %d times in the last minute: try again later", r.who, maxRate).Because("busy")
	case l.busy:
		return nil, fault.Unavailable("%s is running, and runs one at a time: try again when it has ended", r.who).Because("busy")
	}
	l.busy, l.starts = true, append(l.starts, time.Now())
	r.engine.workers.Add(1)
	return l, nil
}
