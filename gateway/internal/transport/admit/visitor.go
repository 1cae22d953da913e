package admit

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/hint"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// ErrLeaving is the outcome for a connection that ended while it was being let in.
var ErrLeaving = errors.New("the connection is ending")

var switched = fleet.Ending{Reason: "switched", Text: "the connection said hello as another node"}

// Peer is the transport's side of a connection. Its methods are called from any
// goroutine, and must not wait.
type Peer interface {
	fleet.Conn
	// Ending reports whether the connection can no longer deliver anything.
	Ending() bool
	// Welcome words the news that the node is in, with a new token unless that is
	// empty. Send queues it, and is called before anything else goes to the link.
	Welcome(node *pairing.Node, newToken string) (send func())
	// Refuse ends the wait that Ask began, with pairing.ErrRejected, ErrExpired
	// or ErrCrowdedOut.
	Refuse(reason error)
}

// Visitor is one connection: a stranger until it has a Link. Only the
// connection's reading goroutine may call Hello, Ask, Redeem, Heard and Leave.
type Visitor struct {
	desk   *Desk
	peer   Peer
	origin pairing.Origin

	link atomic.Pointer[fleet.Link]
	// applicant is set from the first plea until the node is known to have its token.
	applicant atomic.Pointer[pairing.Applicant]
	opened    time.Time

	// mu orders the changes of link, since an approval comes from the operator's
	// goroutine.
	mu sync.Mutex
}

// Receive readies the Visitor of a connection that has just been accepted.
func (d *Desk) Receive(v *Visitor, peer Peer, origin pairing.Origin) {
	v.desk, v.peer, v.origin, v.opened = d, peer, origin, time.Now()
}

// StartedTLS notes, before any plea, that the connection is encrypted.
func (v *Visitor) StartedTLS() { v.origin.TLS = true }

// SpeaksOpenClaw hands the connection, before any plea, to a Peer that lets through
// only claims whose id is that of a key which has signed them.
func (v *Visitor) SpeaksOpenClaw(peer Peer) { v.peer, v.origin.Keyed = peer, true }

// Origin returns what is known of the connection.
func (v *Visitor) Origin() pairing.Origin { return v.origin }

// Opened returns when the connection was accepted.
func (v *Visitor) Opened() time.Time { return v.opened }

// Link returns the node's link, or nil for a stranger.
func (v *Visitor) Link() *fleet.Link { return v.link.Load() }

func (v *Visitor) apply() *pairing.Applicant {
	applicant := v.applicant.Load()
	if applicant == nil {
		applicant = &pairing.Applicant{Origin: v.origin, Opened: v.opened, Approved: v.enter, Refused: v.peer.Refuse}
		v.applicant.Store(applicant)
	}
	return applicant
}

// Hello lets a node in by its token, or returns one of pairing's reasons why
// not. It may come again on a live connection, which stays who it was if that
// fails. A stranger's unknown token is offered to the operator, unless it has a key.
func (v *Visitor) Hello(claim pairing.Declaration, token string) error {
	if link := v.Link(); link != nil {
		link.Spend(1 + (len(claim.Commands)+len(claim.Caps))/10)
	}
	node, err := v.desk.registry.Hello(claim, token, v.origin)
	if err == nil {
		v.Withdraw()
		return v.enter(node, "")
	}
	unknown := errors.Is(err, pairing.ErrTokenUnknown)
	switch {
	case unknown && v.origin.Keyed && v.desk.registry.IsDead(token, v.origin):
		err = pairing.ErrTokenDead
	case v.origin.Keyed && (unknown || errors.Is(err, pairing.ErrTokenMissing)):
		return pairing.ErrNotPaired // It goes on to ask, which is then on record.
	case unknown && v.Link() == nil:
		err = v.desk.registry.OfferToken(v.apply(), claim, token)
	}
	v.record(claim, err)
	return err
}

// Ask files a stranger's request to pair. Unless it fails, the Peer later gets
// Welcome or Refuse, perhaps before Ask returns.
func (v *Visitor) Ask(claim pairing.Declaration) error {
	err := v.desk.registry.Ask(v.apply(), claim)
	v.record(claim, err)
	return err
}

// RequestID returns that of the request for whose answer the connection waits, or "".
func (v *Visitor) RequestID() string { return v.desk.registry.RequestOf(v.apply()) }

// Accompany lets a connection in as the second of a node that has a key. Proves reports
// whether it has the right credential for that node. It raises no request, and fails with
// pairing.ErrNotPaired, ErrTokenUnknown or ErrTLSRequired.
func (v *Visitor) Accompany(nodeID string, proves func(*pairing.Node) bool) error {
	node := v.desk.registry.Node(nodeID)
	switch {
	case node == nil || !node.HasKey() || !v.origin.Keyed:
		return pairing.ErrNotPaired
	case !proves(node):
		return pairing.ErrTokenUnknown
	case node.TLSOnly && !v.origin.Encrypted():
		return pairing.ErrTLSRequired
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.attach(v.desk.fleet.AttachCompanion, node, v.peer.Welcome(node, ""))
}

// Redeem pairs a stranger by an invite's secret.
func (v *Visitor) Redeem(claim pairing.Declaration, secret string) error {
	node, retried, err := v.desk.registry.Redeem(v.apply(), secret, claim)
	if err != nil {
		v.Refused(strings.TrimSpace(claim.NodeID), "invite", "%.80q: %v", claim.NodeID, err)
		return err
	}
	if retried {
		return nil
	}
	message := fmt.Sprintf("%.80q paired by invite %s from %s, with %q", node.Name(), node.InviteID, v.origin.Addr, node.Granted)
	if node.Tags != nil {
		message += fmt.Sprintf(" and the tags %q", node.Tags)
	}
	v.desk.trail.Record(audit.Event{
		Kind: audit.KindApproved, Actor: "invite:" + node.InviteID, NodeID: node.NodeID, Address: v.origin.Addr.String(), Reason: "invite", Message: message,
	})
	return nil
}

// record leaves out ErrNotPaired, which is the usual first step of pairing.
func (v *Visitor) record(claim pairing.Declaration, refusal error) {
	id := strings.TrimSpace(claim.NodeID)
	switch {
	case errors.Is(refusal, pairing.ErrTokenMissing):
		v.Refused(id, "no-token", "%.80q: %v", id, refusal)
	case errors.Is(refusal, pairing.ErrKeyedID):
		v.Refused(id, "no-key", "%.80q: %v", id, refusal)
	case errors.Is(refusal, pairing.ErrTokenUnknown):
		v.Refused(id, "bad-token", "%.80q: %v", id, refusal)
	case errors.Is(refusal, pairing.ErrTLSRequired):
		v.Refused(id, "tls-required", "%.80q: %v; to allow that, run: %s", id, refusal, hint.Command("nodes grant --plaintext", id))
	case errors.Is(refusal, pairing.ErrTokenDead):
		v.Refused(id, "blocked", "%.80q: %v; it may ask to pair anew, or bring that token again after: %s", id, refusal, hint.Command("nodes unblock", id))
	case errors.Is(refusal, pairing.ErrHeld):
		v.Refused(id, "blocked", "%.80q: %v; to let it ask again, run: %s", id, refusal, hint.Command("nodes unblock", id))
	}
}

// Refused is [Desk.Refused] for this connection.
func (v *Visitor) Refused(nodeID, reason, format string, args ...any) {
	var who access.Principal
	if link := v.Link(); link != nil {
		who = link.Who
	}
	v.desk.refused(who, v.origin.Addr, nodeID, reason, fmt.Sprintf(format, args...))
}

// enter lets the connection in as node, and hands over its token if that is new.
// It fails with ErrLeaving or fleet.ErrStale.
func (v *Visitor) enter(node *pairing.Node, newToken string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.peer.Ending() {
		return ErrLeaving
	}
	link, welcome := v.Link(), v.peer.Welcome(node, newToken)
	if link != nil && link.Who.Is(node) {
		welcome()
		v.desk.residents.Greet(link)
		return nil
	}
	if link != nil {
		v.detach(link, switched)
	}
	return v.attach(v.desk.fleet.Attach, node, welcome)
}

type attachFunc = func(*pairing.Node, pairing.Origin, fleet.Conn, func(*fleet.Link)) (*fleet.Link, error)

// attach gives the connection its link. The caller holds mu.
func (v *Visitor) attach(attach attachFunc, node *pairing.Node, welcome func()) error {
	link, err := attach(node, v.origin, v.peer, func(link *fleet.Link) {
		v.link.Store(link)
		welcome()
	})
	if err != nil {
		v.peer.Close(fleet.Revoked)
		return err
	}
	v.desk.residents.Greet(link)
	return nil
}

// Heard notes a frame from a node that is in. The first one after a new token
// shows that the token has arrived.
func (v *Visitor) Heard() {
	if applicant := v.applicant.Load(); applicant != nil {
		v.applicant.Store(nil)
		v.desk.registry.Confirm(applicant)
	}
}

// Withdraw ends the connection's wait for the operator. Its request stays, for a retry to take over.
func (v *Visitor) Withdraw() {
	if applicant := v.applicant.Swap(nil); applicant != nil {
		v.desk.registry.Leave(applicant)
	}
}

// Leave takes the connection out of the registry and the fleet. The Peer must be
// Ending by then.
func (v *Visitor) Leave(why fleet.Ending) {
	v.Withdraw()
	v.mu.Lock()
	defer v.mu.Unlock()
	if link := v.Link(); link != nil {
		v.detach(link, why)
	}
}

func (v *Visitor) detach(link *fleet.Link, why fleet.Ending) {
	v.desk.fleet.Detach(link, why)
	v.desk.residents.Gone(link)
}
