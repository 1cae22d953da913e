package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/commands"
	"github.com/nodegate/nodegate/pairing"
)

// Delegation is what the agent may invoke on behalf of one speaker. It only
// ever narrows the check of Invoke.
type Delegation struct {
	Fleet   *Fleet
	MayCall commands.Rules
	// Speaker names who is talking, and Self is its id if it is a node.
	Speaker, Self string
	// Present reports whether the speaker is still trusted.
	Present func() bool
	// Executes reports whether the speaker could invoke the command itself.
	Executes func(node *pairing.Node, command string) bool
}

func (d Delegation) check(node *pairing.Node, command string) *frames.Error {
	self, known := node.NodeID == d.Self, commands.Lookup(command)
	runsPrograms := command == commands.Run || command == commands.SetApprovals
	switch {
	case !d.Present():
		return failure(frames.CodeForbidden, "revoked", "the speaker has been revoked")
	case self && known.Shows:
	case !d.MayCall.Allow(node.NodeID, node.Alias, self, command):
		return failure(frames.CodeForbidden, "not-delegated", "the agent may not call %q on %q: add %q to agent.mayCall to allow it", command, node.NodeID, node.NodeID+":"+command)
	case (runsPrograms || known.Dangerous && !self) && !d.Executes(node, command):
		return failure(frames.CodeForbidden, "no-execute", "%q on %q needs a speaker with the scope execute", command, node.NodeID)
	}
	return nil
}

// Offers returns what the agent can invoke now, by the command's name.
func (d Delegation) Offers() []commands.Offer {
	var nodes []*pairing.Node
	if len(d.MayCall) > 0 {
		nodes = d.Fleet.registry.Nodes()
	} else if self := d.Fleet.registry.Node(d.Self); self != nil {
		nodes = append(nodes, self)
	}
	slices.SortFunc(nodes, func(a, b *pairing.Node) int { return strings.Compare(a.NodeID, b.NodeID) })
	offers := map[string]commands.Offer{}
	for _, node := range nodes {
		for _, command := range d.Fleet.Invokable(node) {
			if d.check(node, command) != nil {
				continue
			}
			offer, known := offers[command]
			if !known {
				offer.Command = commands.Describe(command, node.CommandInfo[command])
			}
			offer.Nodes = append(offer.Nodes, commands.Target{ID: node.NodeID, Name: node.Name(), Self: node.NodeID == d.Self, Online: d.Fleet.Link(node.NodeID) != nil})
			offers[command] = offer
		}
	}
	return slices.SortedFunc(maps.Values(offers), func(a, b commands.Offer) int { return strings.Compare(a.Name, b.Name) })
}

// Invoke runs a command for the agent of a session, and calls use with the
// result, which it must not retain.
func (d Delegation) Invoke(ctx context.Context, session, nodeName, command string, params map[string]any, use func(result []byte)) error {
	if nodeName == commands.Self {
		nodeName = cmp.Or(d.Self, nodeName)
	}
	node, err := d.Fleet.registry.Find(nodeName)
	if err != nil { // Its text would list nodes that are none of the speaker's business.
		return failure(frames.CodeInvalidRequest, "unknown-node", "%q names no single node", nodeName)
	}
	if command == commands.Run {
		params["sessionKey"] = session // The model does not choose where output goes,
		delete(params, "agentId")      // nor which of the node's allowlists applies.
	}
	text, err := json.Marshal(params, frames.Lenient, json.Deterministic(true))
	if err != nil {
		return err
	}
	result, err := d.Fleet.Invoke(ctx, Invocation{
		NodeID: node.NodeID, Command: command, Params: text, Caller: "the agent, for " + d.Speaker + ",", Narrow: d.check, byAgent: true,
	})
	if err != nil {
		return err
	}
	defer result.Release()
	use(result.Text)
	return nil
}
