// Package fleet knows which nodes are online and sends to them. Every invoke,
// whoever asks for it, passes the one check in [Fleet.Invoke].
package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// ErrStale refuses a connection whose token died during its handshake.
var ErrStale = errors.New("the token is no longer valid")

// Fleet is the nodes that are online, safe for concurrent use.
type Fleet struct {
	registry *pairing.Registry
	trail    *audit.Trail
	timed    func(time.Duration)
	policy   atomic.Pointer[Policy]
	rate     *share.Rate
	held     lines
	params   commands.Checker
	pages    commands.Pages // nil without a canvas host
	watcher  Watcher        // may be nil
	builtins Builtins       // nil if there are none
	// narrowStreams and wideStreams are the memory of streamed invokes.
	narrowStreams, wideStreams *share.Pool

	mu         sync.RWMutex
	links      map[string]*Link
	companions map[string]*Link
}

// Policy is the settings that the fleet applies.
type Policy struct {
	// Denied are the commands that are never sent.
	Denied pattern.Globs
	// MayCall is what the agent may invoke beyond its defaults.
	MayCall pattern.Rules
	// NodeRate is what each node may spend in a second.
	NodeRate int
}

// New returns an empty Fleet, which tells timed how long each invoke that it
// sent has taken.
func New(registry *pairing.Registry, trail *audit.Trail, policy Policy, timed func(time.Duration)) *Fleet {
	f := &Fleet{registry: registry, trail: trail, timed: timed, rate: share.NewRate(policy.NodeRate), links: map[string]*Link{}}
	f.companions = map[string]*Link{}
	f.held.bySerial = map[string][]*place{}
	f.narrowStreams, f.wideStreams = share.NewWidePool(narrowMemory), share.NewPool(wideMemory)
	f.SetPolicy(policy)
	return f
}

// UsePages names the canvas host. It must be called before any node attaches.
func (f *Fleet) UsePages(pages commands.Pages) { f.pages = pages }

// Watcher hears of each link's beginning and end, in their true order: a link that
// displaces another is attached before that is detached. Its methods must not wait, nor
// use the Fleet.
type Watcher interface {
	Attached(*Link)
	// Detached may come more than once for a link.
	Detached(*Link)
}

// Watch names the Watcher. It must be called before any node attaches.
func (f *Fleet) Watch(watcher Watcher) { f.watcher = watcher }

// Policy returns the one in effect, which never changes. SetPolicy replaces it.
func (f *Fleet) Policy() *Policy { return f.policy.Load() }

// SetPolicy applies a Policy from now on, to held commands and running turns too.
func (f *Fleet) SetPolicy(policy Policy) {
	f.policy.Store(&policy)
	f.rate.Set(policy.NodeRate)
	for _, link := range f.allLinks() {
		link.ReviewCalls()
	}
}

func (f *Fleet) newLink(node *pairing.Node, origin pairing.Origin, conn Conn) *Link {
	link := &Link{Conn: conn, Who: access.Node(node), NodeID: node.NodeID, Origin: origin, Since: time.Now(), LastContact: node.SeenBefore, fleet: f}
	link.CouldRead.Store(node.Scopes.Has(pairing.ScopeRead))
	return link
}

// Attach makes conn the node's connection, and closes any older one. It calls
// welcome before anyone else can send to conn.
func (f *Fleet) Attach(node *pairing.Node, origin pairing.Origin, conn Conn, welcome func(*Link)) (*Link, error) {
	link := f.newLink(node, origin, conn)
	f.mu.Lock()
	// Under mu, a revocation has either been seen here or will find the link.
	if link.Who.Node() == nil {
		f.mu.Unlock()
		return nil, ErrStale
	}
	welcome(link)
	older := f.links[link.NodeID]
	f.links[link.NodeID] = link
	warn := link.displaces(older)
	if f.watcher != nil {
		f.watcher.Attached(link)
	}
	f.mu.Unlock()

	if older != nil {
		older.Close(Displaced)
	}
	if warn {
		f.trail.Record(audit.Event{Kind: audit.KindWarning, Actor: link.Who.Key(), NodeID: link.NodeID, Reason: "shared-token", Message: link.describeRivalry()})
	}
	f.trail.Record(audit.Event{
		Kind: audit.KindConnected, Actor: link.Who.Key(), NodeID: link.NodeID, Address: origin.Addr.String(),
		Message: fmt.Sprintf("%.80q connected from %s (%s)", node.Label(), origin.Addr, origin.Transport()),
	})
	return link, nil
}

// Detach takes a link offline and fails its open invokes. It never disturbs a
// newer link of the same node.
func (f *Fleet) Detach(link *Link, why Ending) {
	if link.IsCompanion {
		f.detachCompanion(link)
		return
	}
	f.mu.Lock()
	if f.links[link.NodeID] == link {
		delete(f.links, link.NodeID)
	}
	if f.watcher != nil {
		f.watcher.Detached(link)
	}
	f.mu.Unlock()
	if link.detached.Swap(true) {
		return
	}
	link.end(why)

	name := link.NodeID
	if node := link.Who.Node(); node != nil {
		name = node.Label()
		f.registry.Seen(link.NodeID)
	}
	f.trail.Record(audit.Event{
		Kind: audit.KindDisconnected, Actor: link.Who.Key(), NodeID: link.NodeID, Address: link.Origin.Addr.String(), Reason: why.Reason,
		Message: fmt.Sprintf("%.80q disconnected after %v: %s", name, time.Since(link.Since).Round(time.Second), why.Text),
	})
}

// Drop fails a link's open invokes at once, and ends its connection.
func (l *Link) Drop(why Ending) {
	l.end(why)
	l.Close(why)
}

// LinkUnder returns whichever link has an id, even one whose token has just
// died, or nil. To reach a node, use LinkOf.
func (f *Fleet) LinkUnder(nodeID string) *Link {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.links[nodeID]
}

// LinkOf returns a node's link, or nil if it is offline. It never returns that
// of an earlier or later owner of the id.
func (f *Fleet) LinkOf(node *pairing.Node) *Link {
	if link := f.LinkUnder(node.NodeID); link != nil && link.Who.Is(node) {
		return link
	}
	return nil
}

// Online returns how many nodes are online.
func (f *Fleet) Online() int {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return len(f.links)
}

// Broadcast sends events to every node that is online.
func (f *Fleet) Broadcast(events ...*Message) {
	for _, link := range f.allLinks() {
		link.Emit(events...)
	}
}

func (f *Fleet) allLinks() []*Link {
	f.mu.RLock()
	defer f.mu.RUnlock()
	links := slices.AppendSeq(make([]*Link, 0, len(f.links)+len(f.companions)), maps.Values(f.links))
	return slices.AppendSeq(links, maps.Values(f.companions))
}
