// Package bridge is the transport of the Bridge protocol. It accepts connections,
// passes their handshakes to an [admit.Desk] and their requests to a [Handler],
// and encodes what the fleet sends them.
//
// A connection has one goroutine, which reads. It answers what is cheap itself
// and writes all answers to one read in one go. Three others exist only while
// they have work: a writer (outbox.go), a worker for slow requests (tasks.go),
// and one sweep for the deadlines of all connections (sweep.go). Long lines, in
// and out, pass through the spool, so a slow node holds up nobody else.
package bridge

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/frames/flow"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/network/ipaddr"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/gateway/internal/transport/admit"
	"github.com/nodegate/nodegate/pairing"
)

// Task is the part of a request or event that may wait. The tasks of one
// connection run in order. Its context ends once its answer is queued.
type Task = func(context.Context) (*fleet.Message, error)

// Handler is what a node talks to once it is in. Its methods must not wait.
// Params and payloads are unchecked JSON, or empty.
type Handler interface {
	// Request returns an answer, or the Task that makes one.
	Request(link *fleet.Link, method string, params []byte) (*fleet.Message, Task, error)
	// Event takes an event, and may return a Task to finish it.
	Event(link *fleet.Link, name string, payload []byte) Task
	// CheckRequest and TakesEvent say whether a long body is worth any memory. They
	// record a refusal.
	CheckRequest(link *fleet.Link, method string) error
	TakesEvent(link *fleet.Link, name string, size int) bool
}

// Places are the addresses that a node is told of.
type Places interface {
	// TailnetName returns the gateway's MagicDNS name, or "".
	TailnetName() string
	// CanvasURL returns the canvas host's URL for a node that has reached the
	// gateway at local, or "".
	CanvasURL(node *pairing.Node, local netip.Addr) string
}

// Listener is a net.Listener that knows its connections' route.
type Listener interface {
	net.Listener
	ThroughTailnet(net.Conn) bool
}

// Options are a Server's settings and collaborators.
type Options struct {
	// TLS is nil for plaintext only. Unless TLSOnly is set, both share the port.
	TLS     *tls.Config
	TLSOnly bool
	// Name is the gateway's, as nodes show it.
	Name string

	Places  Places
	Desk    *admit.Desk
	Handler Handler
	Spool   *spool.Space
	// Upgrade, unless nil, takes the connections that begin with an HTTP request.
	Upgrade Upgrade
}

// Server is the bridge.
type Server struct {
	Options
	epoch             time.Time
	porch             *share.Lobby // the strangers that are silent so far, or wait for the lobby
	lobby             *share.Lobby // all other strangers
	requests          *share.Pool  // the memory of long ones
	bytesIn, bytesOut atomic.Uint64
	// running counts every goroutine that the Server has started.
	running     sync.WaitGroup
	tasks       context.Context // Tasks outlive their connection.
	cancelTasks context.CancelFunc

	mu      sync.Mutex
	conns   map[*conn]struct{}
	stopped bool
}

// New returns a Server. It needs Run, and Serve for each listener.
func New(options Options) *Server {
	s := &Server{Options: options, epoch: time.Now(), conns: map[*conn]struct{}{}}
	s.porch, s.lobby, s.requests = share.NewLobby(maxSilent), share.NewLobby(maxStrangers), share.NewPool(requestMemory)
	s.tasks, s.cancelTasks = context.WithCancel(context.Background())
	return s
}

// Run watches over the connections. When ctx ends it closes them all, and
// returns once nothing of them is running.
func (s *Server) Run(ctx context.Context) {
	tick := time.NewTicker(sweepInterval)
	defer tick.Stop()
	for ctx.Err() == nil {
		select {
		case <-tick.C:
			s.sweep()
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	s.cancelTasks()
	deadline := time.Now().Add(lingerTime)
	for _, c := range s.snapshot() {
		c.waitUntil(func() bool { return c.outbox.backlog.Load() == 0 || time.Now().After(deadline) })
		c.Close(endShutdown)
	}
	s.running.Wait()
}

// Serve accepts connections until the listener is closed.
func (s *Server) Serve(listener Listener) {
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // Most likely there are no file descriptors left.
			s.Desk.Refused(netip.Addr{}, "", "accept", "cannot accept connections: %v", err)
			if !s.porch.Evict() && !s.lobby.Evict() {
				time.Sleep(retryInterval)
			}
			continue
		}
		origin := pairing.Origin{Addr: ipaddr.Of(socket.RemoteAddr()), Tailnet: listener.ThroughTailnet(socket)}
		flow.LimitUnsent(socket)
		c := newConn(s, socket, origin)
		s.porch.Enter(c, origin.Source(), nil)
		if !s.track(c) {
			s.porch.Leave(c)
			_ = socket.Close()
			return
		}
		go c.start()
	}
}

func (s *Server) track(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopped {
		s.conns[c] = struct{}{}
		s.running.Add(1)
	}
	return !s.stopped
}

func (s *Server) untrack(c *conn) {
	s.mu.Lock()
	delete(s.conns, c)
	s.mu.Unlock()
	s.running.Done()
}

func (s *Server) snapshot() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.AppendSeq(make([]*conn, 0, len(s.conns)), maps.Keys(s.conns))
}

// Bytes returns how many bytes of frames have been read and written.
func (s *Server) Bytes() (in, out uint64) { return s.bytesIn.Load(), s.bytesOut.Load() }

// now is a clock that never jumps, in a form that fits an atomic.
func (s *Server) now() int64 { return int64(time.Since(s.epoch)) + 1 }

// RefusedSource notes a connection that the binds turned away.
func (s *Server) RefusedSource(from netip.Addr) {
	s.Desk.Refused(from, "", "not-lan", `it is outside the networks of bridge.bind; "any" would serve the whole internet`)
}
