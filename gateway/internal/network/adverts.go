package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/network/tailnet"
)

// Advert returns what the gateway says of itself in mDNS and in the wide area.
func (n *Network) Advert() discovery.Advert {
	advert := discovery.Advert{
		Name: n.Config.Bridge.Name, ID: n.GatewayID, Port: n.Bridge.Number(), Fingerprint: n.Fingerprint, TailnetDNS: n.TailnetName(),
		OpenClaw: n.Config.OpenClaw.Enabled,
	}
	if n.Canvas != nil {
		advert.CanvasPort = n.Canvas.Number()
	}
	return advert
}

// WideArea returns the gateway's DNS-SD zone.
func (n *Network) WideArea() api.WideArea {
	area := api.WideArea{Domain: discovery.Domain, Enabled: n.Config.Discovery.WideArea.Enabled, Servers: n.inTailnet().Addrs}
	if len(area.Servers) > 0 {
		area.Zone = discovery.NewZone(n.Advert(), area.Servers, time.Now()).String()
	}
	return area
}

// ServeZone answers for that zone at a tailnet's addresses, until ctx ends.
func (n *Network) ServeZone(ctx context.Context, t *tailnet.Tailnet) {
	started := time.Now()
	zone := func() discovery.Zone { return discovery.NewZone(n.Advert(), n.reachedIn(t).Addrs, started) }
	t.Follow(ctx, "dns", func(ctx context.Context, addr netip.Addr) error {
		if !n.Bridge.InTailnet(t, addr) {
			return fmt.Errorf("wide-area DNS is not served on %s, since the bridge does not listen there: see bridge.bind", addr)
		}
		address := netip.AddrPortFrom(addr, n.Config.Discovery.WideArea.Port.Number())
		packets, err := t.ListenPacket(address)
		if err != nil {
			return fmt.Errorf("cannot serve wide-area DNS (%w): port 53 must be free, and on Linux needs CAP_NET_BIND_SERVICE", err)
		}
		listener, err := t.Listen(net.ListenConfig{}, address)
		if err != nil {
			return fmt.Errorf("cannot serve wide-area DNS: %w", errors.Join(err, packets.Close()))
		}
		return discovery.ServeZone(ctx, packets, listener, zone)
	})
}
