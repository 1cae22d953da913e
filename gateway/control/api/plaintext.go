package api

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"tailscale.com/net/tsaddr"
)

// ErrPlaintext is wrapped by the error of a call that was not sent, because the
// network could have read its token.
var ErrPlaintext = errors.New("http:// is refused beyond loopback and the tailnet, and the token was not sent")

// dialPrivately connects only over loopback or through a tailnet. It judges the
// addresses of the connection itself, since a name can stand for any.
func dialPrivately(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: connectTime, Control: refuseOpenNetwork}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	// Carriers use a tailnet's range too, and with Tailscale down it is routed to them.
	if !ipOf(conn.RemoteAddr().String()).IsLoopback() && !isOwnTailnetAddress(ipOf(conn.LocalAddr().String())) {
		_ = conn.Close()
		return nil, ErrPlaintext
	}
	return conn, nil
}

// refuseOpenNetwork sees each address that a name has, before it is dialled.
func refuseOpenNetwork(_, address string, _ syscall.RawConn) error {
	if ip := ipOf(address); !ip.IsLoopback() && !tsaddr.IsTailscaleIP(ip) {
		return ErrPlaintext
	}
	return nil
}

func ipOf(hostPort string) netip.Addr {
	parsed, _ := netip.ParseAddrPort(hostPort) // The zero address passes no check.
	return parsed.Addr().Unmap().WithZone("")
}

// isOwnTailnetAddress reports whether ip is on Tailscale's interface, which is
// known by its name or by an address of Tailscale's IPv6 range.
func isOwnTailnetAddress(ip netip.Addr) bool {
	interfaces, _ := net.Interfaces() // Without them, nothing is known to be private.
	for _, candidate := range interfaces {
		var ips []netip.Addr
		addresses, _ := candidate.Addrs()
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				ips = append(ips, prefix.Addr())
			}
		}
		if slices.Contains(ips, ip) {
			return strings.HasPrefix(strings.ToLower(candidate.Name), "tailscale") || slices.ContainsFunc(ips, tsaddr.TailscaleULARange().Contains)
		}
	}
	return false
}
