package access

import (
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/pairing"
)

// MayRead returns why the Principal may not see a node's readings of that name, or nil.
// That needs the scope read, and each set of patterns that narrows the Principal must
// cover it by one that spells "readings.". A node reads only through the agent.
func (p Principal) MayRead(node *pairing.Node, name string) error {
	view, err := p.Readings()
	if err != nil {
		return err
	}
	if !view.Shows(node, name) {
		return view.Refusal(node.Label(), name)
	}
	return nil
}

// ReadingView is which readings a Principal may see, for one that asks about many. It is
// for one request: it follows changes of a node, but not the loss of a scope.
type ReadingView struct {
	who Principal
	// limits are sets of patterns for the names of readings, each of which must cover one.
	limits []pattern.Rules
}

// Readings returns what the Principal may see, or why it may see no readings.
func (p Principal) Readings() (ReadingView, error) {
	// The patterns of InvokeOnly may name readings, so it does not hide the scope here.
	if err := (Principal{holder: p.holder}).Need(pairing.ScopeRead, "seeing readings"); err != nil {
		return ReadingView{}, err
	}
	if p.NodeID() != "" && !p.IsAgent() {
		return ReadingView{}, fault.Forbidden("a node cannot see readings").Because("scope")
	}
	view := ReadingView{who: p}
	for _, allow := range p.allowed() {
		view.limits = append(view.limits, allow.Readings())
	}
	if p.IsAgent() {
		view.limits = append(view.limits, p.limits.mayCall.Readings())
	}
	return view, nil
}

// Narrowed reports whether any patterns limit the view.
func (v ReadingView) Narrowed() bool { return len(v.limits) > 0 }

// Empty reports whether the patterns cover no reading, whatever nodes there are.
func (v ReadingView) Empty() bool {
	for _, rules := range v.limits {
		if len(rules) == 0 {
			return true
		}
	}
	return v.who.holder == nil
}

// Shows reports whether the view has a node's readings of that name.
func (v ReadingView) Shows(node *pairing.Node, name string) bool {
	return v.all(func(rules pattern.Rules) bool { return rules.Cover(v.who.namesOf(node), name) })
}

// Mentions reports whether the view may have any reading of a node.
func (v ReadingView) Mentions(node *pairing.Node) bool {
	return v.all(func(rules pattern.Rules) bool { return rules.Mention(v.who.namesOf(node)) })
}

func (v ReadingView) all(covers func(pattern.Rules) bool) bool {
	for _, rules := range v.limits {
		if !covers(rules) {
			return false
		}
	}
	return v.who.holder != nil
}

// Refusal is the error for readings outside the view. The name may be "*".
func (v ReadingView) Refusal(node, name string) error {
	where := "--allow"
	if v.who.IsAgent() {
		where = v.who.mayCallKey()
	}
	return fault.Forbidden("that is outside the readings that this caller is allowed: it needs a paired node, and a pattern such as %.240q in %s",
		node+":readings."+name, where).Because("not-allowed")
}
