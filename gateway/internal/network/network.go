// Package network knows where the gateway can be reached, and so which address
// to give to whom: in a welcome, an advert, a join URL or a link.
package network

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/network/bind"
	"github.com/nodegate/nodegate/gateway/internal/network/tailnet"
	"github.com/nodegate/nodegate/pairing"
)

// Network is the gateway's ports and tailnets. Its exported fields are set before
// anything is served, and do not change after that.
type Network struct {
	Config    config.Config
	GatewayID string
	// Fingerprint is that of the bridge's certificate, and empty without TLS.
	Fingerprint string
	Tailnets    []*tailnet.Tailnet

	Bridge, Control *bind.Port
	// Canvas is nil without a canvas host. CanvasPath returns a node's secret path there.
	Canvas     *bind.Port
	CanvasPath func(*pairing.Node) string

	canvasAddresses recentAddresses
}

// reachedIn returns a tailnet's state, less what the bridge does not listen on.
func (n *Network) reachedIn(t *tailnet.Tailnet) tailnet.State {
	state := t.State()
	state.Addrs = slices.DeleteFunc(slices.Clone(state.Addrs), func(addr netip.Addr) bool { return !n.Bridge.InTailnet(t, addr) })
	return state
}

// inTailnet returns where nodes reach the bridge in a tailnet, if they do.
func (n *Network) inTailnet() tailnet.State {
	for _, t := range n.Tailnets {
		if state := n.reachedIn(t); len(state.Addrs) > 0 {
			return state
		}
	}
	return tailnet.State{}
}

// TailnetName returns the MagicDNS name under which nodes reach the bridge, or "".
func (n *Network) TailnetName() string { return n.inTailnet().DNSName }

// OwnNames returns all of the gateway's MagicDNS names, long and short.
func (n *Network) OwnNames() (names []string) {
	for _, t := range n.Tailnets {
		if name := t.State().DNSName; name != "" {
			names = append(names, name, strings.Split(name, ".")[0])
		}
	}
	return names
}

// CanvasURL returns the canvas host's URL for a node that has reached the gateway
// at local, or "". It prefers IPv4, since iOS takes no taps from a page at an
// IPv6 address.
func (n *Network) CanvasURL(node *pairing.Node, local netip.Addr) string {
	if n.Canvas == nil {
		return ""
	}
	host := local
	if inTailnet := n.inTailnet().Addrs; slices.Contains(inTailnet, local) {
		host = inTailnet[0]
	} else if local.Is6() && !local.IsLoopback() {
		others := n.canvasAddresses.get(func() []netip.Addr { return discovery.LocalAddresses(n.Canvas.Reaches) })
		if len(others) > 0 {
			host = others[0]
		}
	}
	return "http://" + netip.AddrPortFrom(host, n.Canvas.Number()).String() + n.CanvasPath(node)
}

// BridgeAddresses returns those to give to a node, best first.
func (n *Network) BridgeAddresses() (addresses []string) {
	state := n.inTailnet()
	addrs := discovery.LocalAddresses(n.Bridge.Reaches)
	if len(state.Addrs) > 0 && !slices.Contains(addrs, state.Addrs[0]) {
		addrs = append(addrs, state.Addrs[0])
	}
	for _, addr := range addrs {
		addresses = append(addresses, netip.AddrPortFrom(addr, n.Bridge.Number()).String())
	}
	if addresses == nil {
		return []string{discovery.WithPort("127.0.0.1", n.Bridge.Number())}
	}
	return addresses
}

// ConsoleURL returns where a browser reaches the control port. It prefers what
// other machines can open.
func (n *Network) ConsoleURL() string {
	host := "127.0.0.1"
	if addrs := discovery.LocalAddresses(n.Control.Reaches); addrs != nil {
		host = addrs[0].String()
	}
	for _, t := range n.Tailnets {
		if state := t.State(); len(state.Addrs) > 0 && n.Config.Control.Bind.Has(t.Name()) {
			host = cmp.Or(state.DNSName, state.Addrs[0].String())
		}
	}
	scheme := "http://"
	if n.Config.Control.TLS.Mode() != config.TLSOff {
		scheme = "https://"
	}
	return scheme + discovery.WithPort(host, n.Control.Number())
}

// WhoIs returns what Tailscale vouches for about an address, or nil.
func (n *Network) WhoIs(ctx context.Context, addr netip.Addr) *api.TailnetPeer {
	for _, t := range n.Tailnets {
		if who := t.WhoIs(ctx, addr); who != nil {
			return (*api.TailnetPeer)(who)
		}
	}
	return nil
}
