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

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/audit"
	"github.com/nodegate/nodegate/gateway/commands"
	"github.com/nodegate/nodegate/pairing"
)

// Ending is why a connection ended.
type Ending struct {
	Reason string // a fixed word, for programs
	Text   string
}

// Endings that the fleet causes.
var (
	Displaced = Ending{"displaced", "a newer connection of the same node took over"}
	Revoked   = Ending{"revoked", "the node was revoked"}
	Replaced  = Ending{"replaced", "its token was replaced"}
	Plaintext = Ending{"tls-required", "it may no longer connect in plaintext"}
	Unread    = Ending{"ungranted", "it lost the scope read, and with it its subscriptions"}
)

// ErrStale refuses a connection whose token died during its handshake.
var ErrStale = errors.New("the token is no longer valid")

// Conn is a node's connection. No method waits for the node.
type Conn interface {
	// Send queues a line, and does not retain it.
	Send(line []byte)
	// Close ends the connection. Detach follows.
	Close(Ending)
	// Welcome returns what the node has been told in hello-ok.
	Welcome(*pairing.Node) frames.Welcome
	// Receiving returns how much of a long line has arrived, or 0.
	Receiving() int64
}

// Link is a node that is online.
type Link struct {
	Conn
	NodeID string
	Origin pairing.Origin
	Since  time.Time

	fleet    *Fleet
	token    pairing.TokenHash
	node     atomic.Pointer[pairing.Node] // as last seen
	owed     atomic.Int32                 // len(calls)
	rtt      atomic.Int64
	detached atomic.Bool
	reads    atomic.Bool // it had the scope read at the last Review

	mu    sync.Mutex
	calls map[string]*call
	runs  []*run // oldest first
	ended *Ending
}

// Node returns the node as it is now, or nil once this link's token is dead.
func (l *Link) Node() *pairing.Node {
	known := l.node.Load()
	node := l.fleet.registry.Latest(known)
	if node == nil || node.Token != l.token {
		return nil
	}
	if node != known {
		l.node.Store(node)
	}
	return node
}

// Owes reports whether the node has an invoke to answer.
func (l *Link) Owes() bool { return l.owed.Load() > 0 }

// RoundTrip returns the time of the last answered ping, or 0.
func (l *Link) RoundTrip() time.Duration { return time.Duration(l.rtt.Load()) }

// SetRoundTrip notes the time that a ping took.
func (l *Link) SetRoundTrip(d time.Duration) { l.rtt.Store(int64(d)) }

// Fleet is the nodes that are online, safe for concurrent use.
type Fleet struct {
	registry *pairing.Registry
	trail    *audit.Trail
	denied   commands.Patterns
	timed    func(time.Duration)

	mu    sync.RWMutex
	links map[string]*Link
}

// New returns an empty Fleet that never sends the denied commands, and tells
// timed how long each invoke that it sent has taken.
func New(registry *pairing.Registry, trail *audit.Trail, denied commands.Patterns, timed func(time.Duration)) *Fleet {
	return &Fleet{registry: registry, trail: trail, denied: denied, timed: timed, links: map[string]*Link{}}
}

// Attach makes conn the node's connection, and closes any older one. It calls
// welcome before anyone else can send to conn.
func (f *Fleet) Attach(node *pairing.Node, origin pairing.Origin, conn Conn, welcome func(*Link)) (*Link, error) {
	link := &Link{Conn: conn, NodeID: node.NodeID, Origin: origin, Since: time.Now(), fleet: f, token: node.Token}
	link.node.Store(node)
	link.reads.Store(node.Scopes.Has(pairing.ScopeRead))
	f.mu.Lock()
	// Under mu, a revocation has either been seen here or will find the link.
	if link.Node() == nil {
		f.mu.Unlock()
		return nil, ErrStale
	}
	welcome(link)
	older := f.links[link.NodeID]
	f.links[link.NodeID] = link
	f.mu.Unlock()

	if older != nil {
		older.Close(Displaced)
	}
	f.trail.Record(audit.Event{
		Kind: audit.KindConnected, NodeID: link.NodeID, Address: origin.Addr.String(),
		Message: fmt.Sprintf("%.80q connected from %s (%s)", node.Name(), origin.Addr, origin.Transport()),
	})
	return link, nil
}

// Detach takes a link offline and fails its open invokes. It never disturbs a
// newer link of the same node.
func (f *Fleet) Detach(link *Link, why Ending) {
	f.mu.Lock()
	if f.links[link.NodeID] == link {
		delete(f.links, link.NodeID)
	}
	f.mu.Unlock()
	if link.detached.Swap(true) {
		return
	}
	link.end(why)

	name := link.NodeID
	if node := link.Node(); node != nil {
		name = node.Name()
		f.registry.Seen(link.NodeID)
	}
	f.trail.Record(audit.Event{
		Kind: audit.KindDisconnected, NodeID: link.NodeID, Address: link.Origin.Addr.String(), Reason: why.Reason,
		Message: fmt.Sprintf("%.80q disconnected after %v: %s", name, time.Since(link.Since).Round(time.Second), why.Text),
	})
}

// Review ends a node's connection if its pairing no longer allows it. Call it
// after each change to the pairing.
func (f *Fleet) Review(nodeID string) {
	link := f.Link(nodeID)
	if link == nil {
		return
	}
	var why Ending
	switch node := f.registry.Node(nodeID); {
	case node == nil:
		why = Revoked
	case node.Token != link.token:
		why = Replaced
	case node.TLSOnly && !link.Origin.Encrypted():
		why = Plaintext
	case link.reads.Swap(node.Scopes.Has(pairing.ScopeRead)) && !node.Scopes.Has(pairing.ScopeRead):
		why = Unread
	default:
		return
	}
	link.end(why)
	link.Close(why)
}

// Link returns a node's link, or nil if it is offline.
func (f *Fleet) Link(nodeID string) *Link {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.links[nodeID]
}

// Online returns how many nodes are online.
func (f *Fleet) Online() int {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return len(f.links)
}

// Broadcast sends a line to every node that is online.
func (f *Fleet) Broadcast(line []byte) {
	f.mu.RLock()
	links := slices.AppendSeq(make([]*Link, 0, len(f.links)), maps.Values(f.links))
	f.mu.RUnlock()
	for _, link := range links {
		link.Send(line)
	}
}
