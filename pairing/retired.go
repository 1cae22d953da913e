package pairing

import (
	"slices"
	"time"
)

// Retirement is the id and the name of a node that is gone. Tokens and rules
// outlive a node, so neither passes to another device unless the operator says
// so. Its JSON is a stored format.
type Retirement struct {
	NodeID string `json:"nodeId"`
	Name   string `json:"name,omitempty"`
	// Replaced is set if another device has continued the node under a new id.
	Replaced bool `json:"replaced,omitzero"`
	// Unblocked lets an invite admit the id, or the name as an id.
	Unblocked bool `json:"unblocked,omitzero"`
}

// Fate says in one word how the node went.
func (r Retirement) Fate() string {
	if r.Replaced {
		return "replaced"
	}
	return "revoked"
}

// RetiredUnder returns the Retirement that has text as its id or its name and has
// not been unblocked, or nil.
func (r *Registry) RetiredUnder(text string) *Retirement {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.retiredUnder(text)
}

// retire adds a Retirement, or updates it. The caller holds mu.
func (r *Registry) retire(retirement Retirement) {
	for _, text := range []string{retirement.NodeID, retirement.Name} {
		if text == "" {
			continue
		}
		key := nameKey(text)
		others := slices.DeleteFunc(r.retired[key], func(old Retirement) bool {
			return old.NodeID == retirement.NodeID && old.Name == retirement.Name
		})
		r.retired[key] = append(others, retirement)
	}
}

// retiredUnder is RetiredUnder for a caller that holds mu.
func (r *Registry) retiredUnder(id string) *Retirement {
	for _, retirement := range r.retired[nameKey(id)] {
		if !retirement.Unblocked {
			return &retirement
		}
	}
	return nil
}

// Revoke unpairs a node. Its token then raises no request until Unblock, its
// name and id are retired, and its private sessions are archived. It is
// unpaired even if the error is an UnstoredError.
func (r *Registry) Revoke(id string) (*Node, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	node := r.Node(id)
	if node == nil {
		return nil, invalid("no node %q is paired", id)
	}
	return node, r.commit(Change{
		DeleteNodes: []string{id},
		Blocks:      []Block{deadToken(node)},
		Retirements: []Retirement{{NodeID: id, Name: node.Alias}},
		Handovers:   []Handover{{From: id}},
		withdraws:   true,
	})
}

// Rotate gives a node a new token, and ends the old one.
func (r *Registry) Rotate(id string) (*Node, string, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	old := r.Node(id)
	if old == nil {
		return nil, "", invalid("no node %q is paired", id)
	}
	node, token := *old, newSecret()
	node.Token, node.ApprovedAt, node.UnheardTokens = HashToken(token), time.Now(), 0
	if err := r.commit(Change{Nodes: []*Node{&node}, Blocks: []Block{deadToken(old)}}); err != nil {
		return nil, "", err
	}
	return &node, token, nil
}
