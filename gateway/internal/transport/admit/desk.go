// Package admit is the way in, for every transport: a hello with a token, a
// request to pair, an invite, and what the audit trail hears of each. It also
// reviews the links that are in whenever their pairing changes.
//
// A transport makes a [Visitor] for each connection, and words the outcomes in
// its own frames.
package admit

import (
	"fmt"
	"net/netip"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/hint"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// Residents is told who comes and goes. Its methods must not wait.
type Residents interface {
	// Greet follows each welcome.
	Greet(*fleet.Link)
	// Gone follows the link's last request or event.
	Gone(*fleet.Link)
	// Vacated says that a pairing under the id has begun or ended, so that what
	// is kept in memory for that id must not reach its next owner.
	Vacated(nodeID string)
}

// Desk admits the connections of one gateway.
type Desk struct {
	registry  *pairing.Registry
	fleet     *fleet.Fleet
	trail     *audit.Trail
	residents Residents
	// OnRequest, if set before any connection is received, hears of each new request.
	// It must not wait.
	OnRequest func(pairing.Request)
}

// New returns a Desk, and makes it the registry's observer.
func New(registry *pairing.Registry, online *fleet.Fleet, trail *audit.Trail, residents Residents) *Desk {
	d := &Desk{registry: registry, fleet: online, trail: trail, residents: residents}
	registry.Observe(d)
	return d
}

// Changed implements [pairing.Observer]. It ends a node's connection if its
// pairing no longer allows it.
func (d *Desk) Changed(nodeID string) {
	d.review(d.fleet.LinkUnder(nodeID))
	d.review(d.fleet.CompanionUnder(nodeID))
}

func (d *Desk) review(link *fleet.Link) {
	if link == nil {
		return
	}
	node := link.Who.Node()
	canRead := link.Who.Has(pairing.ScopeRead)
	couldRead := link.CouldRead.Swap(canRead)
	switch {
	case d.registry.Node(link.NodeID) == nil:
		link.Drop(fleet.Revoked)
	case node == nil:
		link.Drop(fleet.Replaced)
	case node.TLSOnly && !link.Origin.Encrypted():
		link.Drop(fleet.Plaintext)
	case couldRead && !canRead:
		link.Drop(fleet.LostReadScope)
	default:
		link.ReviewCalls()
	}
}

// Vacated implements [pairing.Observer].
func (d *Desk) Vacated(nodeID string) { d.residents.Vacated(nodeID) }

// Requested implements [pairing.Observer]. It tells the operator of a request.
func (d *Desk) Requested(request pairing.Request) {
	d.trail.Record(audit.Event{
		Kind: audit.KindRequested, NodeID: request.NodeID, Address: request.Origin.Addr.String(), Reason: string(request.Kind),
		Message: fmt.Sprintf("%s. To approve: %s", describe(request), hint.Command("nodes approve", request.ID)),
	})
	if d.OnRequest != nil {
		d.OnRequest(request)
	}
}

func describe(request pairing.Request) string {
	wish := "wants to pair"
	switch request.Kind {
	case pairing.KindDevice:
		return fmt.Sprintf("the client %.80q at %s has a valid token with %v, and wants to be trusted",
			request.Device.DeviceID, request.Origin.Addr, request.Device.Scopes)
	case pairing.KindAdopt:
		wish = "brings a token that is unknown here"
	case pairing.KindCommands:
		wish = "offers new commands"
	}
	if request.Replaces != nil {
		wish += fmt.Sprintf(", which would REPLACE the paired node %.40q", request.Replaces.Name())
	}
	if request.Contested {
		wish += ", CONTESTED by another request"
	}
	if request.Obstacle != nil {
		wish += fmt.Sprintf(", which is BLOCKED (%v)", request.Obstacle)
	} else if request.Retired != nil {
		wish += ", under the id or name of a node that was revoked or replaced"
	}
	offer := fmt.Sprintf("%.30q", request.Grants)
	if len(offer) > 200 {
		offer = fmt.Sprintf(`%d (see "nodegate nodes pending")`, len(request.Grants))
	}
	return fmt.Sprintf("%.40q at %s %s. Commands: %s", request.Name(), request.Origin.Addr, wish, offer)
}

// Refused tells the operator why someone was not served. Reason is a fixed word.
// The address and the id may be unknown.
func (d *Desk) Refused(from netip.Addr, nodeID, reason, format string, args ...any) {
	d.refused(access.Principal{}, from, nodeID, reason, fmt.Sprintf(format, args...))
}

func (d *Desk) refused(who access.Principal, from netip.Addr, nodeID, reason, message string) {
	event := audit.Event{Kind: audit.KindRefused, Actor: who.Key(), NodeID: nodeID, Reason: reason, Message: message}
	if from.IsValid() {
		event.Address = from.String()
		event.Message = fmt.Sprintf("refused %s: %s", from, event.Message)
	}
	d.trail.Record(event)
}
