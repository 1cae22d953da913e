package access

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/pairing"
)

// viaRule is the interface through which a rule asks.
const viaRule = "rule"

// ruleHolder is one version of a rule, during one of its steps.
type ruleHolder struct {
	rule    string
	retired *atomic.Bool
	has     pairing.Scopes
	// mayCall takes the place of agent.mayCall.
	mayCall pattern.Rules
}

// Rule returns the Principal of a rule, which may do nothing until a step derives
// another from it. Once retired is set, none of those may do anything either.
func Rule(name string, retired *atomic.Bool) Principal {
	return Principal{holder: &ruleHolder{rule: name, retired: retired}, via: viaRule}
}

func (h *ruleHolder) name() string { return fmt.Sprintf("rule %q", h.rule) }
func (h *ruleHolder) key() string  { return "rule:" + h.rule }

func (h *ruleHolder) scopes() (pairing.Scopes, error) {
	if h.retired.Load() {
		return nil, fault.Forbidden("the rule has been changed, removed or stopped").Because("retired")
	}
	return h.has, nil
}

// RuleInvoking returns the Principal of a rule's step that invokes one node:command.
func (p Principal) RuleInvoking(target string) Principal {
	return p.ruleStep(pairing.Scopes{pairing.ScopeExecute}, pattern.Rules{target}, nil)
}

// RuleAsking returns the Principal of a rule's step that asks the agent. It may use the
// rule's session, and its agent what mayCall covers, but a dangerous command only if that
// is spelled out. Self is the node that fired, or nil.
func (p Principal) RuleAsking(mayCall pattern.Rules, self *pairing.Node) Principal {
	var resolved, spelledOut pattern.Rules
	for _, written := range mayCall {
		command := written[strings.LastIndexByte(written, ':')+1:]
		if written == pattern.Self+":"+command && self != nil {
			written = self.NodeID + ":" + command
		}
		resolved = append(resolved, written)
		if !pattern.IsPattern(command) || len(pattern.Rules{written}.Readings()) > 0 {
			spelledOut = append(spelledOut, written)
		}
	}
	return p.ruleStep(pairing.Scopes{pairing.ScopeRead, pairing.ScopeWrite, pairing.ScopeExecute}, spelledOut, resolved)
}

// ruleStep returns nobody unless p comes from Rule.
func (p Principal) ruleStep(scopes pairing.Scopes, allow, mayCall pattern.Rules) Principal {
	rule, ok := p.holder.(*ruleHolder)
	if !ok || p.limits != nil {
		return Principal{}
	}
	p.holder = &ruleHolder{rule: rule.rule, retired: rule.retired, has: scopes, mayCall: mayCall}
	p.limits = &limits{allow: []pattern.Rules{allow}}
	return p
}

// AgentMayCall returns the patterns of an agent that answers p: those of its step for
// a rule, and for anyone else the gateway's.
func (p Principal) AgentMayCall(gateways pattern.Rules) pattern.Rules {
	if rule, ok := p.holder.(*ruleHolder); ok {
		return rule.mayCall
	}
	return gateways
}

// ruleSession returns the canonical key of a rule's session, or "" for other Principals.
func (p Principal) ruleSession() string {
	if rule, ok := p.holder.(*ruleHolder); ok {
		return transcript.Canonical(transcript.RuleKey(rule.rule))
	}
	return ""
}
