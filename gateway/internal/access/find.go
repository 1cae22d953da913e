package access

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/pairing"
)

// FindNode is the registry's Find for one who wants to invoke. A caller that may
// not list the nodes learns nothing of those that its patterns leave out.
func (p Principal) FindNode(registry *pairing.Registry, query string) (*pairing.Node, error) {
	if err := pairing.NotATag(query); err != nil {
		return nil, err
	}
	node, err := registry.Find(query)
	for _, allow := range p.confinement() {
		// The start of an id does not count, since other nodes decide whether that is ambiguous.
		spelled := func(text string) bool { return goesBy(node, query) && goesBy(node, text) }
		if node == nil || !allow.Mention(spelled) {
			return nil, p.outside(allow, query)
		}
	}
	return node, err
}

// FindNodes returns the nodes that the queries name, or with all every node: each
// once, by label. A query is what FindNode takes, or @TAG, and one that gives no
// node is an error. A caller that may not list the nodes gets only those that its
// patterns mention, and cannot tell a tag of other nodes from one that nobody has.
func (p Principal) FindNodes(registry *pairing.Registry, queries []string, all bool) ([]*pairing.Node, error) {
	if err := p.Trusted(); err != nil {
		return nil, err
	}
	if len(queries) == 0 && !all {
		return nil, fault.Invalid("name a node or a tag")
	}
	found := map[string]*pairing.Node{}
	add := func(nodes ...*pairing.Node) {
		for _, node := range nodes {
			found[node.Serial] = node
		}
	}
	seenTags := map[string]bool{} // A large tag costs its time once, however often it is named.
	for _, query := range queries {
		if !pairing.IsTag(query) {
			node, err := p.FindNode(registry, query)
			if err != nil {
				return nil, err
			}
			add(node)
		} else if tag := pairing.TagOf(query); !seenTags[tag] {
			seenTags[tag] = true
			members, err := p.findMembers(registry, query)
			if err != nil {
				return nil, err
			}
			add(members...)
		}
	}
	if all {
		add(p.visible(registry.Nodes())...)
	}
	nodes := slices.Collect(maps.Values(found))
	pairing.SortByLabel(nodes)
	return nodes, nil
}

func (p Principal) findMembers(registry *pairing.Registry, tag string) ([]*pairing.Node, error) {
	confinement := p.confinement()
	if confinement == nil {
		return registry.Members(tag)
	}
	members := p.visible(registry.Tagged(tag))
	if len(members) == 0 {
		return nil, p.outside(confinement[0], tag)
	}
	return members, nil
}

// confinement returns the sets of patterns, each of which must mention a node before
// the Principal may learn of it. One that may list the nodes has none.
func (p Principal) confinement() []pattern.Rules {
	if scopes, _ := p.scopes(); scopes.Has(pairing.ScopeRead) {
		return nil
	}
	return p.allowed()
}

// visible removes from nodes those that the Principal may not learn of.
func (p Principal) visible(nodes []*pairing.Node) []*pairing.Node {
	for _, allow := range p.confinement() {
		nodes = slices.DeleteFunc(nodes, func(node *pairing.Node) bool { return !allow.Mention(node.AnswersTo) })
	}
	return nodes
}

func (p Principal) outside(allow pattern.Rules, query string) error {
	return fault.Forbidden("%.80q names no node within what this caller is allowed (%s)", query, p.allowance(allow)).Because("not-allowed")
}

func goesBy(node *pairing.Node, text string) bool {
	text = strings.TrimSpace(text)
	return node.AnswersTo(text) || node.OnlyClaims(text)
}
