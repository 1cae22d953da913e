// Package gateway wires the parts of nodegate together. It holds no logic of
// its own; docs/architecture.md has the map.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/canvas"
	"github.com/nodegate/nodegate/gateway/internal/chat"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/fleet/methods"
	"github.com/nodegate/nodegate/gateway/internal/network"
	"github.com/nodegate/nodegate/gateway/internal/network/bind"
	"github.com/nodegate/nodegate/gateway/internal/network/certs"
	"github.com/nodegate/nodegate/gateway/internal/network/httpserve"
	"github.com/nodegate/nodegate/gateway/internal/operator/control"
	"github.com/nodegate/nodegate/gateway/internal/operator/mqtt"
	"github.com/nodegate/nodegate/gateway/internal/operator/web"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/readings/lookup"
	"github.com/nodegate/nodegate/gateway/internal/rules"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/state/metrics"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
	"github.com/nodegate/nodegate/gateway/internal/transport/admit"
	"github.com/nodegate/nodegate/gateway/internal/transport/bridge"
	"github.com/nodegate/nodegate/gateway/internal/transport/openclaw"
	"github.com/nodegate/nodegate/pairing"
)

// gateway is the parts, in the order in which they start.
type gateway struct {
	config  config.Config // as at the start
	running running
	log     *zap.Logger
	started time.Time
	// stops undo the start, last first.
	stops []func()

	socket  net.Listener
	disk    *share.Disk
	spool   *spool.Space
	answers *share.Pool
	store   *store.Store

	metrics  *metrics.Metrics
	trail    *audit.Trail
	registry *pairing.Registry
	fleet    *fleet.Fleet
	readings *readings.Keeper
	chat     *chat.Chat
	rules    *rules.Engine
	methods  *methods.Table
	mqtt     *mqtt.Link

	network    network.Network
	advertiser *discovery.Advertiser
	bridge     *bridge.Server
	canvas     *canvas.Host
}

// Option changes how Run works.
type Option func(*options)

type options struct{ reloads <-chan os.Signal }

// ReloadOn makes the gateway read its settings again at each signal.
func ReloadOn(signals <-chan os.Signal) Option { return func(o *options) { o.reloads = signals } }

// answerMemory is for the large results of all nodes and clients, while they are made.
const answerMemory = 96 << 20

// Run serves until ctx ends, and returns when nothing of it is running. It
// fails only at the start.
func Run(ctx context.Context, settings config.Config, log *zap.Logger, with ...Option) error {
	var chosen options
	for _, option := range with {
		option(&chosen)
	}
	g := &gateway{config: settings, log: log, started: time.Now(), network: network.Network{Config: settings}}
	g.running.settings = settings
	ruleList, err := rulesOf(settings)
	if err != nil {
		return err
	}
	openRules := func() error { return g.openRules(ruleList) }
	defer func() {
		for _, stop := range slices.Backward(g.stops) {
			stop()
		}
	}()
	starts := []func() error{
		g.openState, g.openReadings, g.openMQTT, g.openChat, openRules, g.startTailnets, g.openBridge, g.startCanvas, g.startBridge,
		g.startDiscovery, g.startControl, g.startChat,
	}
	for _, start := range starts {
		if err := start(); err != nil {
			return err
		}
	}
	g.greet()
	for {
		select {
		case <-chosen.reloads:
			if _, err := g.reload(access.Operator()); err != nil {
				log.Error(err.Error())
			}
		case <-ctx.Done():
			log.Info("stopping")
			return nil
		}
	}
}

// spawn runs a part until its turn to stop.
func (g *gateway) spawn(run func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	g.stops = append(g.stops, func() {
		cancel()
		running.Wait()
	})
}

func (g *gateway) openState() error {
	unlock, err := g.config.Home.Lock("gateway")
	if err != nil {
		return err
	}
	g.stops = append(g.stops, unlock)
	if err := control.RemoveBackupLeftovers(g.config.Home); err != nil {
		g.log.Warn("cannot remove what an interrupted backup left", zap.Error(err))
	}
	// Whoever has seen the bridge's port open can count on the socket too.
	switch g.socket, err = control.Listen(g.config.Home.Socket(), 0o600); {
	case errors.Is(err, syscall.EROFS):
		g.log.Warn("the disk is read-only: nodes and the control port are served, but the command line is not", zap.Error(err))
	case err != nil:
		return err
	default:
		g.stops = append(g.stops, func() { _ = g.socket.Close() })
	}
	if g.store, err = store.Open(g.config.Home.Database()); err != nil {
		return err
	}
	g.stops = append(g.stops, func() {
		if err := g.store.Close(); err != nil {
			g.log.Warn("closing the database", zap.Error(err))
		}
	})

	g.disk, g.answers = share.NewDisk(string(g.config.Home)), share.NewPool(answerMemory)
	g.spool = spool.New(string(g.config.Home), g.disk)
	g.metrics = metrics.New(g.figures)
	g.trail = audit.New(g.store, g.log)
	if g.registry, err = pairing.Open(g.store); err != nil {
		return err
	}
	g.fleet = fleet.New(g.registry, g.trail, policyOf(g.config), g.metrics.TimeInvoke)
	if err := g.store.Setting(store.KeyGatewayID, &g.network.GatewayID); err != nil {
		return err
	}
	g.spawn(g.trail.Run)
	g.spawn(func(ctx context.Context) {
		g.registry.Run(ctx, func(err error) { g.log.Warn("last-seen times are not being saved", zap.Error(err)) })
		if _, err := g.registry.Status(); err != nil {
			g.log.Error("a revocation or a withdrawal could not be stored, so this stop undoes it; make room on the disk, and repeat it")
		}
	})
	return nil
}

func (g *gateway) openReadings() (err error) {
	if g.readings, err = readings.Open(g.store, g.disk, readingsPolicyOf(g.config.Readings)); err != nil {
		return err
	}
	g.fleet.UseBuiltins(lookup.Lookup{Registry: g.registry, Keeper: g.readings, Answers: g.answers}.Tools)
	g.spawn(func(ctx context.Context) { g.readings.Run(ctx, func(err error) { g.log.Warn(err.Error()) }) })
	return nil
}

func (g *gateway) openMQTT() error {
	g.mqtt = mqtt.New(mqtt.Options{Registry: g.registry, Fleet: g.fleet, Readings: g.readings, Store: g.store, Log: g.log})
	g.readings.Observe(g.mqtt.Reading)
	return nil
}

func (g *gateway) openChat() (err error) {
	g.chat, err = chat.New(chat.Options{Store: g.store, Agent: agent.New(g.config.Agent), Trail: g.trail, Disk: g.disk, Answers: g.answers})
	if err != nil {
		return err
	}
	g.methods, err = methods.New(methods.Options{
		UI: g.config.UI, Talk: g.config.Talk, Skills: g.config.Skills,
		Chat: g.chat, Fleet: g.fleet, Trail: g.trail, Readings: g.readings, Settings: g.store, Meter: g.metrics,
	})
	if err != nil {
		return err
	}
	g.apply(g.config)
	return nil
}

func (g *gateway) openRules(ruleList []*rules.Rule) error {
	g.rules = rules.Open(rules.Options{Home: g.config.Home, Registry: g.registry, Fleet: g.fleet, Chat: g.chat, Trail: g.trail}, ruleList)
	g.readings.Observe(g.rules.Reading)
	g.fleet.Watch(watchers{g.rules, g.mqtt})
	g.spawn(g.rules.Run)
	g.logWarnings()
	return nil
}

// startChat comes last, so that runs end while their listeners can still hear it.
func (g *gateway) startChat() error {
	g.spawn(g.methods.Run)
	g.spawn(g.chat.Run)
	return nil
}

// openBridge comes before the other ports, so that a second gateway hears of this one.
func (g *gateway) openBridge() error {
	settings := g.config.Bridge
	tlsConfig, fingerprint, err := g.loadTLS("bridge", settings.TLS)
	if err != nil {
		return err
	}
	g.network.Fingerprint = fingerprint
	desk := admit.New(g.registry, g.fleet, g.trail, g.methods)
	desk.OnRequest = g.rules.Pending
	g.registry.Observe(observers{desk, g.mqtt})
	var upgrade bridge.Upgrade
	if g.config.OpenClaw.Enabled {
		upgrade = (&openclaw.Transport{Registry: g.registry, Name: settings.Name, Started: g.started, Events: g.methods, Phones: methods.Phones{Table: g.methods}}).Upgrade
	}
	g.bridge = bridge.New(bridge.Options{
		Upgrade: upgrade,
		TLS:     tlsConfig, TLSOnly: settings.TLS.Mode() == config.TLSRequired, Name: settings.Name,
		Places: &g.network, Desk: desk, Handler: g.methods, Spool: g.spool,
	})
	g.network.Bridge, err = bind.Open(bind.Options{Section: "bridge", Bind: settings.Bind, Port: settings.Port, Tailnets: g.network.Tailnets, Refused: g.bridge.RefusedSource})
	if err != nil {
		return err
	}
	g.stops = append(g.stops, g.network.Bridge.Close)
	return nil
}

func (g *gateway) startBridge() error {
	g.spawn(func(ctx context.Context) { g.network.Bridge.Serve(ctx, func(l *bind.Listener) { g.bridge.Serve(l) }) })
	g.spawn(g.bridge.Run)
	g.stops = append(g.stops, g.rules.Stop) // Before the bridge stops, so that no node counts as offline for that.
	return nil
}

func (g *gateway) startCanvas() error {
	settings := g.config.CanvasHost
	if !settings.Enabled {
		return nil
	}
	secret, err := g.store.Secret("canvasSecret")
	if err != nil {
		return err
	}
	if g.network.Canvas, err = bind.Open(bind.Options{Section: "canvasHost", Bind: g.config.Bridge.Bind, Port: settings.Port, Tailnets: g.network.Tailnets}); err != nil {
		return err
	}
	g.canvas = canvas.New(string(settings.Root), secret, g.registry)
	g.network.CanvasPath = g.canvas.Prefix
	g.fleet.UsePages(g.canvas)
	g.spawn(g.canvas.Run)
	g.serveHTTP("canvas", g.network.Canvas, nil, g.canvas)
	return nil
}

func (g *gateway) startControl() (err error) {
	settings := g.config.Control
	secret := api.Secret{Secret: settings.JWTSecret, Audience: settings.Audience}
	if secret.Secret == "" {
		if secret.Secret, err = g.store.Secret("jwtSecret"); err != nil {
			return err
		}
	}
	tlsConfig, _, err := g.loadTLS("control", settings.TLS)
	if err != nil {
		return err
	}
	if g.network.Control, err = bind.Open(bind.Options{Section: "control", Bind: settings.Bind, Port: settings.Port, Tailnets: g.network.Tailnets}); err != nil {
		return err
	}
	operations := control.New(control.Options{
		Registry: g.registry, Fleet: g.fleet, Trail: g.trail, Readings: g.readings, Chat: g.chat, Spool: g.spool, Answers: g.answers, Reload: g.reload,
		Home: g.config.Home, Database: g.store, Secret: secret, Fingerprint: g.network.Fingerprint,
		Status: g.status, Network: &g.network, Rules: g.rules, Warnings: g.warnings,
	})
	g.spawn(func(ctx context.Context) { g.mqtt.Run(ctx, operations) })
	g.serveHTTP("control", g.network.Control, tlsConfig, web.Handler(web.Options{
		Control: operations, AllowedOrigins: settings.AllowedOrigins, AllowedHosts: settings.AllowedHosts, OwnNames: g.network.OwnNames,
		Metrics: g.metrics.Handler(),
	}))
	if g.socket != nil {
		g.spawn(func(ctx context.Context) { operations.ServeSocket(ctx, g.socket) })
	}
	if settings.GroupSocket == "" {
		return nil
	}
	shared, err := control.Listen(string(settings.GroupSocket), 0o660)
	if err != nil {
		return fmt.Errorf("control.groupSocket: %w", err)
	}
	g.spawn(func(ctx context.Context) { operations.ServeSocket(ctx, shared) })
	return nil
}

func (g *gateway) serveHTTP(name string, port *bind.Port, tlsConfig *tls.Config, handler http.Handler) {
	shared := httpserve.NewPort(tlsConfig, func(from netip.Addr) {
		g.trail.Record(audit.Event{
			Kind: audit.KindRefused, Address: from.String(), Reason: "evicted",
			Message: fmt.Sprintf("refused %s: too many idle or unauthenticated connections are open on the %s port", from, name),
		})
	})
	g.spawn(func(ctx context.Context) {
		port.Serve(ctx, func(listener *bind.Listener) { shared.Serve(ctx, listener, handler) })
	})
}

// loadTLS returns nothing for a port that has TLS switched off.
func (g *gateway) loadTLS(section string, settings config.TLS) (_ *tls.Config, fingerprint string, _ error) {
	if settings.Mode() == config.TLSOff {
		return nil, "", nil
	}
	certificate, err := certs.Load(string(settings.CertPath), string(settings.KeyPath), g.config.Home.Certificate(section))
	if err != nil {
		return nil, "", fmt.Errorf("%s.tls: %w", section, err)
	}
	return certs.Config(certificate), certs.Fingerprint(certificate), nil
}
