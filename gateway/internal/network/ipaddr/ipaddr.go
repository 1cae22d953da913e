// Package ipaddr gives the ends of a connection one spelling, so that addresses
// compare equal.
package ipaddr

import (
	"net"
	"net/netip"
)

// Of returns the IP address of one end of a connection, without its zone.
func Of(addr net.Addr) netip.Addr { return WithPort(addr).Addr().WithZone("") }

// WithPort returns one end of a connection. What is not IP has no address.
func WithPort(addr net.Addr) netip.AddrPort {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
	}
	parsed, _ := netip.ParseAddrPort(addr.String())
	return parsed
}
