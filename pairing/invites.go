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

// Redeem pairs a node by an invite's secret, and returns its token. An invite
// never takes over a paired id: that is an InvalidError, and the invite stays.
func (r *Registry) Redeem(a *Applicant, secret string, claim Declaration) (*Node, string, error) {
	claim = claim.normal()
	if claim.NodeID == "" {
		return nil, "", ErrNoNodeID
	}
	if _, ok := r.invite(secret); !ok { // A wrong guess never waits for a write.
		return nil, "", ErrInviteUnknown
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	invite, ok := r.invite(secret)
	switch {
	case !ok:
		return nil, "", ErrInviteUnknown
	case r.Node(claim.NodeID) != nil:
		return nil, "", invalid("an invite cannot replace a paired node: revoke that first")
	}
	token := newSecret()
	node, err := newNode(claim, a.Origin, HashToken(token), invite.Choice)
	if err == nil {
		err = r.commit(Change{Nodes: []*Node{node}})
	}
	if err != nil {
		return nil, "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.invites, HashToken(secret))
	r.withdraw(a)
	return node, token, nil
}

func (r *Registry) invite(secret string) (Invite, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	invite, ok := r.invites[HashToken(secret)]
	return invite, ok && time.Now().Before(invite.Expires)
}
