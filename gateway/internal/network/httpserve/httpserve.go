// Package httpserve runs an HTTP server whose connections are shared fairly.
// Those that have not said who they are sit in a lobby, and lose their seat to a
// newcomer. The others count against their own peer's share.
package httpserve

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/nodegate/nodegate/frames/flow"
	"github.com/nodegate/nodegate/gateway/internal/network/ipaddr"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/pairing"
)

const (
	maxStrangers = 2048
	maxVouched   = 2048 // one peer can have half
)

// ErrStopping is the cause that requests in flight see at shutdown.
var ErrStopping = errors.New("the gateway is stopping")

// Port is what the listeners of one port share.
type Port struct {
	tls     *tls.Config
	evicted func(from netip.Addr)
	lobby   *share.Lobby
	vouched *share.Pool
}

// NewPort returns a Port, which is plaintext if tlsConfig is nil. It tells evicted
// of each connection that it closes to make room.
func NewPort(tlsConfig *tls.Config, evicted func(from netip.Addr)) *Port {
	return &Port{tls: tlsConfig, evicted: evicted, lobby: share.NewLobby(maxStrangers), vouched: share.NewPool(maxVouched)}
}

// Serve is the function Serve for one of the Port's listeners.
func (p *Port) Serve(ctx context.Context, listener net.Listener, handler http.Handler) {
	listener = seating{listener, p}
	if p.tls != nil {
		listener = tls.NewListener(listener, p.tls)
	}
	Serve(ctx, listener, handler)
}

type seating struct {
	net.Listener
	port *Port
}

func (l seating) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		l.port.lobby.Evict() // Most likely there are no file descriptors left.
		return nil, err
	}
	flow.LimitUnsent(socket)
	c := &conn{Conn: socket, port: l.port, origin: pairing.Origin{Addr: ipaddr.Of(socket.RemoteAddr())}}
	l.port.lobby.Enter(c, c.origin.Source(), nil)
	return c, nil
}

type conn struct {
	net.Conn
	port   *Port
	origin pairing.Origin

	mu     sync.Mutex
	closed bool
}

func (c *conn) Evictable() bool { return true }

func (c *conn) Evict() {
	_ = c.Close()
	c.port.evicted(c.origin.Addr)
}

func (c *conn) Close() error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.port.lobby.Leave(c)
	return c.Conn.Close()
}

// CloseWrite lets the server deliver a refusal to a client that is still sending.
func (c *conn) CloseWrite() error {
	if halves, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return halves.CloseWrite()
	}
	return nil
}

type connKey struct{}

// Vouch says whose request this is. Until done is called, its connection cannot
// be evicted. It fails if that peer has its share of connections.
func Vouch(r *http.Request, peer string) (done func(), ok bool) {
	c, seated := r.Context().Value(connKey{}).(*conn)
	if !seated {
		return func() {}, true
	}
	if !c.port.vouched.Take(peer, 1) {
		return nil, false
	}
	c.port.lobby.Leave(c)
	return func() {
		c.port.vouched.Return(peer, 1)
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.closed {
			c.port.lobby.Return(c, c.origin.Source())
		}
	}, true
}

// Serve serves a listener until it is closed or ctx ends, and returns when every
// handler has. Requests in flight get a moment to say why they end.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) {
	requests, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	var handlers sync.RWMutex // read-locked by each running handler
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !handlers.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer handlers.RUnlock()
			handler.ServeHTTP(w, r)
		}),
		BaseContext: func(net.Listener) context.Context { return requests },
		ConnContext: func(ctx context.Context, socket net.Conn) context.Context {
			if encrypted, ok := socket.(*tls.Conn); ok {
				socket = encrypted.NetConn()
			}
			return context.WithValue(ctx, connKey{}, socket)
		},
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute, // for a body; it is lifted once that is read
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    32 << 10,
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	_ = server.Serve(listener) // It ends only with its listener.

	stop(ErrStopping)
	impatient := time.AfterFunc(time.Second, func() { _ = server.Close() })
	defer impatient.Stop()
	handlers.Lock() // For good: no further handler starts.
	_ = server.Close()
}
