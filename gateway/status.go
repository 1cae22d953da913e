package gateway

import (
	"fmt"
	"os"
	"strings"

	"go.uber.org/zap"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/release"
	"github.com/nodegate/nodegate/gateway/internal/state/metrics"
)

// status gathers what each part says of itself.
func (g *gateway) status() api.Status {
	status := api.Status{
		Name: g.config.Bridge.Name, Version: release.Version(), PID: os.Getpid(), StartedAt: g.started.UnixMilli(),
		Home: string(g.config.Home), Port: g.network.Bridge.Number(), Bind: g.config.Bridge.Bind,
		TLS: string(g.config.Bridge.TLS.Mode()), Fingerprint: g.network.Fingerprint, Control: g.network.ConsoleURL(),
		OpenClaw: g.config.OpenClaw.Enabled,
	}
	for _, address := range g.network.Bridge.Addresses() {
		status.Listening = append(status.Listening, address.String())
	}
	report := func(name string, part interface{ Status() (string, error) }) {
		detail, err := part.Status()
		if err != nil {
			detail = err.Error()
		}
		service := api.Service{Name: name, OK: err == nil, Detail: detail}
		if warner, ok := part.(interface{ Warnings() []string }); ok {
			service.Warnings = warner.Warnings()
		}
		if detail != "" {
			status.Services = append(status.Services, service)
		}
	}
	for _, t := range g.network.Tailnets {
		report(t.Name(), t)
	}
	if g.advertiser != nil {
		report("mdns", g.advertiser)
	}
	if g.canvas != nil {
		report("canvas", g.canvas)
	}
	report("agent", g.chat)
	report("identity", g.fleet)
	report("disk", g.disk)
	report("readings", g.readings)
	report("rules", g.rules)
	report("mqtt", g.mqtt)
	report("pairing", g.registry)
	report("config", &g.running)
	return status
}

func (g *gateway) figures() metrics.Figures {
	runs := g.chat.Totals()
	in, out := g.bridge.Bytes()
	return metrics.Figures{
		Paired: g.registry.Count(), Online: g.fleet.Online(), Pending: len(g.registry.Pending()), Events: g.trail.Totals(),
		BytesIn: in, BytesOut: out, Runs: runs.Runs, TokensIn: runs.TokensIn, TokensOut: runs.TokensOut,
	}
}

// greet says where the gateway is, and what to do next.
func (g *gateway) greet() {
	status := g.status()
	g.log.Info(fmt.Sprintf("nodegate %s is listening on %s (bind %s, TLS %s) as %q",
		status.Version, strings.Join(status.Listening, ", "), strings.Join(status.Bind, ", "), status.TLS, status.Name),
		zap.Strings("listening", status.Listening))
	if status.Fingerprint != "" {
		g.log.Info("TLS fingerprint: "+status.Fingerprint, zap.String("fingerprint", status.Fingerprint))
	}
	g.log.Info(fmt.Sprintf(`control plane: %s; "nodegate console" signs a browser in`, status.Control))
	if paired := g.registry.Count(); paired > 0 {
		g.log.Info(fmt.Sprintf(`paired nodes: %d, in %s; "nodegate nodes status" shows who is back`, paired, status.Home))
	} else {
		g.log.Info(`next: run "nodegate node" on a device, or open its app; its request will appear here`)
	}
}
