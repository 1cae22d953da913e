package lookup

import (
	"cmp"
	"strings"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/pairing"
)

// sources returns the nodes that params choose, each with the names that the caller may see.
func (l Lookup) sources(caller access.Principal, params api.ReadingsParams) ([]*readings.Source, error) {
	view, err := caller.Readings()
	if err != nil {
		return nil, err
	}
	params.Node = strings.TrimSpace(params.Node)
	// Patterns go by the names and tags of paired nodes, so they cover no revoked one.
	seesRevoked := !view.Narrowed() && caller.Has(pairing.ScopeAdmin)
	if params.Revoked {
		if !seesRevoked {
			return nil, fault.Forbidden("the readings of revoked nodes need the scope admin, and no allow").Because("scope")
		}
		return l.revokedSources(params)
	}
	nodes, err := l.nodes(caller, params.Node)
	if err != nil && seesRevoked {
		if revoked, _ := l.revokedSources(params); revoked != nil {
			return revoked, nil
		}
	}
	var sources []*readings.Source
	for _, node := range nodes {
		if view.Mentions(node) && (params.Name == "" || view.Shows(node, params.Name)) {
			wanted := func(name string) bool { return name == params.Name || params.Name == "" && view.Shows(node, name) }
			sources = append(sources, &readings.Source{Owner: node.Serial, NodeID: node.NodeID, Label: node.Label(), Wanted: wanted})
		}
	}
	// The same refusal hides whether a node outside the view exists.
	if sources == nil && view.Narrowed() && (params.Node != "" || view.Empty()) {
		return nil, view.Refusal(cmp.Or(params.Node, "*"), cmp.Or(params.Name, "*"))
	}
	return sources, err
}

func (l Lookup) nodes(caller access.Principal, query string) ([]*pairing.Node, error) {
	switch {
	case query == "":
		return l.Registry.Nodes(), nil
	case pairing.IsTag(query):
		return l.Registry.Members(query)
	case query == pattern.Self && caller.Node() != nil:
		return []*pairing.Node{caller.Node()}, nil
	}
	node, err := l.Registry.Find(query)
	if err != nil {
		return nil, err
	}
	return []*pairing.Node{node}, nil
}

// revokedSources returns the ended pairings that had params.Node as their id or name, or all.
func (l Lookup) revokedSources(params api.ReadingsParams) (sources []*readings.Source, _ error) {
	owners, err := l.Keeper.Owners()
	if err != nil {
		return nil, err
	}
	paired := map[string]bool{}
	for _, node := range l.Registry.Nodes() {
		paired[node.Serial] = true
	}
	id := params.Node
	if gone := l.Registry.RetiredUnder(params.Node); gone != nil {
		id = gone.NodeID
	}
	wanted := func(name string) bool { return params.Name == "" || name == params.Name }
	for _, owner := range owners {
		if !paired[owner.Serial] && (id == "" || owner.NodeID == id || owner.NodeID == params.Node) {
			sources = append(sources, &readings.Source{Owner: owner.Serial, NodeID: owner.NodeID, Label: owner.NodeID, Wanted: wanted})
		}
	}
	if sources == nil && id != "" {
		return nil, fault.Invalid(`no revoked node %.80q has readings: "nodegate readings --revoked" lists those that do`, params.Node)
	}
	return sources, nil
}
