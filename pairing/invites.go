package pairing

import (
	"maps"
	"time"
)

// InviteTime is how long an invite can be used, unless it is given less.
const InviteTime = 10 * time.Minute

// Invite is an approval given in advance, to whoever brings its secret. It
// lives in memory only.
type Invite struct {
	Choice
	Expires time.Time
}

// Invite returns a secret that pairs one node within lifetime.
func (r *Registry) Invite(choice Choice, lifetime time.Duration) (secret string, expires time.Time, err error) {
	if lifetime <= 0 || lifetime > InviteTime {
		return "", expires, invalid("an invite lasts at most %v", InviteTime)
	}
	if err := choice.Scopes.Within(NodeScopes()); err != nil {
		return "", expires, err
	}
	secret, now := newSecret(), time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.invites, func(_ TokenHash, old Invite) bool { return now.After(old.Expires) })
	r.invites[HashToken(secret)] = Invite{choice, now.Add(lifetime)}
	return secret, now.Add(lifetime), nil
}

// Redeem pairs a node by an invite's secret, and hands a its token. If that
// fails, the node's retry with the same secret collects it. An invite never takes
// over a paired id: that is an InvalidError, and the invite stays.
func (r *Registry) Redeem(a *Applicant, secret string, claim Declaration) (*Node, error) {
	claim = claim.normal()
	if claim.NodeID == "" {
		return nil, ErrNoNodeID
	}
	q := r.undelivered(a, secret, claim)
	if q == nil {
		var err error
		if q, err = r.pairInvited(a, secret, claim); err != nil {
			return nil, err
		}
	}
	r.mu.Lock()
	r.withdraw(a)
	node := r.approvedNode(q)
	r.mu.Unlock()
	if node == nil {
		return nil, ErrInviteUnknown
	}
	if a.Approved(node, q.token) != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.requests = append(r.requests, q)
	}
	return node, nil
}

// undelivered takes the approval that an earlier Redeem could not deliver, or nil.
func (r *Registry) undelivered(a *Applicant, secret string, claim Declaration) *request {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, q := range r.requests {
		if q.Kind == kindInvited && q.Presented.matches(HashToken(secret)) && q.Origin == a.Origin && q.equal(claim) {
			r.end(q, "")
			return q
		}
	}
	return nil
}

// pairInvited spends an invite, and returns the approval with its token.
func (r *Registry) pairInvited(a *Applicant, secret string, claim Declaration) (*request, error) {
	if _, ok := r.invite(secret); !ok { // A wrong guess never waits for a write.
		return nil, ErrInviteUnknown
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	invite, ok := r.invite(secret)
	if !ok {
		return nil, ErrInviteUnknown
	}
	r.mu.RLock()
	err := r.checkUnseen(claim.NodeID)
	r.mu.RUnlock()
	if err != nil {
		return nil, err
	}
	token := newSecret()
	node, err := newNode(claim, a.Origin, HashToken(token), invite.Scopes)
	if err != nil {
		return nil, err
	}
	offered := without(claim.Commands, GuardCommand)
	node.grant(offered)
	if invite.Commands != nil {
		node.decline(without(offered, invite.Commands...))
	}
	if err := r.commit(newPairing(node)); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.invites, HashToken(secret))
	approval := Request{Kind: kindInvited, Declaration: claim, Origin: a.Origin, Presented: HashToken(secret), Expires: time.Now().Add(RequestTime)}
	return &request{Request: approval, token: token}, nil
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

func (r *Registry) invite(secret string) (Invite, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	invite, ok := r.invites[HashToken(secret)]
	return invite, ok && time.Now().Before(invite.Expires)
}
