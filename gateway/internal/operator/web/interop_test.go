//go:build interop

package web_test

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/gatewaytest/browser"
)

func TestInteropNodeClient(t *testing.T) {
	g, _, _ := start(t)
	run := func() string {
		output, err := exec.Command("node", "testdata/client.cjs", strings.Replace(g.Status.Control, "http", "ws", 1), secret).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return string(output)
	}
	Contains(t, run(), "DEVICE_NOT_TRUSTED")
	Do(g, api.TrustDevice, api.DeviceParams{DeviceID: "laptop"})
	Contains(t, run(), `"index":0`, `"totalTokens":30`)
}

func signIn(g *Gateway, ttlMs int64) *browser.Tab {
	tab := browser.Open(g.T, Do(g, api.ConsoleLink, api.LinkParams{TTLMs: ttlMs}).URL)
	tab.Sees("Waiting")
	return tab
}

func TestInteropRenewal(t *testing.T) {
	g, _, _ := start(t)
	tab := signIn(g, 5000)
	tab.Eval("(WebSocket = class { constructor() { throw new Error('the socket did not last') } }, WebSocket.OPEN = 1)")
	time.Sleep(7 * time.Second)
	g.Dial().Send(Object{"type": "pair-request", "nodeId": "later"})
	tab.Sees("1 request waiting")

	g.Stop()
	time.Sleep(5 * time.Second)
	g.Restart()
	tab.Sees("Sign in again")
	tab.Photograph("signed-out")
}

func TestInteropFrozenOrStoppedGatewayIsNoticed(t *testing.T) {
	g := Start(t)
	g.Connect("porch")
	askToPair(g, 2, "phone")
	relay := startRelay(g)
	tab := relay.signIn()
	tab.Sees("1 of 1 node online")
	other := tab.NewTab(relay.url + "/#waiting")
	other.Await(control("phone", "Approve")+" !== undefined", "true")

	relay.frozen.Store(true)
	other.Click("Approve")
	tab.Sees("The gateway does not answer")
	Lacks(t, textOf(tab), "online")
	other.Sees("phone: The connection to the gateway was lost")

	relay.cut()
	relay.frozen.Store(false)
	tab.Sees("1 of 1 node online")
	Lacks(t, textOf(tab), "does not answer")
	other.Await("document.querySelector('main').className === ''", "true")
	Lacks(t, textOf(other), "was lost")

	g.Stop()
	tab.Sees("The gateway does not answer")
	Lacks(t, textOf(tab), "online")
	g.Restart()
	tab.Sees("0 of 1 node online")
	Lacks(t, textOf(tab), "does not answer")
}

func textOf(tab *browser.Tab) string { return tab.Eval("document.body.innerText") }
