package fleet

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/pairing"
)

// Ending is why a connection ended.
type Ending struct {
	Reason string // a fixed word, for programs
	Text   string
}

// Endings that the fleet causes.
var (
	Displaced     = Ending{"displaced", "a newer connection of the same node took over"}
	Revoked       = Ending{"revoked", "the node was revoked"}
	Replaced      = Ending{"replaced", "its token was replaced"}
	Plaintext     = Ending{"tls-required", "it may no longer connect in plaintext"}
	LostReadScope = Ending{"ungranted", "it lost the scope read, and with it its subscriptions"}
)

// Conn is a node's connection, of any transport. No method waits for the node.
type Conn interface {
	// Invoke queues a command, whose answer the transport passes to
	// [Link.Answer]. Timeout is how long the caller will wait. It fails if the
	// transport cannot carry the params.
	Invoke(id, command string, params []byte, timeout time.Duration) error
	// HasRoom reports whether an invoke with params of that size may be queued
	// now. Until it does, the caller waits, so that it cannot outrun the node.
	HasRoom(size int) bool
	// Cancel asks the node to stop an invoke, and reports whether the node knows
	// how. It then answers the invoke.
	Cancel(id string) bool
	// Abandon tells a node that knows how not to start an invoke, if it has not.
	Abandon(id string)
	// WorkTime returns how long the node says that it lets a command run, or 0.
	WorkTime() time.Duration
	// Emit queues events, in order.
	Emit(events ...*Message)
	// Close ends the connection. The transport then calls [Fleet.Detach].
	Close(Ending)
	// CanvasURL returns where the node reaches the canvas host, or "".
	CanvasURL(*pairing.Node) string
	// Receiving returns how much of a long message has arrived, or 0.
	Receiving() int64
}

// Link is a node that is online.
type Link struct {
	Conn
	// Who is the node, under the token with which it came in.
	Who    access.Principal
	NodeID string
	Origin pairing.Origin
	Since  time.Time
	// LastContact is when the node was last heard from before this link, if that is known.
	LastContact time.Time
	// IsCompanion is set for the second connection of a phone.
	IsCompanion bool
	// CouldRead is whether the node had the scope read when it was last reviewed.
	CouldRead atomic.Bool

	fleet     *Fleet
	resumeAt  atomic.Pointer[time.Time] // nil unless it is past its rate
	rivalry   *rivalry                  // nil unless it has displaced another link
	owed      atomic.Int32              // len(calls)
	roundTrip atomic.Int64
	detached  atomic.Bool

	mu        sync.Mutex
	calls     map[string]*call
	abandoned int    // of calls
	runs      []*run // oldest first
	ended     *Ending
}

// Owes reports whether the node has an invoke to answer.
func (l *Link) Owes() bool { return l.owed.Load() > 0 }

// RoundTrip returns the time of the last answered ping, or 0.
func (l *Link) RoundTrip() time.Duration { return time.Duration(l.roundTrip.Load()) }

// SetRoundTrip notes the time that a ping took.
func (l *Link) SetRoundTrip(d time.Duration) { l.roundTrip.Store(int64(d)) }

// Label returns the node's name for a record, or else its id.
func (l *Link) Label() string {
	if node := l.Who.Node(); node != nil {
		return node.Label()
	}
	return l.NodeID
}
