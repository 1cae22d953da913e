package control

import (
	"context"
	"strings"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/pairing"
)

// listReached lists the nodes that nodes.each would reach.
func (c *Control) listReached(ctx context.Context, caller access.Principal, params api.SelectParams) (api.Selection, error) {
	nodes, err := c.reach(narrowed(caller, params.Allow), params)
	if err != nil {
		return api.Selection{}, err
	}
	if err := c.makeRoom(ctx, caller, len(nodes)); err != nil {
		return api.Selection{}, err
	}
	selection := api.Selection{Nodes: make([]api.Selected, len(nodes))}
	for i, node := range nodes {
		selection.Nodes[i] = selected(node)
	}
	return selection, nil
}

func selected(node *pairing.Node) api.Selected {
	return api.Selected{NodeID: node.NodeID, Name: node.Label()}
}

// reach returns the nodes of a fan-out, of which there is at least one. Connected
// ones come first, so that they do not queue behind commands that are held.
//
// A tag or "all" stands only for nodes on which the caller may invoke the command. A
// node that is named itself stays, and is refused by the invoke check.
func (c *Control) reach(caller access.Principal, params api.SelectParams) ([]*pairing.Node, error) {
	command := strings.TrimSpace(params.Command)
	if command == "" {
		return nil, fault.Invalid("command required").Because("no-command")
	}
	if params.All == (len(params.Nodes) > 0) {
		return nil, fault.Invalid("give either nodes or all")
	}
	nodes, err := caller.FindNodes(c.Registry, params.Nodes, params.All)
	if err != nil {
		return nil, c.Fleet.RefuseUnseen(caller, strings.Join(params.Nodes, " "), command, err)
	}
	named := c.namedSerials(params.Nodes)
	var online, offline []*pairing.Node
	for _, node := range nodes {
		switch {
		case params.All && !node.Declares(command):
		case !named[node.Serial] && !caller.IsAllowed(node, command):
		case c.Fleet.LinkOf(node) != nil:
			online = append(online, node)
		default:
			offline = append(offline, node)
		}
	}
	switch {
	case online != nil || offline != nil:
		return append(online, offline...), nil
	case caller.MayExecuteAnything():
		return nil, fault.Invalid(`no node has the command %.80q: "nodegate nodes describe NODE" lists a node's`, command).Because("unknown-node")
	default:
		refusal := fault.Forbidden("this caller is allowed %.80q on none of those nodes", command).Because("not-allowed")
		return nil, c.Fleet.RefuseUnseen(caller, strings.Join(params.Nodes, " "), command, refusal)
	}
}

// namedSerials returns the pairings that queries name one by one.
func (c *Control) namedSerials(queries []string) map[string]bool {
	named := map[string]bool{}
	for _, query := range queries {
		if node, err := c.Registry.Find(query); err == nil {
			named[node.Serial] = true
		}
	}
	return named
}
