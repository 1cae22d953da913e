package pairing

import (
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
	return r.edit(id, func(node *Node) {
		node.grant(grant.Commands)
		node.Scopes = union(node.Scopes, grant.Scopes)
		node.TLSOnly = node.TLSOnly && !grant.Plaintext
	})
}

// Ungrant takes rights from a node.
func (r *Registry) Ungrant(id string, grant Grant) (*Node, error) {
	if err := grant.Scopes.Within(NodeScopes()); err != nil {
		return nil, err
	}
	return r.edit(id, func(node *Node) {
		node.decline(grant.Commands)
		node.Scopes = without(node.Scopes, grant.Scopes...)
		node.TLSOnly = node.TLSOnly || grant.Plaintext
	})
}

// Add pairs a node that has not asked, and returns its token.
func (r *Registry) Add(claim Declaration, alias string, scopes Scopes) (*Node, string, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	claim = claim.normal()
	switch {
	case claim.NodeID == "":
		return nil, "", invalid("a node needs an id")
	case r.Node(claim.NodeID) != nil:
		return nil, "", invalid("node %q is already paired: revoke it first to give it a new token", claim.NodeID)
	}
	token := newSecret()
	node, err := newNode(claim, Origin{}, HashToken(token), Choice{Scopes: scopes})
	if err != nil {
		return nil, "", err
	}
	node.Alias = strings.TrimSpace(alias)
	if err := r.commit(newPairing(node)); err != nil {
		return nil, "", err
	}
	return node, token, nil
}

// Imported returns a node that another gateway had paired, for a Store.
func Imported(claim Declaration, token string, further Scopes) *Node {
	node, _ := newNode(claim.normal(), Origin{}, HashToken(token), Choice{}) // The default scopes are valid.
	node.Scopes = union(node.Scopes, further)
	return node
}

func newNode(claim Declaration, origin Origin, token TokenHash, choice Choice) (*Node, error) {
	scopes, err := startingScopes(choice.Scopes)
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
	node.answer(claim.Commands, choice)
	return node, nil
}

// newPairing returns the change that adds a node. Whatever is left under its id
// is put out of its reach.
func newPairing(node *Node) Change {
	return Change{Nodes: []*Node{node}, Handovers: []Handover{{From: node.NodeID}}}
}

// answer grants those of the shown commands that were chosen, and declines
// the others.
func (n *Node) answer(shown []string, choice Choice) {
	shown = without(shown, GuardCommand)
	n.grant(shown)
	if choice.Commands != nil {
		n.decline(without(shown, choice.Commands...))
	}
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
		if !n.IsGranted(command) && !holds(n.Declined, command) && command != GuardCommand {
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
