package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/bind"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/tailnet"
	"github.com/nodegate/nodegate/pairing"
)

// startTailnets starts only those that some setting needs or can use.
func (g *gateway) startTailnets() error {
	binds := g.config.Binds()
	embedded := binds.Has(config.BindTsnet)
	if embedded {
		g.tailnets = append(g.tailnets, tailnet.Embedded(g.config.Tailnet, g.config.Home.Path("tsnet"), g.log))
	}
	required := binds.Has(config.BindTailnet) || g.config.Discovery.WideArea.Enabled && !embedded
	if required || binds.BeyondThisHost() {
		g.tailnets = append(g.tailnets, tailnet.Host(string(g.config.Tailnet.Socket), required, g.log))
	}
	for _, t := range g.tailnets {
		g.spawn(t.Run)
	}
	return nil
}

func (g *gateway) startDiscovery() error {
	if g.config.Discovery.MDNS.Enabled && g.config.Bridge.Bind.BeyondThisHost() {
		g.advertiser = discovery.NewAdvertiser(g.advert, g.bridgePort.Reaches, g.log)
		g.spawn(g.advertiser.Run)
	}
	for _, t := range g.tailnets {
		if g.config.Discovery.WideArea.Enabled {
			g.spawn(func(ctx context.Context) {
				t.Follow(ctx, "dns", func(ctx context.Context, addr netip.Addr) error { return g.serveZone(ctx, t, addr) })
			})
		}
	}
	return nil
}

func (g *gateway) serveZone(ctx context.Context, t *tailnet.Tailnet, addr netip.Addr) error {
	if !g.bridgePort.InTailnet(t, addr) {
		return fmt.Errorf("wide-area DNS is not served on %s, since the bridge does not listen there: see bridge.bind", addr)
	}
	address := netip.AddrPortFrom(addr, g.config.Discovery.WideArea.Port.Number())
	packets, err := t.ListenPacket(address)
	if err != nil {
		return fmt.Errorf("cannot serve wide-area DNS (%w): port 53 must be free, and on Linux needs CAP_NET_BIND_SERVICE", err)
	}
	listener, err := t.Listen(net.ListenConfig{}, address)
	if err != nil {
		return fmt.Errorf("cannot serve wide-area DNS: %w", errors.Join(err, packets.Close()))
	}
	return discovery.ServeZone(ctx, packets, listener, func() discovery.Zone { return discovery.NewZone(g.advert(), g.reachedIn(t).Addrs, g.started) })
}

// reachedIn returns a tailnet's state, less what the bridge does not listen on.
func (g *gateway) reachedIn(t *tailnet.Tailnet) tailnet.State {
	state := t.State()
	state.Addrs = slices.DeleteFunc(slices.Clone(state.Addrs), func(addr netip.Addr) bool { return !g.bridgePort.InTailnet(t, addr) })
	return state
}

// inTailnet returns where nodes reach the bridge in a tailnet, if they do.
func (g *gateway) inTailnet() tailnet.State {
	for _, t := range g.tailnets {
		if state := g.reachedIn(t); len(state.Addrs) > 0 {
			return state
		}
	}
	return tailnet.State{}
}

func (g *gateway) advert() discovery.Advert {
	advert := discovery.Advert{
		Name: g.config.Bridge.Name, ID: g.id, Port: g.bridgePort.Number(), Fingerprint: g.fingerprint, TailnetDNS: g.inTailnet().DNSName,
	}
	if g.canvas != nil {
		advert.CanvasPort = g.canvasPort.Number()
	}
	return advert
}

func (g *gateway) welcome(node *pairing.Node, local net.Addr) frames.Welcome {
	state := g.inTailnet()
	welcome := frames.Welcome{ServerName: g.config.Bridge.Name, TailnetDNS: state.DNSName}
	if g.canvas == nil {
		return welcome
	}
	// iOS takes no taps from a page at an IPv6 address.
	host := bind.AddrOf(local)
	if slices.Contains(state.Addrs, host) {
		host = state.Addrs[0]
	} else if host.Is6() && !host.IsLoopback() {
		host = cmp.Or(cmp.Or(discovery.LocalAddresses(g.canvasPort.Reaches)...), host)
	}
	welcome.CanvasHostURL = "http://" + netip.AddrPortFrom(host, g.canvasPort.Number()).String() + g.canvas.Prefix(node)
	welcome.Surfaces = map[string]string{"canvas": welcome.CanvasHostURL}
	return welcome
}

// Addresses implements control.Network.
func (g *gateway) Addresses() (addresses []string) {
	state := g.inTailnet()
	addrs := discovery.LocalAddresses(g.bridgePort.Reaches)
	if len(state.Addrs) > 0 && !slices.Contains(addrs, state.Addrs[0]) {
		addrs = append(addrs, state.Addrs[0])
	}
	for _, addr := range addrs {
		addresses = append(addresses, netip.AddrPortFrom(addr, g.bridgePort.Number()).String())
	}
	if addresses == nil {
		return []string{discovery.WithPort("127.0.0.1", g.bridgePort.Number())}
	}
	return addresses
}

// WideArea implements control.Network.
func (g *gateway) WideArea() api.WideArea {
	area := api.WideArea{Domain: discovery.Domain, Enabled: g.config.Discovery.WideArea.Enabled, Servers: g.inTailnet().Addrs}
	if len(area.Servers) > 0 {
		area.Zone = discovery.NewZone(g.advert(), area.Servers, time.Now()).String()
	}
	return area
}

// ConsoleURL implements control.Network. It prefers what other machines can open.
func (g *gateway) ConsoleURL() string {
	hosts := []string{"127.0.0.1"}
	if addrs := discovery.LocalAddresses(g.controlPort.Reaches); addrs != nil {
		hosts = append(hosts, addrs[0].String())
	}
	for _, t := range g.tailnets {
		if state := t.State(); len(state.Addrs) > 0 && g.config.Control.Bind.Has(t.Name()) {
			hosts = append(hosts, cmp.Or(state.DNSName, state.Addrs[0].String()))
		}
	}
	scheme := "http://"
	if g.config.Control.TLS.Mode() != config.TLSOff {
		scheme = "https://"
	}
	return scheme + discovery.WithPort(hosts[len(hosts)-1], g.controlPort.Number())
}

// tailnetNames returns the gateway's MagicDNS names, long and short.
func (g *gateway) tailnetNames() (names []string) {
	for _, t := range g.tailnets {
		if name := t.State().DNSName; name != "" {
			names = append(names, name, strings.Split(name, ".")[0])
		}
	}
	return names
}

// WhoIs implements control.Network.
func (g *gateway) WhoIs(ctx context.Context, addr netip.Addr) *api.TailnetPeer {
	for _, t := range g.tailnets {
		if who := t.WhoIs(ctx, addr); who != nil {
			return (*api.TailnetPeer)(who)
		}
	}
	return nil
}
