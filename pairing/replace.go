package pairing

import "cmp"

// Replace lets a paired node continue another, as an approval with Choice.Replace
// would have. The successor keeps only its id, its token and its declaration.
func (r *Registry) Replace(old, successor *Node) (*Node, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	old, successor = old.Current(), successor.Current()
	switch {
	case old == nil || successor == nil:
		return nil, invalid("one of the two nodes is no longer paired")
	case old.NodeID == successor.NodeID:
		return nil, invalid("%.80q cannot replace itself", old.Label())
	}
	node, _ := newNode(successor.Declaration, successor.LastOrigin, successor.Token, nil) // The default scopes are valid.
	node.Alias, node.InviteID = cmp.Or(old.Alias, successor.Alias), successor.InviteID
	node.TLSOnly, node.LastSeen = successor.TLSOnly, successor.LastSeen
	change := node.continues(old, nil)
	node.grant(old.grantsFor(node.Commands, node.LastOrigin))
	node.refreshAsk()
	if err := r.commit(change); err != nil {
		return nil, err
	}
	if node.Ask != nil {
		r.observer.Requested(node.request())
	}
	return node, nil
}

// grantsFor returns those of its grants that pass to a successor with these commands.
func (n *Node) grantsFor(commands []string, origin Origin) []string {
	if origin.Keyed && !n.HasKey() {
		// The old device may have had a guard of its own, which the new one lacks.
		commands = origin.Approvable(commands)
	}
	return common(commands, n.Granted)
}

// continues makes a newcomer the continuation of old, and returns the change that
// puts it in its place. It never regains a command that was withdrawn.
func (n *Node) continues(old *Node, chosen Scopes) Change {
	n.Serial, n.CreatedAt, n.Declined, n.Tags = old.Serial, old.CreatedAt, old.Declined, old.Tags
	if !chosen.replacesDefaults() {
		n.Scopes = union(old.Scopes, chosen)
	}
	change := Change{Nodes: []*Node{n}}
	if old.Token != n.Token {
		change.Blocks = []Block{deadToken(old)}
	}
	if old.NodeID != n.NodeID {
		change.DeleteNodes = []string{old.NodeID}
		change.Retirements = []Retirement{{NodeID: old.NodeID, Replaced: true}}
		change.Handovers = []Handover{{From: n.NodeID}, {From: old.NodeID, To: n.NodeID}}
	}
	return change
}
