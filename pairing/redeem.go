package pairing

import (
	"errors"
	"time"
)

// The token of an invited node can be lost on its way, and so can the gateway's
// memory of it. So the node is stored as unheard until it shows that it has its
// token. Until then, its retry with the same invite gets a new one and spends no use.

// maxUnheardTokens bounds the writes that one use of an invite can cause.
const maxUnheardTokens = 16

// errJoining passes once the gateway has noticed whether that connection is alive.
var errJoining = errors.New("another connection is joining under this id")

// Redeem pairs a node by an invite's secret, and hands a its token. Retried is set
// if an earlier attempt had paired the node. After ErrNoNodeID, ErrInviteUnknown or
// an InvalidError, trying again is of no use. An invite takes over a node that has
// been heard from only for the holder of its key, and a refusal spends no use.
func (r *Registry) Redeem(a *Applicant, secret string, claim Declaration) (node *Node, retried bool, err error) {
	claim = claim.normal()
	if claim.NodeID == "" {
		return nil, false, ErrNoNodeID
	}
	hash := HashToken(secret)
	// Whoever is going to be refused never waits for a write.
	if _, _, err := r.checkRedeem(hash, claim.NodeID, a.Origin); errors.Is(err, errJoining) {
		time.Sleep(closeSlack)
	} else if err != nil {
		return nil, false, err
	}

	r.writing.Lock()
	defer r.writing.Unlock()
	invite, unheard, err := r.checkRedeem(hash, claim.NodeID, a.Origin)
	if err != nil {
		return nil, false, err
	}
	token := newSecret()
	var change Change
	if unheard != nil {
		change = unheard.reissue(claim, HashToken(token))
	} else if paired := r.Node(claim.NodeID); paired != nil {
		change = invite.renew(paired, claim, a.Origin, HashToken(token))
	} else if change, err = invite.spend(claim, a.Origin, HashToken(token)); err != nil {
		return nil, false, err
	}
	if err := r.commit(change); err != nil {
		return nil, false, err
	}

	node = change.Nodes[0]
	r.mu.Lock()
	r.withdraw(a)
	a.invited, r.joining[node.NodeID] = node, a
	r.mu.Unlock()
	if a.Approved(node, token) != nil {
		r.Leave(a)
	}
	return node, unheard != nil, nil
}

// checkRedeem returns the invite that admits an id from origin. If this is the retry
// of a node that it has paired already, it returns that node too.
func (r *Registry) checkRedeem(secret TokenHash, id string, origin Origin) (invite Invite, unheard *Node, err error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	invite, known := r.invites[secret]
	switch node := r.nodes[id]; {
	case !known && origin.Keyed:
		return invite, nil, invalid("the setup code is unknown here")
	case !known:
		return invite, nil, ErrInviteUnknown
	case invite.Uses > 1 && !origin.TLS:
		return invite, nil, invalid("an invite of more than one use works only over TLS")
	case node != nil && invite.mayReissue(node, origin):
		if r.joining[id] != nil {
			return invite, nil, errJoining
		}
		return invite, node, nil
	case invite.closedBecause() != "" && origin.Keyed:
		return invite, nil, invalid("the setup code %s", invite.closedBecause())
	case invite.closedBecause() != "":
		return invite, nil, invalid(`the invite %s: make a new one with "nodegate nodes invite" on the gateway`, invite.closedBecause())
	case node != nil && node.HasKey() && origin.Keyed:
		if node.TLSOnly && !origin.Encrypted() {
			return invite, nil, invalid("%v", ErrTLSRequired)
		}
		return invite, nil, nil
	}
	return invite, nil, r.checkUnseen(id)
}

// mayReissue reports whether whoever brings the invite from origin can be taken for
// a node that has lost its token on the way.
func (i Invite) mayReissue(node *Node, origin Origin) bool {
	waits := node.InviteID == i.ID && node.UnheardTokens > 0 && node.UnheardTokens < maxUnheardTokens
	inTime := !i.Ended && time.Now().Before(i.Expires.Add(RequestTime))
	hasFurtherScopes := without(node.Scopes, i.Scopes...) != nil
	return waits && inTime && node.LastOrigin == origin && !hasFurtherScopes
}

// spend returns the change that pairs a node and counts the use.
func (i Invite) spend(claim Declaration, origin Origin, token TokenHash) (Change, error) {
	node, err := newNode(claim, origin, token, i.Scopes)
	if err != nil {
		return Change{}, err
	}
	node.Tags, node.InviteID, node.UnheardTokens = i.Tags, i.ID, 1
	offered := origin.Approvable(claim.Commands)
	node.grant(offered)
	if i.Commands != nil {
		node.decline(without(offered, i.Commands...))
	}
	i.Used++
	change := newPairing(node)
	change.Invites = []Invite{i}
	return change, nil
}

// reissue returns the change that gives an unheard node another token.
func (n *Node) reissue(claim Declaration, token TokenHash) Change {
	node := *n
	node.Token, node.Declaration, node.LastSeen = token, n.updated(claim), time.Now()
	node.UnheardTokens++
	node.refreshAsk()
	return Change{Nodes: []*Node{&node}}
}

// confirmInvited notes that the node which a has joined as holds its token. The
// caller holds mu.
func (r *Registry) confirmInvited(a *Applicant) {
	if a.invited == nil {
		return
	}
	if old := r.nodes[a.invited.NodeID]; old != nil && old.Token == a.invited.Token {
		node := *old
		node.UnheardTokens, node.LastSeen = 0, time.Now()
		r.set(node.NodeID, &node)
		r.unsaved[node.NodeID] = struct{}{}
	}
	r.releaseInvited(a)
}

// releaseInvited ends a's part in a node's joining. The caller holds mu.
func (r *Registry) releaseInvited(a *Applicant) {
	if a.invited != nil && r.joining[a.invited.NodeID] == a {
		delete(r.joining, a.invited.NodeID)
	}
	a.invited = nil
}

// checkUnseen returns why an id cannot be paired with no request that the
// operator sees, or nil. The caller holds mu.
func (r *Registry) checkUnseen(id string) error {
	if r.nodes[id] != nil {
		return invalid("an invite cannot replace a paired node: connect without it, and approve the request")
	}
	if err := r.checkNewID(id, nil); err != nil {
		return err
	}
	if r.retiredUnder(id) != nil {
		return invalid(`%.80q was the id or the name of a node that is gone: "nodegate nodes unblock" on the gateway frees it`, id)
	}
	return nil
}
