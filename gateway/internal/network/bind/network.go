package bind

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"tailscale.com/net/tsaddr"

	"github.com/nodegate/nodegate/gateway/internal/network/tailnet"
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
		for _, prefixes := range tailnet.InterfacePrefixes() {
			c.latest.add(prefixes)
		}
	}
	return c.latest
}

// add takes the addresses of one interface.
func (n *network) add(prefixes []netip.Prefix) {
	n.links, n.tailnet = append(n.links, prefixes...), append(n.tailnet, tailnet.Addresses(prefixes)...)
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
