package pairing

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Choice narrows or widens an approval.
type Choice struct {
	// Commands are those of the request's commands to grant. Nil means all.
	Commands []string
	// Scopes are a new node's scopes, or further ones for a paired node.
	Scopes Scopes
}

// StaleError reports an id that names no open request.
type StaleError struct {
	ID string
	// Outcome says what became of the request, if that is still known.
	Outcome string
}

func (e *StaleError) Error() string {
	if e.Outcome == "" {
		return fmt.Sprintf("there is no request %q", e.ID)
	}
	return fmt.Sprintf("request %q %s", e.ID, e.Outcome)
}

// Approve says yes to a request, and returns it with the node as it is now,
// or nil for KindDevice.
func (r *Registry) Approve(id string, choice Choice) (Request, *Node, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	q, view, adoptions, err := r.find(id)
	if err != nil {
		return view, nil, err
	}
	if extra := without(choice.Commands, without(view.Commands, GuardCommand)...); extra != nil {
		return view, nil, invalid("approving request %q cannot grant %q: it offers %q", id, extra[0], without(view.Commands, GuardCommand))
	}
	if view.Kind == KindDevice {
		_, err := r.editDevice(view.Device.DeviceID, "was approved", trust)
		return view, nil, err
	}
	if view.Kind == KindCommands {
		node, err := r.answerAsk(view, choice, "was approved")
		return view, node, err
	}

	token, hash := "", view.Presented
	if view.Kind != KindAdopt {
		token = newSecret()
		hash = HashToken(token)
	}
	node, err := newNode(view.Declaration, view.Origin, hash, choice)
	if err != nil {
		return view, nil, err
	}
	change := newPairing(node)
	change.Adoptions = adoptions
	if old := view.Replaces; old != nil {
		node.Serial, change.Handovers = old.Serial, nil
		node.Alias, node.CreatedAt = old.Alias, old.CreatedAt
		if old.Token != hash {
			change.Blocks = []Block{deadToken(old)}
		}
	}
	if err := r.commit(change); err != nil {
		return view, nil, err
	}
	deliver := r.closeApproved(q, node, token)
	deliver()
	return view, node, nil
}

// closeApproved takes a request off the list, and returns the function that hands
// its token to whoever waits.
func (r *Registry) closeApproved(q *request, node *Node, token string) (deliver func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, twin := range slices.Clone(r.requests) {
		if twin != q && twin.Kind == KindAdopt && twin.NodeID == node.NodeID && twin.Presented == node.Token {
			r.end(twin, "was approved under another id")
		}
	}
	if token == "" {
		r.end(q, "was approved")
		return func() {}
	}
	r.remember(q.ID, "was approved")
	q.token, q.Expires = token, time.Now().Add(RequestTime)
	if q.waiter == nil {
		return func() {}
	}
	return r.offerToken(q, q.waiter, node)
}

// Reject says no to a request. A stranger is then held for HoldTime, or
// forever.
func (r *Registry) Reject(id string, forever bool) (Request, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	q, view, adoptions, err := r.find(id)
	if err != nil {
		return view, err
	}
	if view.Kind == KindCommands {
		_, err := r.answerAsk(view, Choice{Commands: []string{}}, "was rejected")
		return view, err
	}

	hold := Block{NodeID: view.NodeID, Addr: view.Origin.Addr}
	if !forever {
		hold.Until = time.Now().Add(HoldTime)
	}
	if view.Kind == KindDevice {
		until := cmp.Or(hold.Until, time.Now().AddDate(1000, 0, 0))
		_, err := r.editDevice(view.Device.DeviceID, "was rejected", func(device *Device) { device.HeldUntil = until })
		return view, err
	}
	r.mu.RLock()
	if old := r.blocks[hold.key()]; old != nil && old.Until.IsZero() {
		hold.Until = old.Until
	}
	change := Change{Blocks: []Block{hold}, DeleteBlocks: r.expiredBlocks(), Adoptions: adoptions}
	r.mu.RUnlock()
	if err := r.commit(change); err != nil {
		return view, err
	}
	r.mu.Lock()
	waiter := r.end(q, "was rejected")
	r.mu.Unlock()
	waiter.refuse(ErrRejected)
	return view, nil
}

func (r *Registry) answerAsk(view Request, choice Choice, what string) (*Node, error) {
	if err := choice.Scopes.Within(NodeScopes()); err != nil {
		return nil, err
	}
	node, err := r.editLocked(view.NodeID, func(node *Node) {
		node.answer(view.Commands, choice)
		node.Scopes = union(node.Scopes, choice.Scopes)
	})
	if err == nil {
		r.mu.Lock()
		r.remember(view.ID, what)
		r.mu.Unlock()
	}
	return node, err
}

// find returns an open request, and the adoptions that remain without it. For
// KindCommands only the view is set.
func (r *Registry) find(id string) (q *request, view Request, adoptions []Request, err error) {
	r.expire()
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, q := range r.requests {
		if q.ID == id && q.open() {
			return q, r.view(q), r.adoptionsBut(q), nil
		}
	}
	for _, node := range r.nodes {
		if node.Ask != nil && node.Ask.ID == id {
			return nil, node.request(), nil, nil
		}
	}
	stale := &StaleError{ID: id}
	for _, ended := range r.answered {
		if ended.id == id {
			stale.Outcome = fmt.Sprintf("%s %v ago", ended.what, time.Since(ended.at).Round(time.Second))
		}
	}
	return nil, Request{}, nil, stale
}
