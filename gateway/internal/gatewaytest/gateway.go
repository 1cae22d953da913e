// Package gatewaytest runs a real gateway for a test, and plays nodes and the
// operator against it.
package gatewaytest

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/nodegate/nodegate/gateway"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/pairing"
)

// Patience is how long a test waits for what must happen. It is no measure of
// speed.
const Patience = 30 * time.Second

// Gateway is a gateway on loopback, with a state folder of its own.
type Gateway struct {
	T        testing.TB
	Config   config.Config
	Operator *api.Client
	// Status and Address are as of the last start.
	Status  api.Status
	Address string

	logs *observer.ObservedLogs
	log  *zap.Logger
	stop func()
}

// TempHome returns a state folder whose path is short enough for a socket.
func TempHome(t testing.TB) config.Home {
	dir, err := os.MkdirTemp("", "ng")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return config.Home(dir)
}

// Settings returns the defaults, but on loopback and free ports.
func Settings(home config.Home) config.Config {
	settings := config.Default(home)
	settings.Bridge.Name, settings.Bridge.Port, settings.Bridge.Bind = "test-gateway", 0, config.Bind{config.BindLoopback}
	settings.Discovery.MDNS.Enabled, settings.Control.Port, settings.CanvasHost.Port = false, 0, 0
	return settings
}

// Start starts a gateway that stops with the test.
func Start(t testing.TB, adjust ...func(*config.Config)) *Gateway {
	core, logs := observer.New(zap.DebugLevel)
	g := &Gateway{T: t, Config: Settings(TempHome(t)), logs: logs, log: zap.New(core), stop: func() {}}
	for _, change := range adjust {
		change(&g.Config)
	}
	g.Operator = api.Local(g.Config.Home.Socket())
	t.Cleanup(func() {
		if g.Stop(); t.Failed() {
			t.Logf("the gateway's log:\n%s", g.Log())
		}
	})
	g.Restart()
	return g
}

// Stop stops the gateway, if it is running.
func (g *Gateway) Stop() {
	g.Operator.Close()
	g.stop()
}

// Restart starts the gateway again on the same port, with Config as it is now.
func (g *Gateway) Restart() {
	g.T.Helper()
	g.Stop()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	failed := make(chan error, 1)
	settings := g.Config
	running.Go(func() { failed <- gateway.Run(ctx, settings, g.log) })
	g.stop = func() {
		cancel()
		running.Wait()
	}
	Eventually(g.T, "the gateway starts", func() bool {
		var err error
		select {
		case err = <-failed:
			g.T.Fatalf("the gateway did not start: %v", err)
		default:
			g.Status, err = api.GetStatus.Call(ctx, g.Operator, api.None{})
		}
		return err == nil
	})
	g.Config.Bridge.Port, g.Address = config.Port(g.Status.Port), fmt.Sprint("127.0.0.1:", g.Status.Port)
	g.Config.Control.Port = config.Port(netip.MustParseAddrPort("0.0.0.0" + g.Status.Control[strings.LastIndex(g.Status.Control, ":"):]).Port())
}

// Token returns a JWT of a trusted device.
func (g *Gateway) Token(device string, scopes ...pairing.Scope) string {
	g.T.Helper()
	return Do(g, api.IssueToken, api.TokenParams{DeviceID: device, Scopes: scopes, Trust: true}).Token
}

// Log returns all that the gateway has logged, with its fields.
func (g *Gateway) Log() string { return render(g.logs.All()) }

// TakeLog is Log, and forgets what it returns.
func (g *Gateway) TakeLog() string { return render(g.logs.TakeAll()) }

func render(entries []observer.LoggedEntry) string {
	var text strings.Builder
	for _, entry := range entries {
		fmt.Fprintln(&text, entry.Level, entry.Message, entry.ContextMap())
	}
	return text.String()
}

// AwaitLog waits until the log holds text.
func (g *Gateway) AwaitLog(text string) {
	g.T.Helper()
	Eventually(g.T, "the log says "+text, func() bool { return strings.Contains(g.Log(), text) })
}

// Try runs an operation as the operator.
func Try[P, R any](g *Gateway, op api.Operation[P, R], params P) (R, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 4*Patience)
	defer cancel()
	return op.Call(ctx, g.Operator, params)
}

// Do runs an operation that must succeed.
func Do[P, R any](g *Gateway, op api.Operation[P, R], params P) R {
	g.T.Helper()
	result, err := Try(g, op, params)
	Check(g.T, err)
	return result
}

// Pending waits until exactly count requests are pending, and returns them,
// newest first.
func (g *Gateway) Pending(count int) (requests []api.Request) {
	g.T.Helper()
	Eventually(g.T, fmt.Sprint(count, " requests are pending"), func() bool {
		requests = Do(g, api.ListPending, api.None{}).Requests
		return len(requests) == count
	})
	return requests
}

// Approve approves the one pending request, and returns it.
func (g *Gateway) Approve(scopes ...pairing.Scope) api.Request {
	g.T.Helper()
	request := g.Pending(1)[0]
	Do(g, api.Approve, api.ApproveParams{RequestID: request.ID, Choice: api.Choice{Scopes: scopes}})
	return request
}

// Add pairs a node that has the commands, and returns its token.
func (g *Gateway) Add(id string, commands ...string) string {
	g.T.Helper()
	return Do(g, api.Add, api.AddParams{NodeID: id, Commands: commands}).Token
}

// Grant gives a node further scopes.
func (g *Gateway) Grant(id string, scopes ...pairing.Scope) {
	g.T.Helper()
	Do(g, api.Grant, api.GrantParams{Node: id, Scopes: scopes})
}

// AwaitConnected waits until a node is, or is not, connected.
func (g *Gateway) AwaitConnected(id string, connected bool) {
	g.T.Helper()
	Eventually(g.T, fmt.Sprintf("%s has connected=%t", id, connected), func() bool {
		node, err := Try(g, api.Describe, api.NodeParams{Node: id})
		return err == nil && node.Connected == connected
	})
}

// Invoke begins an invoke, and returns the function that waits for its end.
func (g *Gateway) Invoke(params api.InvokeParams) func() (api.InvokeResult, error) {
	var result api.InvokeResult
	var err error
	var running sync.WaitGroup
	running.Go(func() { result, err = Try(g, api.Invoke, params) })
	return func() (api.InvokeResult, error) {
		running.Wait()
		return result, err
	}
}
