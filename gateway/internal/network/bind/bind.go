// Package bind turns a bind setting into listeners. It never listens more
// widely than it was told to.
package bind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"tailscale.com/net/ktimeout"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/network/ipaddr"
	"github.com/nodegate/nodegate/gateway/internal/network/tailnet"
)

// unacknowledgedTime ends a connection whose peer has vanished. With the ping
// that follows 30 s of silence, that takes under two minutes.
const unacknowledgedTime = 88 * time.Second

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	loopback6 = netip.IPv6Loopback()
)

// Options say where to listen.
type Options struct {
	// Section is the settings' group, such as "bridge", for error messages.
	Section string
	Bind    config.Bind
	Port    config.Port
	// Tailnets are those that Bind may name.
	Tailnets []*tailnet.Tailnet
	// Refused, if set, hears of each source that a "lan" bind turns away.
	Refused func(source netip.Addr)
}

// Port is one port on all of its addresses.
type Port struct {
	options  Options
	literals []netip.Addr
	number   uint16
	network  networkCache

	mu        sync.Mutex
	listeners []*Listener
}

// Open listens on every address that exists now.
func Open(options Options) (*Port, error) {
	for attempt := 1; ; attempt++ {
		p := &Port{options: options, number: options.Port.Number(), literals: options.Bind.Addrs()}
		err := p.open()
		if err == nil {
			return p, nil
		}
		p.Close()
		// The free port of the first address may be taken on the next.
		if options.Port.Number() != 0 || !errors.Is(err, syscall.EADDRINUSE) || attempt == 10 {
			return nil, err
		}
	}
}

func (p *Port) has(bind string) bool { return p.options.Bind.Has(bind) }

func (p *Port) open() error {
	if p.has(config.BindLAN) || p.has(config.BindAny) || slices.Contains(p.literals, netip.IPv6Unspecified()) {
		return p.listenOnHost(netip.IPv6Unspecified())
	}
	// Macs reach their gateway at 127.0.0.1, whatever else it is bound to.
	for _, addr := range slices.Concat(p.literals, []netip.Addr{loopback4}) {
		covered := addr.Is4() && !addr.IsUnspecified() && slices.Contains(p.literals, netip.IPv4Unspecified())
		if covered || p.Reaches(addr) {
			continue
		}
		if err := p.listenOnHost(addr); err != nil {
			return err
		}
	}
	if p.has(config.BindLoopback) && !p.Reaches(loopback6) {
		_ = p.listenOnHost(loopback6) // Many containers have no IPv6.
	}
	return nil
}

func listenConfig() net.ListenConfig {
	// Pings do the work of keepalives, for four system calls less per connection.
	settings := net.ListenConfig{KeepAlive: -1, Control: func(network, address string, socket syscall.RawConn) error {
		_ = ktimeout.UserTimeout(unacknowledgedTime)(network, address, socket) // Not every system has it.
		return nil
	}}
	settings.SetMultipathTCP(false) // It would ignore that timeout.
	return settings
}

func (p *Port) listenOnHost(addr netip.Addr) error {
	network, address := "tcp", netip.AddrPortFrom(addr, p.number).String()
	switch addr {
	case netip.IPv4Unspecified():
		network = "tcp4"
	case netip.IPv6Unspecified():
		address = fmt.Sprintf(":%d", p.number)
	}
	settings := listenConfig()
	socket, err := settings.Listen(context.Background(), network, address)
	if err != nil {
		return p.explain(address, err)
	}
	p.number = ipaddr.WithPort(socket.Addr()).Port()
	p.listeners = append(p.listeners, &Listener{Listener: socket, port: p, address: netip.AddrPortFrom(addr, p.number)})
	return nil
}

// serveInTailnet listens on one tailnet address until ctx ends.
func (p *Port) serveInTailnet(ctx context.Context, t *tailnet.Tailnet, addr netip.Addr, serve func(*Listener)) error {
	if t.Name() == config.BindTailnet && p.Reaches(addr) { // A wider bind has it already.
		<-ctx.Done()
		return nil
	}
	address := netip.AddrPortFrom(addr, p.number)
	socket, err := t.Listen(listenConfig(), address)
	if err != nil {
		return p.explain(address.String(), err)
	}
	listener := &Listener{Listener: socket, port: p, address: address, tailnet: t}
	p.mu.Lock()
	p.listeners = append(p.listeners, listener)
	p.mu.Unlock()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	serve(listener)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners = slices.DeleteFunc(p.listeners, func(other *Listener) bool { return other == listener })
	_ = listener.Close()
	return nil
}

func (p *Port) explain(address string, err error) error {
	fix := fmt.Sprintf("check %s.port and the bind %q", p.options.Section, p.options.Bind)
	if errors.Is(err, syscall.EADDRINUSE) {
		key := p.options.Section + ".port"
		fix = fmt.Sprintf("stop the program that uses the port, or set %s (%s) to another", key, config.Variable(key))
	}
	return fmt.Errorf("cannot listen on %s (%w): %s", address, cmp.Or(errors.Unwrap(err), err), fix)
}

// Serve calls serve for each listener, on a goroutine of its own. When ctx
// ends it closes them, and waits for serve to return.
func (p *Port) Serve(ctx context.Context, serve func(*Listener)) {
	var wg sync.WaitGroup
	p.mu.Lock()
	for _, listener := range p.listeners {
		wg.Go(func() { serve(listener) })
	}
	p.mu.Unlock()
	for _, t := range p.options.Tailnets {
		if p.has(t.Name()) {
			wg.Go(func() {
				t.Follow(ctx, p.options.Section, func(ctx context.Context, addr netip.Addr) error { return p.serveInTailnet(ctx, t, addr, serve) })
			})
		}
	}
	<-ctx.Done()
	p.Close()
	wg.Wait()
}

// Close closes all listeners. It may be called again.
func (p *Port) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
	p.listeners = nil
}

// Number returns the port's number.
func (p *Port) Number() uint16 { return p.number }

// Addresses returns what is listened on just now.
func (p *Port) Addresses() (addresses []netip.AddrPort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, listener := range p.listeners {
		addresses = append(addresses, listener.address)
	}
	return addresses
}

// Reaches reports whether one of the host's addresses is listened on.
func (p *Port) Reaches(addr netip.Addr) bool {
	return slices.ContainsFunc(p.Addresses(), func(bound netip.AddrPort) bool {
		own := bound.Addr().WithZone("")
		return own == addr.WithZone("") || own == netip.IPv6Unspecified() || own == netip.IPv4Unspecified() && addr.Is4()
	})
}

// InTailnet reports whether the port is, or is about to be, open at one of a
// tailnet's addresses.
func (p *Port) InTailnet(t *tailnet.Tailnet, addr netip.Addr) bool {
	return p.has(t.Name()) || t.Name() == config.BindTailnet && p.Reaches(addr)
}

// serves reports whether the binds allow a connection.
func (p *Port) serves(local, remote netip.Addr) bool {
	if !p.has(config.BindLAN) || p.has(config.BindAny) || private(remote) {
		return true
	}
	named := slices.ContainsFunc(p.literals, func(addr netip.Addr) bool { return addr == local || addr.IsUnspecified() })
	return named || p.network.get().near(remote)
}
