package pairing

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	// InviteTime is how long an invite lasts, unless it is given another time.
	InviteTime = 10 * time.Minute
	// MaxInviteTime is the longest that an invite can last.
	MaxInviteTime = 365 * 24 * time.Hour
	// MaxInviteUses is the most nodes that one invite can pair.
	MaxInviteUses = 100_000

	// inviteMemory is how long past its expiry an invite is kept, so that a late
	// node can be told why it is refused.
	inviteMemory = 90 * 24 * time.Hour
)

// Terms are what an invite gives, and to how many nodes.
type Terms struct {
	// Commands are those of a node's declared commands to grant. Nil means all.
	Commands []string `json:"commands,omitzero"`
	// Scopes are as in a Choice.
	Scopes Scopes   `json:"scopes,omitempty"`
	Tags   []string `json:"tags,omitempty"`
	Uses   int      `json:"uses"`
}

// Invite is an approval given in advance, to whoever brings its secret. Its JSON
// is a stored format.
type Invite struct {
	// ID names it to the operator, and tells nothing of the secret.
	ID     string    `json:"id"`
	Secret TokenHash `json:"-"`
	Terms
	// Used counts the nodes that it has paired, even those revoked since.
	Used      int       `json:"used,omitzero"`
	CreatedAt time.Time `json:"createdAt"`
	Expires   time.Time `json:"expires"`
	// Ended is set once the operator has taken it back.
	Ended bool `json:"ended,omitzero"`
}

// closedBecause completes "the invite …" if it pairs no more nodes, and is else empty.
func (i Invite) closedBecause() string {
	switch {
	case i.Ended:
		return "was ended by the operator"
	case i.Used >= i.Uses && i.Uses == 1:
		return "was already used"
	case i.Used >= i.Uses:
		return "was already used as often as it allows"
	case !time.Now().Before(i.Expires):
		return "has expired"
	}
	return ""
}

// checked returns the terms as they are stored, or why no invite can have them.
func (t Terms) checked() (Terms, error) {
	if t.Uses < 1 || t.Uses > MaxInviteUses {
		return t, invalid("an invite has 1 to %d uses", MaxInviteUses)
	}
	var err error
	if t.Scopes, err = startingScopes(t.Scopes); err != nil {
		return t, err
	}
	if t.Uses > 1 && (t.Scopes.Has(ScopeExecute) || t.Scopes.Has(ScopeAdmin)) {
		return t, invalid(`an invite of more than one use cannot give execute or admin: give those with "nodegate nodes grant" once the nodes have joined`)
	}
	if t.Commands != nil {
		t.Commands = append([]string{}, union(t.Commands)...)
	}
	t.Tags, err = parseTags(t.Tags)
	return t, err
}

// Invite stores an invite that lasts for lifetime, and returns the only copy of its secret.
func (r *Registry) Invite(terms Terms, lifetime time.Duration) (invite Invite, secret string, err error) {
	if lifetime <= 0 || lifetime > MaxInviteTime {
		return Invite{}, "", invalid("an invite lasts for more than no time, and at most %.0f days", MaxInviteTime.Hours()/24)
	}
	if terms, err = terms.checked(); err != nil {
		return Invite{}, "", err
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	secret, now := newSecret(), time.Now()
	invite = Invite{ID: randomHex(6), Secret: HashToken(secret), Terms: terms, CreatedAt: now, Expires: now.Add(lifetime)}
	forgotten := r.invitesWhere(func(old Invite) bool { return now.Sub(old.Expires) > inviteMemory })
	if err := r.commit(Change{Invites: []Invite{invite}, DeleteInvites: forgotten}); err != nil {
		return Invite{}, "", err
	}
	return invite, secret, nil
}

// Invites returns those that can still pair a node, oldest first.
func (r *Registry) Invites() []Invite {
	open := r.invitesWhere(func(invite Invite) bool { return invite.closedBecause() == "" })
	slices.SortFunc(open, func(a, b Invite) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), strings.Compare(a.ID, b.ID)) })
	return open
}

// Uninvite ends an invite, even if it returns an UnstoredError. The nodes that it
// has paired stay.
func (r *Registry) Uninvite(id string) (Invite, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	found := r.invitesWhere(func(invite Invite) bool { return invite.ID == id })
	if found == nil {
		// The id is not repeated, since it may be a join URL, with its secret.
		return Invite{}, invalid(`no invite has that id: "nodegate nodes invites" lists the open ones`)
	}
	invite := found[0]
	if invite.Ended {
		return Invite{}, invalid("the invite %s was already ended", invite.ID)
	}
	invite.Ended = true
	return invite, r.commit(Change{Invites: []Invite{invite}, withdraws: true})
}

func (r *Registry) invitesWhere(wanted func(Invite) bool) (invites []Invite) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, invite := range r.invites {
		if wanted(invite) {
			invites = append(invites, invite)
		}
	}
	return invites
}
