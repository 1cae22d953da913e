//go:build interop

package web_test

import (
	"fmt"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestInteropOverviewFollowsTheHouse(t *testing.T) {
	g := Start(t)
	tab := signIn(g, 0)
	tab.Sees("No node is paired yet")

	porch, greenhouse := g.Connect("porch"), g.Connect("greenhouse")
	porch.Emit("temperature", Object{"celsius": 21.5})
	porch.Send(Object{"type": "event", "event": "doorbell"})
	greenhouse.Emit("humidity", Object{"percent": 63})
	tab.Sees("21.5 °C")
	tab.Sees("Everything is all right")
	Do(g, api.EraseReadings, api.EraseParams{Node: "greenhouse", All: true})
	tab.Await("document.querySelectorAll('.tile').length", "1")

	Check(t, greenhouse.Close())
	g.Dial().Send(Object{"type": "pair-request", "nodeId": "new", "displayName": "Kitchen Pi"})
	tab.Sees("1 node offline · 1 request waiting")
	tab.Photograph("overview")

	g.Stop()
	tab.Sees("The gateway does not answer")
	Lacks(t, tab.Eval("document.body.innerText"), "online")
	g.Restart()
	tab.Sees(fmt.Sprint(2, " nodes offline"))
	Lacks(t, tab.Eval("document.body.innerText"), "does not answer")
}
