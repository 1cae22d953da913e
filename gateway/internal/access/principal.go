// Package access says who asks, and what they may do as of now.
//
// A [Principal] is made once, where a node, a token, a rule or the local socket enters,
// and is passed down. It holds no copy of its rights: each question looks at the
// pairing as it is, so work that was queued or held is refused once they are gone.
package access

import (
	"fmt"
	"slices"

	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/pairing"
)

// ScopeLocal guards what would let a token outgrow its own rights. Only the
// Operator has it.
const ScopeLocal pairing.Scope = "local"

// Principal is who asks. Its zero value may do nothing. It is safe for
// concurrent use.
type Principal struct {
	holder holder  // nil for nobody
	limits *limits // nil unless it has less than its holder
	via    string
}

// holder is where a Principal's rights come from.
type holder interface {
	// scopes returns the present scopes, or why the holder is trusted no longer.
	scopes() (pairing.Scopes, error)
	name() string
	key() string
}

// limits only ever take rights away.
type limits struct {
	// allow holds sets of patterns, each of which must cover an invoke.
	allow []pattern.Rules
	// invokeOnly hides every scope but execute.
	invokeOnly bool
	// agent is set when a model chooses the invokes, within mayCall.
	agent   bool
	mayCall pattern.Rules
}

type operator struct{}

func (operator) name() string { return "the operator" }
func (operator) key() string  { return "operator" }

func (operator) scopes() (pairing.Scopes, error) {
	return pairing.Scopes{pairing.ScopeRead, pairing.ScopeWrite, pairing.ScopeExecute, pairing.ScopeAdmin, ScopeLocal}, nil
}

// Operator is whoever can open the control socket.
func Operator() Principal { return Principal{holder: operator{}} }

// String stands for the Principal in the audit trail.
func (p Principal) String() string {
	switch {
	case p.holder == nil:
		return "nobody"
	case p.IsAgent():
		return fmt.Sprintf("the agent, for %s,", p.holder.name())
	default:
		return p.holder.name()
	}
}

// Key is equal for Principals that share one allowance: all tokens of a client,
// or all connections of a node.
func (p Principal) Key() string {
	if p.holder == nil {
		return ""
	}
	return p.holder.key()
}

// Through returns the Principal as it asks through an interface. That is for the audit
// trail, and changes no right.
func (p Principal) Through(via string) Principal {
	p.via = via
	return p
}

// Via returns what Through was given, or "".
func (p Principal) Via() string { return p.via }

// Trusted returns why the Principal may do nothing at all, or nil.
func (p Principal) Trusted() error {
	_, err := p.scopes()
	return err
}

func (p Principal) scopes() (pairing.Scopes, error) {
	if p.holder == nil {
		return nil, fault.New(fault.CodeUnauthorized, "not authenticated").Because("nobody")
	}
	return p.holder.scopes()
}

// Has reports whether the Principal has a scope.
func (p Principal) Has(scope pairing.Scope) bool {
	if p.limits != nil && p.limits.invokeOnly && scope != pairing.ScopeExecute {
		return false
	}
	scopes, err := p.scopes()
	return err == nil && scopes.Has(scope)
}

// Need returns why the Principal may not do what needs a scope, or nil. The
// error calls that deed what.
func (p Principal) Need(scope pairing.Scope, what string) error {
	if p.Has(scope) {
		return nil
	}
	if err := p.Trusted(); err != nil {
		return err
	}
	if scope == ScopeLocal {
		return fault.Forbidden("%s works only on the gateway's own command line", what).Because("scope")
	}
	return fault.Forbidden("%s needs the scope %s", what, scope).Because("scope")
}

// InvokeOnly returns a Principal that can do nothing but invoke, and only what
// allow covers too.
func (p Principal) InvokeOnly(allow pattern.Rules) Principal {
	return p.limited(func(l *limits) {
		l.invokeOnly = true
		l.allow = append(l.allow, allow)
	})
}

// Agent returns the Principal of a model that answers p. It may show things on
// p's own node, and invoke what mayCall covers. A rule's agent has its step's patterns instead.
func (p Principal) Agent(mayCall pattern.Rules) Principal {
	return p.limited(func(l *limits) {
		l.agent = true
		l.mayCall = p.AgentMayCall(mayCall)
	})
}

// IsAgent reports whether the Principal comes from Agent.
func (p Principal) IsAgent() bool { return p.limits != nil && p.limits.agent }

func (p Principal) limited(change func(*limits)) Principal {
	var narrower limits
	if p.limits != nil {
		narrower = *p.limits
		narrower.allow = slices.Clone(narrower.allow)
	}
	change(&narrower)
	p.limits = &narrower
	return p
}
