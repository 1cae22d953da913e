package control

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// selection is whom a change of rights is for: one node, or the present members of a tag.
type selection struct {
	tag   string // empty for one node
	nodes []*pairing.Node
}

func (s selection) String() string {
	if s.tag == "" {
		return fmt.Sprintf("%.80q", s.nodes[0].Label())
	}
	return "@" + s.tag
}

func (c *Control) selectNodes(query string) (selection, error) {
	if !pairing.IsTag(query) {
		node, err := c.Registry.Find(query)
		return selection{nodes: []*pairing.Node{node}}, err
	}
	members, err := c.Registry.Members(query)
	pairing.SortByLabel(members)
	return selection{tag: pairing.TagOf(query), nodes: members}, err
}

// conclude records a change to whom, which has returned changed and failure, and
// reports it. The result's Members are in the order of whom's nodes. However many
// those are, the trail gets one entry.
func (c *Control) conclude(caller access.Principal, whom selection, changed []*pairing.Node, did string, failure error) (api.Changed, error) {
	warnings, err := asWarning(failure)
	if err != nil {
		return api.Changed{}, err
	}
	result := api.Changed{Warnings: warnings}
	if whom.tag == "" {
		node := cmp.Or(whom.nodes[0].Current(), whom.nodes[0])
		c.record(caller, audit.KindChanged, node.NodeID, "%s", did)
		result.Node = new(c.nodeView(node))
		return result, nil
	}

	var labels []string
	differs := map[string]bool{}
	for _, node := range changed {
		labels = append(labels, node.Label())
		differs[node.NodeID] = true
	}
	for _, node := range whom.nodes {
		result.Members = append(result.Members, api.Member{NodeID: node.NodeID, Name: node.Label(), Changed: differs[node.NodeID]})
	}
	c.record(caller, audit.KindChanged, "", "%s, which changed %d of its %d members: %.80q", did, len(changed), len(whom.nodes), first(labels))
	return result, nil
}

// first returns as many names as fit in a sentence, and marks a cut.
func first(names []string) []string {
	const shown = 40
	if len(names) <= shown {
		return names
	}
	return append(names[:shown:shown], "…")
}

func (c *Control) tag(_ context.Context, caller access.Principal, params api.TagParams) (api.Changed, error) {
	changed, err := c.changeTags(caller, params, c.Registry.Tag, "gave %s the tags %q")
	for _, tag := range params.Tags {
		if node, unknown := c.Registry.Find(tag); err == nil && unknown == nil && node.AnswersTo(tag) {
			changed.Warnings = append(changed.Warnings, fmt.Sprintf("%.80q is now a tag, though a node has that name too: only the first argument names nodes", tag))
		}
	}
	return changed, err
}

func (c *Control) untag(_ context.Context, caller access.Principal, params api.TagParams) (api.Changed, error) {
	return c.changeTags(caller, params, c.Registry.Untag, "took from %s the tags %q")
}

func (c *Control) changeTags(caller access.Principal, params api.TagParams, apply func([]*pairing.Node, []string) ([]*pairing.Node, error), did string) (api.Changed, error) {
	if len(params.Tags) == 0 {
		return api.Changed{}, fault.Invalid("name a tag")
	}
	whom, err := c.selectNodes(params.Node)
	if err != nil {
		return api.Changed{}, err
	}
	newWarnings := c.watchWarnings()
	changed, err := apply(whom.nodes, params.Tags)
	result, err := c.conclude(caller, whom, changed, fmt.Sprintf(did, whom, first(params.Tags)), err)
	result.Warnings = append(result.Warnings, newWarnings()...)
	return result, err
}
