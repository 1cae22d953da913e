package pairing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Choice narrows or widens an approval.
type Choice struct {
	// Commands are those of the declared commands to grant. Nil means the
	// request's Grants.
	Commands []string
	// Scopes are a new node's scopes, or further ones for a paired node.
	Scopes Scopes
	// Name, unless empty, takes the place of the request's NewName.
	Name string
	// Replace, unless nil, is a paired node that the newcomer is to continue.
	Replace *Node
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
	q, view, adoptions, err := r.find(id, choice.Replace)
	if err != nil {
		return view, nil, err
	}
	choice.Name = strings.TrimSpace(choice.Name)
	if err := r.checkChoice(view, choice); err != nil {
		return view, nil, err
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
	node, err := newNode(view.Declaration, view.Origin, hash, choice.Scopes)
	if err != nil {
		return view, nil, err
	}
	node.Alias = cmp.Or(choice.Name, view.NewName)
	change := newPairing(node)
	if view.Replaces != nil {
		change = node.continues(view.Replaces, choice.Scopes)
	}
	node.answer(view.Grants, choice.Commands)
	node.refreshAsk()
	change.Adoptions, change.answers = adoptions, q
	if err := r.commit(change); err != nil {
		return view, nil, err
	}
	deliver := r.closeApproved(q, node, token)
	deliver()
	if node.Ask != nil {
		r.observer.Requested(node.request())
	}
	return view, node, nil
}

// checkChoice returns why a request cannot be approved in that way, or nil.
func (r *Registry) checkChoice(view Request, choice Choice) error {
	offered := union(view.Origin.Approvable(view.Commands), view.Grants)
	if extra := without(choice.Commands, offered...); extra != nil {
		return invalid("approving request %q cannot grant %q: it offers %q", view.ID, extra[0], offered)
	}
	pairsNode := view.Kind != KindDevice && view.Kind != KindCommands
	if !pairsNode && (choice.Name != "" || choice.Replace != nil) {
		return invalid("request %q is of the kind %s and pairs no node, so it can neither name nor replace one", view.ID, view.Kind)
	}
	if old := choice.Replace; old != nil && old.NodeID != view.NodeID && r.Node(view.NodeID) != nil {
		return invalid("request %q has the id of the paired node %.80q, so it cannot replace another", view.ID, view.NodeID)
	}
	if view.Obstacle != nil || choice.Name == "" {
		return view.Obstacle
	}
	return r.checkName(choice.Name, view.Replaces)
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
	q, view, adoptions, err := r.find(id, nil)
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
	node, err := r.edit(view.NodeID, false, func(node *Node) {
		node.answer(view.Grants, choice.Commands)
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
// KindCommands only the view is set. Continued is as for view.
func (r *Registry) find(id string, continued *Node) (q *request, view Request, adoptions []Request, err error) {
	r.expire()
	if continued != nil {
		continued = continued.Current()
		if continued == nil {
			return nil, Request{}, nil, invalid("the node to replace is no longer paired")
		}
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, q := range r.requests {
		if q.ID == id && q.open() {
			return q, r.view(q, continued), r.adoptionsBut(q), nil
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
