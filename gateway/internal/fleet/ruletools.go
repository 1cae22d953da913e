package fleet

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/pairing"
)

// RuleTools are the Tools of a rule's agent, which has no node of its own and does not
// depend on agent.mayCall.
type RuleTools struct{ Tools }

// Offers returns what the rule's agent can invoke now, by the command's name.
func (t RuleTools) Offers() []commands.Offer {
	nodes := t.fleet.registry.Nodes()
	pairing.SortByLabel(nodes)
	offers := map[string]commands.Offer{}
	for _, node := range nodes {
		for _, command := range t.offered(node) {
			offer, known := offers[command]
			if !known {
				offer.Command = commands.Describe(command, node.CommandInfo[command])
			}
			offer.Nodes = append(offer.Nodes, commands.Target{ID: node.NodeID, Name: node.Name(), Online: t.fleet.LinkOf(node) != nil})
			offers[command] = offer
		}
	}
	return slices.SortedFunc(maps.Values(offers), func(a, b commands.Offer) int { return strings.Compare(a.Name, b.Name) })
}
