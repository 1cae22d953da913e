package pairing

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"
)

const (
	// RequestTime is how long a request lasts from its last retry, and how
	// long an approved one waits to be collected.
	RequestTime = 5 * time.Minute
	// AdoptionTime is longer, because some clients exit when their token is
	// refused and are started again by hand.
	AdoptionTime = 24 * time.Hour

	maxRequests          = 256
	maxRequestsPerSource = 16
	maxOutcomes          = 256
)

// Kind says what approving a request does.
type Kind string

// The kinds of request.
const (
	KindPair     Kind = "pair"     // gives an unknown node a token
	KindReplace  Kind = "replace"  // gives a paired id a new token and kills the old one
	KindAdopt    Kind = "adopt"    // accepts the token that a node already holds
	KindCommands Kind = "commands" // grants a paired node further commands
	KindDevice   Kind = "device"   // trusts a client of the control plane

)

// Request is something that waits for the operator's yes. Its JSON is a stored
// format.
type Request struct {
	ID          string `json:"id"`
	Kind        Kind   `json:"kind"`
	Declaration `json:"declared"`
	Origin      Origin    `json:"origin"`
	At          time.Time `json:"at"`
	Expires     time.Time `json:"expires,omitzero"`
	// Presented is the unknown token that came with the request, if any.
	Presented TokenHash `json:"presented"`

	// Grants are those of the declared commands that an approval grants.
	Grants []string `json:"-"`
	// NewName is the name that an approval gives the node.
	NewName string `json:"-"`
	// Outranks are nodes with no name that call themselves NewName, and that
	// will no longer be found by it.
	Outranks []*Node `json:"-"`
	// Retired is set if the id was the id or the name of a node that is gone.
	Retired *Retirement `json:"-"`
	// Obstacle says why the request cannot be approved as things are, or is nil.
	Obstacle error `json:"-"`
	// Device is set for KindDevice, in place of Declaration.
	Device *DeviceClaim `json:"-"`
	// Contested is set when another request names the same node id.
	Contested bool `json:"-"`
	// Replaces is the paired node that an approval continues, and whose token it kills.
	Replaces *Node `json:"-"`
}

// Name returns what to call the node or device in front of a person.
func (r Request) Name() string {
	if r.Device != nil {
		return r.Device.DeviceID
	}
	return r.Declaration.Name()
}

type request struct {
	Request
	waiter *Applicant // the open connection that asked, if any
	// retryAfter is when the connection of a retry must have been opened.
	retryAfter time.Time

	// token is set from the approval until the node is known to have it.
	token string
	// sent is set once a connection has taken the token, and recipient while that
	// is open and should be listening.
	sent      bool
	recipient *Applicant
}

// release lets a retry take over from a, whose connection has ended.
func (q *request) release(a *Applicant) {
	if q.waiter != a && q.recipient != a {
		return
	}
	q.waiter, q.recipient = nil, nil
	if closed := time.Now().Add(-closeSlack); closed.After(q.retryAfter) {
		q.retryAfter = closed
	}
}

// outcome explains an id that can no longer be approved.
type outcome struct {
	id, what string
	at       time.Time
}

func newRequestID() string { return randomHex(4) }

// Pending returns what waits for the operator, newest first.
func (r *Registry) Pending() []Request {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var pending []Request
	for _, q := range r.requests {
		if q.open() {
			pending = append(pending, r.view(q, nil))
		}
	}
	for _, node := range r.nodes {
		if node.Ask != nil {
			pending = append(pending, node.request())
		}
	}
	slices.SortStableFunc(pending, func(a, b Request) int { return b.At.Compare(a.At) })
	return pending
}

func (q *request) open() bool { return q.token == "" && time.Now().Before(q.Expires) }

// view completes a request with what depends on the rest of the Registry.
// Continued is the node that it is to take the place of, or nil.
func (r *Registry) view(q *request, continued *Node) Request {
	view := q.Request
	if q.Kind == KindDevice {
		return view
	}
	view.Replaces = cmp.Or(continued, r.nodes[q.NodeID])
	view.Grants = q.Origin.Approvable(q.Commands)
	if view.Replaces != nil {
		view.Grants = view.Replaces.grantsFor(q.Commands, q.Origin)
	}
	if view.Replaces != nil && q.Kind == KindPair {
		view.Kind = KindReplace
	}
	if r.nodes[q.NodeID] == nil {
		view.Retired = r.retiredUnder(q.NodeID)
	}
	view.NewName = r.proposeName(q.Declaration, view.Replaces)
	view.Outranks = slices.DeleteFunc(r.matching(view.NewName, claimOf), func(node *Node) bool { return node == view.Replaces })
	view.Obstacle = r.checkNewID(q.NodeID, view.Replaces)
	if r.lacksKey(q.NodeID, q.Origin) {
		view.Obstacle = invalid("%v", ErrKeyedID)
	}
	view.Contested = slices.ContainsFunc(r.requests, func(other *request) bool {
		return other != q && other.NodeID == q.NodeID && other.open()
	})
	return view
}

// renumberRivals gives a new id to the other requests under a node's id, when
// that has just been paired or unpaired. Approving one now does something else
// than the operator was shown.
func (r *Registry) renumberRivals(nodeID string, answered *request) {
	for _, q := range r.requests {
		if q != answered && q.NodeID == nodeID && q.open() {
			renumbered := newRequestID()
			r.remember(q.ID, fmt.Sprintf("became request %s, since its node id was paired or revoked", renumbered))
			q.ID = renumbered
			r.adoptions = r.adoptions || q.Kind == KindAdopt
		}
	}
}

func (n *Node) request() Request {
	request := Request{ID: n.Ask.ID, Kind: KindCommands, Declaration: n.Declaration, Origin: n.LastOrigin, At: n.Ask.At}
	request.DisplayName, request.Commands, request.Grants = n.Name(), n.Ask.Commands, n.Ask.Commands
	return request
}

// file adds a request, and returns the function that tells of it once mu is
// released.
func (r *Registry) file(q *request, lifetime time.Duration) (announce func()) {
	q.ID, q.At = newRequestID(), time.Now()
	q.Expires = q.At.Add(lifetime)
	var evicted *Applicant
	if victim := r.crowdedOut(q.Origin.Source()); victim != nil {
		evicted = r.end(victim, "was crowded out by newer requests")
	}
	r.requests = append(r.requests, q)
	r.adoptions = r.adoptions || q.Kind == KindAdopt
	view := r.view(q, nil)
	return func() {
		evicted.refuse(ErrCrowdedOut)
		r.observer.Requested(view)
	}
}

// crowdedOut returns the request that must go before source may add one. It
// belongs to the busiest source. Within that, one whose token was sent goes
// first, and one broken client loses its own before its neighbours lose theirs.
func (r *Registry) crowdedOut(source netip.Prefix) (victim *request) {
	bySource, byID := map[netip.Prefix]int{}, map[string]int{}
	for _, q := range r.requests {
		bySource[q.Origin.Source()]++
		byID[q.NodeID]++
	}
	sourceFull := bySource[source] >= maxRequestsPerSource
	if !sourceFull && len(r.requests) < maxRequests {
		return nil
	}
	var worst []int
	for _, q := range r.requests {
		rank := []int{bySource[q.Origin.Source()], 0, byID[q.NodeID], 0}
		if q.sent {
			rank[1] = 1
		}
		if q.waiter == nil && q.token == "" {
			rank[3] = 1
		}
		if (!sourceFull || q.Origin.Source() == source) && slices.Compare(rank, worst) > 0 {
			victim, worst = q, rank
		}
	}
	return victim
}

// end removes a request, and returns who was waiting on it, if anyone.
func (r *Registry) end(q *request, what string) *Applicant {
	r.requests = slices.DeleteFunc(r.requests, func(other *request) bool { return other == q })
	r.adoptions = r.adoptions || q.Kind == KindAdopt
	if q.token == "" {
		r.remember(q.ID, what)
	}
	waiter := q.waiter
	q.waiter = nil
	return waiter
}

func (r *Registry) remember(id, what string) {
	r.answered = append(r.answered[max(0, len(r.answered)-maxOutcomes+1):], outcome{id, what, time.Now()})
}

func (r *Registry) expire() {
	var waiters []*Applicant
	now := time.Now()
	r.mu.Lock()
	for _, q := range slices.Clone(r.requests) {
		if !now.Before(q.Expires) {
			waiters = append(waiters, r.end(q, "expired"))
		}
	}
	r.mu.Unlock()
	for _, waiter := range waiters {
		waiter.refuse(ErrExpired)
	}
}

// adoptionsBut returns the requests to store, never nil.
func (r *Registry) adoptionsBut(answered *request) []Request {
	adoptions := []Request{}
	for _, q := range r.requests {
		if q.Kind == KindAdopt && q != answered {
			adoptions = append(adoptions, q.Request)
		}
	}
	return adoptions
}
