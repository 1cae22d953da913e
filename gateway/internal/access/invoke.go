package access

import (
	"fmt"
	"slices"

	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/hint"
	"github.com/nodegate/nodegate/pairing"
)

// MayInvoke returns why the Principal may not invoke a command on a node, or
// nil. Whether the node declares the command and was granted it is the fleet's
// question. Params are JSON, or nil to ask about the command as such.
func (p Principal) MayInvoke(node *pairing.Node, command string, params []byte) error {
	if p.IsAgent() {
		return p.agentMayInvoke(node, command, params)
	}
	return p.mayExecute(node, command)
}

// IsAllowed reports whether MayInvoke passes the command as such. It is for sifting many
// nodes, where wording each refusal would take most of the time.
func (p Principal) IsAllowed(node *pairing.Node, command string) bool {
	excludes := func(allow pattern.Rules) bool { return !allow.Cover(node.AnswersTo, command) }
	if !p.IsAgent() && slices.ContainsFunc(p.allowed(), excludes) {
		return false
	}
	return p.MayInvoke(node, command, nil) == nil
}

func (p Principal) mayExecute(node *pairing.Node, command string) error {
	if err := p.Need(pairing.ScopeExecute, "invoking"); err != nil {
		return err
	}
	for _, allow := range p.allowed() {
		if !allow.Cover(node.AnswersTo, command) {
			return p.notAllowed(allow, node, command)
		}
	}
	return nil
}

func (p Principal) allowed() []pattern.Rules {
	if p.limits == nil {
		return nil
	}
	return p.limits.allow
}

// allowance names the patterns that limit the Principal, and where they are written.
func (p Principal) allowance(allow pattern.Rules) string {
	switch p.holder.(type) {
	case *Broker:
		return fmt.Sprintf("of mqtt.mayCall, %q can count for this command", []string(allow))
	case *ruleHolder:
		return fmt.Sprintf("the rule's step allows %q", []string(allow))
	}
	return fmt.Sprintf("--allow %q", []string(allow))
}

// mayCallKey names the setting that says what the Principal's agent may call.
func (p Principal) mayCallKey() string {
	if _, ok := p.holder.(*ruleHolder); ok {
		return "the step's mayCall"
	}
	return "agent.mayCall"
}

func (p Principal) notAllowed(allow pattern.Rules, node *pairing.Node, command string) error {
	message := fmt.Sprintf("%.80q on %.80q is outside what this caller is allowed (%s)", command, node.NodeID, p.allowance(allow))
	for _, name := range allow.Nodes() {
		if node.OnlyClaims(name) && allow.Cover(func(text string) bool { return text == name }, command) {
			message += ": " + adviseRename(node, name)
		}
	}
	return fault.Forbidden("%s", message).Because("not-allowed")
}

func adviseRename(node *pairing.Node, name string) string {
	return fmt.Sprintf("%.80q is only what the node %.80q calls itself, and patterns go by a node's name or id; to make it the name, run: %s",
		name, node.NodeID, hint.Command("nodes rename", node.NodeID, name))
}

// Unmatched returns a sentence for each node or tag that the patterns spell out and
// that no paired node answers to.
func Unmatched(registry *pairing.Registry, rules pattern.Rules) (warnings []string) {
	for _, name := range rules.Nodes() {
		if pairing.IsTag(name) {
			if _, err := registry.Members(name); err != nil {
				warnings = append(warnings, fmt.Sprintf("%.80q matches nothing yet, since %v", name, err))
			}
			continue
		}
		node, err := registry.Find(name)
		switch {
		case err == nil && node.AnswersTo(name):
		case err == nil && node.OnlyClaims(name):
			warnings = append(warnings, adviseRename(node, name))
		default:
			warnings = append(warnings, fmt.Sprintf(`%.80q is not the name or id of exactly one paired node: see "nodegate nodes status"`, name))
		}
	}
	return warnings
}

func (p Principal) agentMayInvoke(node *pairing.Node, command string, params []byte) error {
	if err := p.Trusted(); err != nil {
		return err
	}
	self, known := p.Is(node), commands.Over(node, command)
	delegated := p.limits.mayCall.Cover(p.namesOf(node), command)
	switch {
	case self && known.Shows && !delegated:
		return p.staysOnCanvasHost(known, params)
	case !delegated:
		return fault.Forbidden("the agent may not call %q on %q: add %q to %s to allow it",
			command, node.NodeID, node.NodeID+":"+command, p.mayCallKey()).Because("not-delegated")
	}
	needsExecute := known.RunsPrograms() || known.Dangerous && !self
	if needsExecute && p.mayExecute(node, command) != nil {
		return fault.Forbidden("%q on %q needs a speaker with the scope execute", command, node.NodeID).Because("no-execute")
	}
	return nil
}

// staysOnCanvasHost keeps a misled model from sending the conversation out in a URL.
func (p Principal) staysOnCanvasHost(command commands.Command, params []byte) error {
	if err := command.CheckLocal(params); err != nil {
		return fault.Forbidden("the agent may show only the canvas host's own pages and images, and %v: add %q to %s to allow others",
			err, pattern.Self+":"+command.Name, p.mayCallKey()).Because("not-delegated")
	}
	return nil
}

// namesOf returns the test of whether a pattern's node part means node.
func (p Principal) namesOf(node *pairing.Node) func(string) bool {
	return func(name string) bool {
		if name == pattern.Self {
			return p.Is(node)
		}
		return node.AnswersTo(name)
	}
}

// MayExecuteAnything reports whether no pattern narrows the Principal's scope execute.
func (p Principal) MayExecuteAnything() bool {
	return p.Has(pairing.ScopeExecute) && p.allowed() == nil
}
