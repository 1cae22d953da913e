package rules

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/pairing"
)

// List describes the rules, in the order of the file.
func (e *Engine) List(caller access.Principal) []api.Rule {
	described, nodes := []api.Rule{}, e.newSurvey()
	for _, r := range e.active.Load().all {
		described = append(described, r.describe(caller, nodes))
	}
	return described
}

func (r *runner) describe(caller access.Principal, nodes *survey) api.Rule {
	rule := api.Rule{Name: r.name, Edge: r.edge, ForMs: r.hold.Milliseconds(), CooldownMs: r.cooldown.Milliseconds(), Warnings: r.warnings(nodes)}
	if r.schedule == nil {
		rule.On = r.onNode + ":" + r.onName
	} else {
		rule.Schedule, rule.NextAtMs = r.schedule.text, max(r.schedule.next(time.Now()).UnixMilli(), 0)
	}
	if r.source == fromReading {
		rule.MaxAgeMs = r.maxAge.Milliseconds()
	}
	if r.condition != nil {
		rule.If = r.condition.text
	}
	for _, s := range r.steps {
		rule.Steps = append(rule.Steps, s.String())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	rule.Counts, rule.Running = r.counts, r.workers
	rule.Last, rule.ConditionError = shownTo(caller, r.last), shownTo(caller, r.conditionError)
	return rule
}

func shownTo(caller access.Principal, outcome *api.RuleOutcome) *api.RuleOutcome {
	if outcome == nil {
		return nil
	}
	shown := *outcome
	if !caller.Has(pairing.ScopeAdmin) {
		shown.Detail = ""
	}
	return &shown
}

// warnings says why the rule would not fire, or would fail, as things are.
func (r *runner) warnings(nodes *survey) (warnings []string) {
	if r.source.hasNode() && r.onNode != "*" {
		if _, err := nodes.nodesNamed(r.onNode); err != nil {
			warnings = append(warnings, "on: "+err.Error())
		}
	}
	r.mu.Lock()
	triggered, slowedAt, slowedNodeID := r.triggered, r.slowedAt, r.slowedNodeID
	r.mu.Unlock()
	switch likeAnEvent := r.source == fromReading && strings.HasPrefix(strings.ToLower(r.onName), "node."); {
	case likeAnEvent && r.onGlob:
		warnings = append(warnings, "on: a wildcard covers only readings, so give node.online and node.offline a rule each")
	case likeAnEvent && !triggered:
		warnings = append(warnings, fmt.Sprintf("on: %.80q is not node.online, node.offline or node.pending, and no such reading has come", r.onName))
	}
	if time.Since(slowedAt) < 2*rateWindow { // A rule that stays at its limit is slowed anew in each window.
		warnings = append(warnings, slowedWarning(slowedNodeID))
	}
	for i, s := range r.steps {
		for _, warning := range s.warnings(r, nodes) {
			warnings = append(warnings, fmt.Sprintf("step %d (%s): %s", i+1, s, warning))
		}
	}
	return warnings
}

// Warnings returns those of all rules, each with its rule's name.
func (e *Engine) Warnings() (all []string) {
	nodes := e.newSurvey()
	for _, r := range e.active.Load().all {
		for _, warning := range r.warnings(nodes) {
			all = append(all, fmt.Sprintf("%s: %s", r.who, warning))
		}
	}
	return all
}

// Status counts the rules and names their first warning. It says nothing if there is no rule.
func (e *Engine) Status() (string, error) {
	count := len(e.active.Load().all)
	if count == 0 {
		return "", nil
	}
	status := fmt.Sprintf("%d in effect", count)
	warnings := e.Warnings()
	if len(warnings) > 0 {
		status += "; WARNING: " + warnings[0]
	}
	if len(warnings) > 1 {
		status += fmt.Sprintf(`; "nodegate rules" shows %d more`, len(warnings)-1)
	}
	return status, e.journal.status()
}
