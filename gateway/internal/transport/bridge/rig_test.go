package bridge

import (
	"context"
	"net"
	"net/netip"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/network/certs"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
	"github.com/nodegate/nodegate/gateway/internal/transport/admit"
	"github.com/nodegate/nodegate/pairing"
)

// Rig is a bridge on pipes, so that the real timeouts run on a fake clock and
// peers can have any address.
type Rig struct {
	*Server
	Registry *pairing.Registry
	Fleet    *fleet.Fleet
	Trail    *audit.Trail
	Space    *spool.Space
	accepted chan net.Conn
	closed   chan struct{}
	// Unblock lets one "slow" request or event finish.
	Unblock chan struct{}
}

// InBubble runs a test against a Rig.
func InBubble(t *testing.T, test func(*testing.T, *Rig)) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		db, err := store.Open(filepath.Join(t.TempDir(), "db"))
		must(err)
		defer db.Close()
		registry, err := pairing.Open(db)
		must(err)
		certificate, err := certs.Load("", "", filepath.Join(t.TempDir(), "pem"))
		must(err)
		trail := audit.New(db, zap.NewNop())
		r := &Rig{accepted: make(chan net.Conn), closed: make(chan struct{}), Unblock: make(chan struct{})}
		r.Trail, r.Registry, r.Fleet = trail, registry, fleet.New(registry, trail, fleet.Policy{NodeRate: 1000}, func(time.Duration) {})
		dir := t.TempDir()
		r.Space = spool.New(dir, share.NewDisk(dir))
		r.Server = New(Options{Spool: r.Space, TLS: certs.Config(certificate), Places: r, Desk: admit.New(registry, r.Fleet, trail, r), Handler: r})
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		defer r.Close()
		running.Go(func() { r.Run(ctx) })
		running.Go(func() { r.Serve(r) })
		running.Go(func() { registry.Run(ctx, func(err error) { t.Error(err) }) })
		test(t, r)
	})
}

type addressed struct {
	net.Conn
	remote net.Addr
}

func (a addressed) RemoteAddr() net.Addr { return a.remote }

// Dial connects from an IP address. It returns once the bridge has accepted.
func (r *Rig) Dial(ip string) net.Conn {
	ours, theirs := net.Pipe()
	r.accepted <- addressed{theirs, net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(ip), 1))}
	return ours
}

func (r *Rig) Accept() (net.Conn, error) {
	select {
	case conn := <-r.accepted:
		return conn, nil
	case <-r.closed:
		return nil, net.ErrClosed
	}
}

func (r *Rig) Close() error                 { close(r.closed); return nil }
func (r *Rig) Addr() net.Addr               { return nil }
func (r *Rig) ThroughTailnet(net.Conn) bool { return false }
func (r *Rig) Greet(link *fleet.Link)       { link.Emit(&fleet.Message{Event: "voicewake.changed"}) }
func (r *Rig) Gone(*fleet.Link)             {}
func (r *Rig) Vacated(string)               {}

func (r *Rig) CheckRequest(*fleet.Link, string) error     { return nil }
func (r *Rig) TakesEvent(*fleet.Link, string, int) bool   { return true }
func (r *Rig) TailnetName() string                        { return "" }
func (r *Rig) CanvasURL(*pairing.Node, netip.Addr) string { return "" }

func (r *Rig) Event(link *fleet.Link, name string, _ []byte) Task {
	if name != "slow" {
		return nil
	}
	_, task, _ := r.Request(link, name, nil)
	return task
}

func (r *Rig) Request(_ *fleet.Link, method string, _ []byte) (*fleet.Message, Task, error) {
	return nil, func(ctx context.Context) (*fleet.Message, error) {
		if method != "slow" {
			return new(fleet.Message), nil
		}
		select {
		case <-r.Unblock:
		case <-ctx.Done():
		}
		return new(fleet.Message), nil
	}, nil
}
