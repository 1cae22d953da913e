// Package bind turns a bind setting into listeners. It never listens more
// widely than it was told to.
package bind

import (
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
	"tailscale.com/net/tsaddr"

	"github.com/nodegate/nodegate/gateway/config"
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
	// Refused, if set, hears of each source that a "lan" bind turns away.
	Refused func(source netip.Addr)
}

// Port is one port on all of its addresses.
type Port struct {
	options  Options
	literals []netip.Addr
	network  networkCache

	mu        sync.Mutex
	number    uint16
	listeners []*Listener
}

// Open listens on every address that exists now.
func Open(options Options) (*Port, error) {
	p := &Port{options: options, number: uint16(options.Port)} //nolint:gosec // The setting was checked.
	for _, bind := range options.Bind {
		if addr, err := netip.ParseAddr(bind); err == nil {
			p.literals = append(p.literals, addr.Unmap())
		}
	}
	if err := p.open(); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Port) has(bind string) bool { return slices.Contains(p.options.Bind, bind) }

func (p *Port) open() error {
	if p.has(config.BindLAN) || p.has(config.BindAny) || slices.Contains(p.literals, netip.IPv6Unspecified()) {
		_, err := p.listen(netip.IPv6Unspecified())
		return err
	}
	// Macs reach their gateway at 127.0.0.1, whatever else it is bound to.
	for _, addr := range slices.Concat(p.literals, []netip.Addr{loopback4}) {
		covered := addr.Is4() && !addr.IsUnspecified() && slices.Contains(p.literals, netip.IPv4Unspecified())
		if covered || p.Reaches(addr) {
			continue
		}
		if _, err := p.listen(addr); err != nil {
			return err
		}
	}
	if p.has(config.BindLoopback) && !p.Reaches(loopback6) {
		_, _ = p.listen(loopback6) // Many containers have no IPv6.
	}
	return nil
}

func (p *Port) listen(addr netip.Addr) (*Listener, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	network, address := "tcp", netip.AddrPortFrom(addr, p.number).String()
	switch addr {
	case netip.IPv4Unspecified():
		network = "tcp4"
	case netip.IPv6Unspecified():
		address = fmt.Sprintf(":%d", p.number)
	}
	// Pings do the work of keepalives, for four system calls less per connection.
	listenConfig := net.ListenConfig{KeepAlive: -1, Control: func(network, address string, socket syscall.RawConn) error {
		_ = ktimeout.UserTimeout(unacknowledgedTime)(network, address, socket) // Not every system has it.
		return nil
	}}
	listenConfig.SetMultipathTCP(false)
	socket, err := listenConfig.Listen(context.Background(), network, address)
	if err != nil {
		return nil, p.explain(address, err)
	}
	p.number = addrPort(socket.Addr()).Port()
	listener := &Listener{Listener: socket, port: p}
	p.listeners = append(p.listeners, listener)
	return listener, nil
}

func (p *Port) explain(address string, err error) error {
	fix := fmt.Sprintf("check %[1]s.bind and %[1]s.port", p.options.Section)
	if errors.Is(err, syscall.EADDRINUSE) {
		key := p.options.Section + ".port"
		fix = fmt.Sprintf("stop the program that uses the port, or set %s (%s) to another", key, config.Variable(key))
	}
	return fmt.Errorf("cannot listen on %s (%w): %s", address, errors.Unwrap(err), fix)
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
func (p *Port) Number() uint16 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.number
}

// Addresses returns what is listened on just now.
func (p *Port) Addresses() (addresses []netip.AddrPort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, listener := range p.listeners {
		addresses = append(addresses, addrPort(listener.Addr()))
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

// LoopbackOnly reports whether no other machine can ever connect.
func (p *Port) LoopbackOnly() bool {
	return !slices.ContainsFunc(p.options.Bind, func(bind string) bool {
		addr, _ := netip.ParseAddr(bind) // A word is no loopback address.
		return bind != config.BindLoopback && !addr.IsLoopback()
	})
}

// serves reports whether the binds allow a connection.
func (p *Port) serves(local, remote netip.Addr) bool {
	if !p.has(config.BindLAN) || p.has(config.BindAny) || private(remote) {
		return true
	}
	named := slices.ContainsFunc(p.literals, func(addr netip.Addr) bool { return addr == local || addr.IsUnspecified() })
	return named || p.network.get().near(remote)
}

// Listener is one of a Port's listeners.
type Listener struct {
	net.Listener
	port *Port
}

// Accept returns the next connection that the binds allow.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		remote := AddrOf(conn.RemoteAddr())
		if l.port.serves(AddrOf(conn.LocalAddr()), remote) {
			return conn, nil
		}
		_ = conn.Close()
		if refused := l.port.options.Refused; refused != nil {
			refused(remote)
		}
	}
}

// ThroughTailnet reports whether conn came through a tailnet's tunnel.
func (l *Listener) ThroughTailnet(conn net.Conn) bool {
	remote := AddrOf(conn.RemoteAddr())
	return tsaddr.IsTailscaleIP(remote) && l.port.network.get().throughTailnet(AddrOf(conn.LocalAddr()), remote)
}
