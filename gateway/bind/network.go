package bind

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"tailscale.com/net/tsaddr"
)

// network is what the host's interfaces say about who is near.
type network struct {
	links   []netip.Prefix
	tailnet []netip.Addr // the host's own addresses in a tailnet
}

// networkCache keeps a storm of connections from listing interfaces for each.
type networkCache struct {
	mu     sync.Mutex
	read   time.Time
	latest network
}

func (c *networkCache) get() network {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) > 2*time.Second {
		c.read, c.latest = time.Now(), network{}
		interfaces, _ := net.Interfaces() // With none, only private sources are near.
		for _, link := range interfaces {
			c.latest.add(Prefixes(link))
		}
	}
	return c.latest
}

// Prefixes returns an interface's addresses with their masks.
func Prefixes(link net.Interface) (prefixes []netip.Prefix) {
	addrs, _ := link.Addrs() // An interface that just went away has none.
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

// add takes one interface. Carriers use Tailscale's IPv4 range too, so only
// its IPv6 range proves a tailnet.
func (n *network) add(prefixes []netip.Prefix) {
	n.links = append(n.links, prefixes...)
	if !slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return tsaddr.TailscaleULARange().Contains(p.Addr()) }) {
		return
	}
	for _, prefix := range prefixes {
		if tsaddr.IsTailscaleIP(prefix.Addr()) {
			n.tailnet = append(n.tailnet, prefix.Addr())
		}
	}
}

// throughTailnet reports whether a connection came through the tunnel.
func (n network) throughTailnet(local, remote netip.Addr) bool {
	return tsaddr.IsTailscaleIP(remote) && slices.Contains(n.tailnet, local)
}

// near reports whether remote is a tailnet peer or shares a link with the host.
func (n network) near(remote netip.Addr) bool {
	return len(n.tailnet) > 0 && tsaddr.IsTailscaleIP(remote) ||
		slices.ContainsFunc(n.links, func(link netip.Prefix) bool { return link.Contains(remote) })
}

func private(addr netip.Addr) bool {
	return addr.IsLoopback() || addr.IsPrivate() || addr.IsLinkLocalUnicast()
}

// AddrOf returns the IP address of one end of a connection, without its zone.
func AddrOf(addr net.Addr) netip.Addr { return addrPort(addr).Addr().WithZone("") }

func addrPort(addr net.Addr) netip.AddrPort {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
	}
	parsed, _ := netip.ParseAddrPort(addr.String()) // What is not IP has no address.
	return parsed
}
