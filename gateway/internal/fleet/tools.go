package fleet

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/pairing"
)

// Tools is the fleet as the agent sees it during one turn.
type Tools struct {
	fleet   *Fleet
	speaker access.Principal
}

// ToolsFor returns what the agent may invoke on behalf of a speaker.
func (f *Fleet) ToolsFor(speaker access.Principal) Tools { return Tools{fleet: f, speaker: speaker} }

// agent returns the agent's Principal under the present Policy.
func (t Tools) agent() access.Principal { return t.speaker.Agent(t.fleet.policy.Load().MayCall) }

// Builtins returns the gateway's own tools for an agent. Since rights change during a
// turn, they get the function that gives its Principal as of now.
type Builtins func(agent func() access.Principal) []commands.Builtin

// UseBuiltins must be called before any turn.
func (f *Fleet) UseBuiltins(builtins Builtins) { f.builtins = builtins }

// Builtins returns those of the gateway's own tools that the agent can use now.
func (t Tools) Builtins() []commands.Builtin {
	if t.fleet.builtins == nil {
		return nil
	}
	return t.fleet.builtins(t.agent)
}

// Offers returns what the agent can invoke now, by the command's name.
func (t Tools) Offers() []commands.Offer {
	var nodes []*pairing.Node
	if len(t.speaker.AgentMayCall(t.fleet.policy.Load().MayCall)) > 0 {
		nodes = t.fleet.registry.Nodes()
	} else if self := t.speaker.Node(); self != nil {
		nodes = append(nodes, self)
	}
	slices.SortFunc(nodes, func(a, b *pairing.Node) int { return strings.Compare(a.NodeID, b.NodeID) })
	offers := map[string]commands.Offer{}
	for _, node := range nodes {
		target := commands.Target{ID: node.NodeID, Name: node.Name(), Self: t.speaker.Is(node), Online: t.fleet.LinkOf(node) != nil}
		for _, command := range t.offered(node) {
			offer, known := offers[command]
			if !known {
				offer.Command = commands.On(node, command)
			}
			offer.Nodes = append(offer.Nodes, target)
			offers[command] = offer
		}
	}
	return slices.SortedFunc(maps.Values(offers), func(a, b commands.Offer) int { return strings.Compare(a.Name, b.Name) })
}

func (t Tools) offered(node *pairing.Node) []string {
	return slices.DeleteFunc(t.fleet.Invokable(node), func(command string) bool { return t.agent().MayInvoke(node, command, nil) != nil })
}

// knows reports whether the agent may learn that a node exists.
func (t Tools) knows(node *pairing.Node, command string) bool {
	return t.speaker.Is(node) || t.agent().MayInvoke(node, command, nil) == nil || len(t.offered(node)) > 0
}

// find returns the node that the agent has named, or nil if it may not learn of it.
func (t Tools) find(nodeName, command string) *pairing.Node {
	node := t.speaker.Node()
	if nodeName != pattern.Self {
		node, _ = t.fleet.registry.Find(nodeName) // Its error would list nodes that are not the speaker's business.
	}
	if node == nil || !t.knows(node, command) {
		return nil
	}
	return node
}

// CommandOn describes a command as the named node has it. An Offer has only the first node's.
func (t Tools) CommandOn(nodeName, command string) (_ commands.Command, found bool) {
	node := t.find(nodeName, command)
	if node == nil {
		return commands.Command{}, false
	}
	return commands.On(node, command), true
}

// Invoke runs a command for the agent of a session, and calls use with the
// result, which it must not retain.
func (t Tools) Invoke(ctx context.Context, session, nodeName, command string, params map[string]any, use func(io.Reader, int64)) error {
	node := t.find(nodeName, command)
	if node == nil {
		return fault.Invalid("%.80q names no single node that the agent may call: see agent.mayCall", nodeName).Because("unknown-node")
	}
	if command == commands.Run {
		params["sessionKey"] = session // The model does not choose where output goes,
		delete(params, "agentId")      // nor which of the node's allowlists applies.
	}
	text, err := json.Marshal(params, peerjson.Lenient, json.Deterministic(true))
	if err != nil {
		return err
	}
	result, err := t.fleet.Invoke(ctx, Invocation{Caller: t.agent(), Node: node, Command: command, Params: text})
	if err != nil {
		return err
	}
	defer result.Close()
	use(result.Reader(), result.Size())
	return nil
}
