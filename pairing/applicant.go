package pairing

import (
	"slices"
	"strings"
	"time"
)

const (
	// minAdoptableToken keeps guessable tokens from being adopted.
	minAdoptableToken = 32
	// closeSlack allows for noticing a close a little after the reconnect that
	// followed it.
	closeSlack = 100 * time.Millisecond
)

// Applicant is one connection on its way in. Call [Registry.Leave] when it
// closes. The callbacks come from any goroutine and must not block.
type Applicant struct {
	Origin Origin
	Opened time.Time
	// Approved hands over the token. If it fails, a retry can collect that.
	Approved func(node *Node, token string) error
	// Refused ends the wait with ErrRejected, ErrExpired or ErrCrowdedOut.
	Refused func(reason error)

	// Guarded by the Registry's mu.
	presented TokenHash // the unknown token of its last hello
	request   *request  // the last one that it raised
	asked     time.Time
	invited   *Node // whose token it was sent for an invite, until it is heard from
}

func (a *Applicant) refuse(reason error) {
	if a != nil {
		a.Refused(reason)
	}
}

// Hello returns the node if the token is its own and origin is fit for it.
// Otherwise the error says why not. It never waits for the disk.
func (r *Registry) Hello(claim Declaration, token string, origin Origin) (*Node, error) {
	claim = claim.normal()
	hash := HashToken(token)

	for {
		old := r.Node(claim.NodeID)
		if err := admits(old, claim, token, hash, origin); err != nil {
			return nil, err
		}
		node := *old // A long declaration takes a while, so the lock is not held meanwhile.
		node.Declaration, node.LastSeen, node.LastOrigin = old.updated(claim), time.Now(), origin
		node.SeenBefore = old.LastSeen
		node.UnheardTokens = 0
		node.refreshAsk()
		if !r.replaceIfUnchanged(old, &node) {
			continue
		}
		if node.Ask != nil && (old.Ask == nil || old.Ask.ID != node.Ask.ID) {
			r.observer.Requested(node.request())
		}
		return &node, nil
	}
}

func (r *Registry) replaceIfUnchanged(old, node *Node) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.nodes[old.NodeID] != old {
		return false
	}
	r.set(node.NodeID, node)
	r.unsaved[node.NodeID] = struct{}{}
	r.confirmByHello(node.NodeID, node.LastOrigin)
	return true
}

func admits(node *Node, claim Declaration, token string, hash TokenHash, origin Origin) error {
	switch {
	case claim.NodeID == "":
		return ErrNoNodeID
	case node != nil && node.HasKey() && !origin.Keyed:
		return ErrKeyedID
	case blank(token) && node == nil:
		return ErrNotPaired
	case blank(token):
		return ErrTokenMissing
	case node == nil || !node.Token.matches(hash) || node.HasKey() != origin.Keyed:
		return ErrTokenUnknown
	case node.TLSOnly && !origin.Encrypted():
		return ErrTLSRequired
	}
	return nil
}

// OfferToken follows a hello that failed with ErrTokenUnknown. It asks the
// operator to adopt the token, and returns why the node stays out for now:
// ErrTokenUnknown, ErrTokenDead or ErrHeld.
func (r *Registry) OfferToken(a *Applicant, claim Declaration, token string) error {
	claim = claim.normal()
	announce := func() {}
	defer func() { announce() }()
	r.mu.Lock()
	defer r.mu.Unlock()

	a.presented = HashToken(token)
	switch {
	case r.stops(blockKey{token: a.presented}, a.Origin.Addr):
		return ErrTokenDead
	case r.stops(blockKey{nodeID: claim.NodeID, addr: a.Origin.Addr}, a.Origin.Addr):
		return ErrHeld
	case len(strings.TrimSpace(token)) < minAdoptableToken || a.waiting():
		return ErrTokenUnknown
	}
	if q := r.earlier(KindAdopt, a, claim, func(*request) bool { return true }); q != nil {
		// Phones alternate between TLS and plaintext, and keep one request.
		q.Origin.TLS = q.Origin.TLS || a.Origin.TLS
		q.Expires, a.request = time.Now().Add(AdoptionTime), q
		return ErrTokenUnknown
	}
	a.request = a.newRequest(KindAdopt, claim)
	announce = r.file(a.request, AdoptionTime)
	return ErrTokenUnknown
}

// Ask files a pair-request. Unless it fails, with ErrNoNodeID, ErrKeyedID or ErrHeld, one
// of a's callbacks follows: at once, if a collects an earlier approval.
func (r *Registry) Ask(a *Applicant, claim Declaration) error {
	claim = claim.normal()
	announce := func() {}
	defer func() { announce() }()
	r.mu.Lock()
	defer r.mu.Unlock()

	if claim.NodeID == "" {
		return ErrNoNodeID
	}
	if r.lacksKey(claim.NodeID, a.Origin) {
		return ErrKeyedID
	}
	a.asked = time.Now()
	if a.waiting() && a.request.equal(claim) {
		a.request.Expires = time.Now().Add(RequestTime)
		return nil
	}
	r.withdraw(a)

	q := r.earlier(KindPair, a, claim, a.mayTakeOver)
	switch {
	case q != nil && r.approvedNode(q) != nil:
		announce = r.offerToken(q, a, r.approvedNode(q))
	case r.stops(blockKey{nodeID: claim.NodeID, addr: a.Origin.Addr}, a.Origin.Addr):
		return ErrHeld
	case q != nil && q.token == "":
		q.Expires = time.Now().Add(RequestTime)
		a.await(q)
	default:
		if q != nil { // Its token has been revoked or replaced.
			r.end(q, "")
		}
		a.await(a.newRequest(KindPair, claim))
		announce = r.file(a.request, RequestTime)
	}
	return nil
}

// mayTakeOver reports whether a can be the retry of whoever raised a request.
func (a *Applicant) mayTakeOver(q *request) bool {
	return q.waiter == nil && q.recipient == nil && q.Origin == a.Origin && a.Opened.After(q.retryAfter)
}

// withdraw ends a's last request, in favour of a newer one.
func (r *Registry) withdraw(a *Applicant) {
	if q := a.request; (a.waiting() || q != nil && q.Kind == KindAdopt) && slices.Contains(r.requests, q) {
		r.end(q, "gave way to a newer request of the same connection")
	}
	a.request = nil
}

// RequestOf returns the id of the open request that a waits for, or "".
func (r *Registry) RequestOf(a *Applicant) string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !a.waiting() {
		return ""
	}
	return a.request.ID
}

// Leave ends a's wait. Its request stays, for a retry to take over.
func (r *Registry) Leave(a *Applicant) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.request != nil {
		a.request.release(a)
	}
	r.releaseInvited(a)
}

// earlier returns the request of which a's claim is a retry, or nil.
func (r *Registry) earlier(kind Kind, a *Applicant, claim Declaration, free func(*request) bool) *request {
	for _, q := range r.requests {
		same := q.Kind == kind && q.Origin.Addr == a.Origin.Addr && q.Presented == a.presented && q.equal(claim)
		if same && time.Now().Before(q.Expires) && free(q) {
			return q
		}
	}
	return nil
}

func (a *Applicant) newRequest(kind Kind, claim Declaration) *request {
	return &request{Request: Request{Kind: kind, Declaration: claim, Origin: a.Origin, Presented: a.presented}}
}

func (a *Applicant) await(q *request) {
	a.request, q.waiter, q.retryAfter = q, a, time.Now()
}

func (a *Applicant) waiting() bool { return a.request != nil && a.request.waiter == a }
