package pairing

import (
	"regexp"
	"slices"
	"time"
)

// A token can be lost on its way: the connection ends as it is sent, or the app
// has stopped listening. So an approved request keeps its token until the node
// shows that it has it, and a retry of that very request collects it.

// appPatience is a little under the time after which the phone and Mac apps stop
// waiting for an approval. They keep their socket, and discard a later token.
const appPatience = 55 * time.Second

// applePlatform matches the apps that can also be suspended with their socket open.
var applePlatform = regexp.MustCompile(`(?i)^(ios|ipados|macos)`)

// offerToken makes a the connection that gets the token of an approved request.
// The caller holds mu, and calls deliver once it has released that.
func (r *Registry) offerToken(q *request, a *Applicant, node *Node) (deliver func()) {
	listening := time.Since(a.asked) < appPatience && !applePlatform.MatchString(q.Platform)
	a.request, q.waiter, q.sent = q, nil, true
	if listening {
		q.recipient = a
	} else {
		q.retryAfter = time.Now()
	}
	token := q.token
	return func() {
		if a.Approved(node, token) != nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			q.sent = false
			q.release(a)
		}
	}
}

// Confirm notes that a's node has been heard from since its welcome. Nobody can
// collect its token after that.
func (r *Registry) Confirm(a *Applicant) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if q := a.request; q != nil && q.token != "" {
		r.end(q, "")
	}
	r.confirmInvited(a)
}

// confirmByHello is Confirm for a node that has come back with its token. It also
// ends what that device asked for while it still had a dead token, since approving
// that would kill the one that works.
func (r *Registry) confirmByHello(nodeID string, origin Origin) {
	r.requests = slices.DeleteFunc(r.requests, func(q *request) bool {
		if q.NodeID != nodeID {
			return false
		}
		outdated := q.open() && q.waiter == nil && q.Origin.Addr == origin.Addr && r.blocks[blockKey{token: q.Presented}] != nil
		if outdated {
			r.remember(q.ID, "ended when its node connected with a valid token")
		}
		return outdated || q.token != ""
	})
}

// approvedNode returns the node whose token an approved request holds, or nil if
// that token has died since.
func (r *Registry) approvedNode(q *request) *Node {
	if node := r.nodes[q.NodeID]; node != nil && q.token != "" && node.Token == HashToken(q.token) {
		return node
	}
	return nil
}
