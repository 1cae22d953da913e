package gateway

import (
	"context"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/network/tailnet"
)

// startTailnets starts only those that some setting needs or can use.
func (g *gateway) startTailnets() error {
	binds := g.config.Binds()
	embedded := binds.Has(config.BindTsnet)
	if embedded {
		g.network.Tailnets = append(g.network.Tailnets, tailnet.Embedded(g.config.Tailnet, g.config.Home.Path("tsnet"), g.log))
	}
	required := binds.Has(config.BindTailnet) || g.config.Discovery.WideArea.Enabled && !embedded
	if required || binds.BeyondThisHost() {
		g.network.Tailnets = append(g.network.Tailnets, tailnet.Host(string(g.config.Tailnet.Socket), required, g.log))
	}
	for _, t := range g.network.Tailnets {
		g.spawn(t.Run)
	}
	return nil
}

func (g *gateway) startDiscovery() error {
	if g.config.Discovery.MDNS.Enabled && g.config.Bridge.Bind.BeyondThisHost() {
		g.advertiser = discovery.NewAdvertiser(g.network.Advert, g.network.Bridge.Reaches, g.log)
		g.spawn(g.advertiser.Run)
	}
	if g.config.Discovery.WideArea.Enabled {
		for _, t := range g.network.Tailnets {
			g.spawn(func(ctx context.Context) { g.network.ServeZone(ctx, t) })
		}
	}
	return nil
}
