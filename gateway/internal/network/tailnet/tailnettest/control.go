// Package tailnettest runs a whole tailnet for a test, with no internet:
// Tailscale's own test control server, relay and STUN server.
package tailnettest

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"tailscale.com/derp/derpserver"
	"tailscale.com/net/netns"
	"tailscale.com/net/stun/stuntest"
	"tailscale.com/tailcfg"
	"tailscale.com/tsnet"
	"tailscale.com/tstest/integration/testcontrol"
	"tailscale.com/types/key"
	"tailscale.com/types/logger"
)

// Domain is the tailnet's MagicDNS domain.
const Domain = "test.ts.net"

// Control is a tailnet's control server.
type Control struct {
	*testcontrol.Server
	t testing.TB
}

// Start starts a tailnet whose servers listen on ip, and end with the test.
func Start(t testing.TB, ip string, adjust func(*testcontrol.Server)) *Control {
	netns.SetEnabled(false)
	serve := func(handler http.Handler) *httptest.Server {
		listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
		if err != nil {
			t.Fatal(err)
		}
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}} //nolint:gosec // Only the test connects.
		t.Cleanup(func() {
			server.CloseClientConnections()
			server.Close()
		})
		return server
	}
	derp := derpserver.New(key.NewNode(), logger.Discard)
	relay := serve(derpserver.Handler(derp))
	relay.StartTLS()
	t.Cleanup(func() { _ = derp.Close() })
	stun, stopSTUN := stuntest.Serve(t)
	t.Cleanup(stopSTUN)

	control := &testcontrol.Server{
		Logf: logger.Discard, MagicDNSDomain: Domain, AllOnline: true,
		DNSConfig: &tailcfg.DNSConfig{Proxied: true, Domains: []string{Domain}},
		DERPMap: &tailcfg.DERPMap{Regions: map[int]*tailcfg.DERPRegion{1: {RegionID: 1, RegionCode: "test", Nodes: []*tailcfg.DERPNode{{
			Name: "relay", RegionID: 1, HostName: ip, IPv4: ip, IPv6: "none", InsecureForTests: true,
			DERPPort: relay.Listener.Addr().(*net.TCPAddr).Port, STUNTestIP: ip, STUNPort: stun.Port,
		}}}}},
	}
	if adjust != nil {
		adjust(control)
	}
	control.HTTPTestServer = serve(control)
	control.HTTPTestServer.Start()
	return &Control{control, t}
}

// Join adds a machine to the tailnet.
func (c *Control) Join(hostname string) *tsnet.Server {
	machine := &tsnet.Server{Dir: c.t.TempDir(), Hostname: hostname, ControlURL: c.BaseURL(), AuthKey: c.RequireAuthKey, UserLogf: logger.Discard}
	if _, err := machine.Up(c.t.Context()); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = machine.Close() })
	return machine
}
