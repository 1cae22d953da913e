package bind

import (
	"net"
	"net/netip"

	"tailscale.com/net/tsaddr"

	"github.com/nodegate/nodegate/gateway/internal/network/ipaddr"
	"github.com/nodegate/nodegate/gateway/internal/network/tailnet"
)

// Listener is one of a Port's listeners.
type Listener struct {
	net.Listener
	port    *Port
	address netip.AddrPort
	tailnet *tailnet.Tailnet // nil unless it listens for a tailnet alone
}

// Accept returns the next connection that the binds allow.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		remote := ipaddr.Of(conn.RemoteAddr())
		// A neighbour on the LAN can send to the host's tailnet address too.
		if l.tailnet != nil && tsaddr.IsTailscaleIP(remote) || l.tailnet == nil && l.port.serves(ipaddr.Of(conn.LocalAddr()), remote) {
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
	remote := ipaddr.Of(conn.RemoteAddr())
	return l.tailnet != nil || tsaddr.IsTailscaleIP(remote) && l.port.network.get().throughTailnet(ipaddr.Of(conn.LocalAddr()), remote)
}
