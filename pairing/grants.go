package pairing

import (
	"slices"
	"strings"
	"time"
)

// Grant is a set of rights to give or to take.
type Grant struct {
	Commands []string
	Scopes   Scopes
	// Plaintext is the right to connect without encryption.
	Plaintext bool
}

// Grant gives a node further rights.
func (r *Registry) Grant(id string, grant Grant) (*Node, error) {
	if err := grant.Scopes.Within(NodeScopes()); err != nil {
		return nil, err
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	return r.edit(id, false, func(node *Node) { node.gain(grant) })
}

// Ungrant takes rights from a node, even if it returns an UnstoredError.
func (r *Registry) Ungrant(id string, grant Grant) (*Node, error) {
	if err := grant.Scopes.Within(NodeScopes()); err != nil {
		return nil, err
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	return r.edit(id, true, func(node *Node) { node.lose(grant) })
}

// GrantEach is Grant for several nodes in one transaction, and returns those that
// changed. Each gets only the commands that it declares, so that none can later
// claim a right that was meant for the others.
func (r *Registry) GrantEach(nodes []*Node, grant Grant) ([]*Node, error) {
	if err := grant.Scopes.Within(NodeScopes()); err != nil {
		return nil, err
	}
	return r.editEach(nodes, false, func(node *Node) error {
		own := grant
		own.Commands = common(node.Commands, grant.Commands)
		node.gain(own)
		return nil
	})
}

// UngrantEach is Ungrant for several nodes in one transaction, and returns those
// that changed.
func (r *Registry) UngrantEach(nodes []*Node, grant Grant) ([]*Node, error) {
	if err := grant.Scopes.Within(NodeScopes()); err != nil {
		return nil, err
	}
	return r.editEach(nodes, true, func(node *Node) error {
		own := grant
		own.Commands = common(union(node.Commands, node.Granted), grant.Commands)
		node.lose(own)
		return nil
	})
}

func (n *Node) gain(grant Grant) {
	n.grant(grant.Commands)
	n.Scopes = union(n.Scopes, grant.Scopes)
	n.TLSOnly = n.TLSOnly && !grant.Plaintext
}

func (n *Node) lose(grant Grant) {
	n.decline(grant.Commands)
	n.Scopes = without(n.Scopes, grant.Scopes...)
	n.TLSOnly = n.TLSOnly || grant.Plaintext
}

func (n *Node) sameRights(other *Node) bool {
	return slices.Equal(n.Granted, other.Granted) && slices.Equal(n.Declined, other.Declined) &&
		slices.Equal(n.Scopes, other.Scopes) && slices.Equal(n.Tags, other.Tags) && n.TLSOnly == other.TLSOnly
}

// Add pairs a node that has not asked, and returns its token.
func (r *Registry) Add(claim Declaration, name string, scopes Scopes) (*Node, string, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	claim, name = claim.normal(), strings.TrimSpace(name)
	if err := r.checkAdd(claim.NodeID, name); err != nil {
		return nil, "", err
	}
	token := newSecret()
	node, err := newNode(claim, Origin{}, HashToken(token), scopes)
	if err != nil {
		return nil, "", err
	}
	node.Alias = name
	node.grant(without(claim.Commands, GuardCommand))
	if err := r.commit(newPairing(node)); err != nil {
		return nil, "", err
	}
	return node, token, nil
}

func (r *Registry) checkAdd(id, name string) error {
	if id == "" {
		return invalid("a node needs an id")
	}
	if r.Node(id) != nil {
		return invalid(`node %q is already paired: "nodegate nodes rotate" gives it a new token`, id)
	}
	if name != "" {
		if err := r.checkName(name, nil); err != nil {
			return err
		}
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.checkNewID(id, nil)
}

// Imported returns a node that another gateway had paired, for [Registry.Fit].
func Imported(claim Declaration, token string, further Scopes) *Node {
	node, _ := newNode(claim.normal(), Origin{}, HashToken(token), nil) // The default scopes are valid.
	node.Scopes = union(node.Scopes, further)
	node.grant(without(node.Commands, GuardCommand))
	return node
}

// Fit adds imported nodes to a Snapshot, under the names that an approval would
// give them. It leaves out those that an invite would refuse, and says why by id.
func (r *Registry) Fit(nodes []*Node) (refused map[string]error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	refused = map[string]error{}
	for _, node := range nodes { // Ids come first, so that no name shuts one out.
		if err := r.checkUnseen(node.NodeID); err != nil {
			refused[node.NodeID] = err
		} else {
			r.set(node.NodeID, new(*node))
		}
	}
	for _, node := range nodes {
		if refused[node.NodeID] == nil && node.DisplayName != "" {
			node.Alias = r.proposeName(node.Declaration, node)
			r.set(node.NodeID, node)
		}
	}
	return refused
}

// newNode returns a node that has no name and no grants.
func newNode(claim Declaration, origin Origin, token TokenHash, chosen Scopes) (*Node, error) {
	scopes, err := startingScopes(chosen)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	node := &Node{
		Declaration: claim, Token: token, Serial: randomHex(8), Scopes: scopes,
		TLSOnly: origin.TLS, LastOrigin: origin, CreatedAt: now, ApprovedAt: now,
	}
	if origin.Addr.IsValid() {
		node.LastSeen = now
	}
	return node, nil
}

// newPairing returns the change that adds a node. Whatever is left under its id
// is put out of its reach.
func newPairing(node *Node) Change {
	return Change{Nodes: []*Node{node}, Handovers: []Handover{{From: node.NodeID}}}
}

// answer grants the chosen commands, and declines the others that were offered.
// A nil choice takes all of the offer.
func (n *Node) answer(offered, chosen []string) {
	if chosen == nil {
		chosen = offered
	}
	n.grant(chosen)
	n.decline(without(offered, chosen...))
}

func (n *Node) grant(commands []string) {
	n.Granted, n.Declined = union(n.Granted, commands), without(n.Declined, commands...)
}

func (n *Node) decline(commands []string) {
	n.Granted, n.Declined = without(n.Granted, commands...), union(n.Declined, commands)
}

// undecided returns the commands on which the operator has not spoken.
func (n *Node) undecided(commands []string) (open []string) {
	for _, command := range commands {
		if !n.IsGranted(command) && !holds(n.Declined, command) && !n.LastOrigin.NeedsGrantByName(command) {
			open = append(open, command)
		}
	}
	return open
}

// refreshAsk brings Ask up to date. An Ask that gains a command gets a new id,
// so that an approval never grants more than was shown.
func (n *Node) refreshAsk() {
	var asked []string
	if n.Ask != nil {
		asked = n.undecided(n.Ask.Commands)
	}
	switch declared := n.undecided(n.Commands); {
	case without(declared, asked...) != nil:
		n.Ask = &Ask{ID: newRequestID(), Commands: declared, At: time.Now()}
	case asked == nil:
		n.Ask = nil
	case len(asked) < len(n.Ask.Commands):
		n.Ask = &Ask{ID: n.Ask.ID, Commands: asked, At: n.Ask.At}
	}
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }
