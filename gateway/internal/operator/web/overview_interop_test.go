//go:build interop

package web_test

import (
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestInteropOverviewFollowsTheHouse(t *testing.T) {
	g := Start(t)
	tab := signIn(g, 0)
	tab.Sees("No node is paired yet")

	porch, greenhouse := g.Connect("porch"), g.Connect("greenhouse")
	for id, reading := range map[string]struct {
		name  string
		value Object
	}{
		"cellar": {"humidity", Object{"percent": 71}}, "garage": {"door", Object{"state": "closed"}}, "meter": {"power", Object{"watts": 412}},
	} {
		g.Connect(id).Emit(reading.name, reading.value)
	}
	porch.Emit("temperature", Object{"celsius": 21.5})
	porch.Send(Object{"type": "event", "event": "doorbell"})
	greenhouse.Emit("humidity", Object{"percent": 63})
	tab.Sees("21.5 °C")
	tab.Sees("Everything is all right")
	Do(g, api.EraseReadings, api.EraseParams{Node: "greenhouse", All: true})
	tab.Await("document.querySelectorAll('.tile').length", "4")

	Check(t, greenhouse.Close())
	g.Dial().Send(Object{"type": "pair-request", "nodeId": "new", "displayName": "Kitchen Pi"})
	tab.Sees("1 node offline · 1 request waiting")
	tab.Photograph("overview")

	g.Stop()
	tab.Sees("The gateway does not answer")
	Lacks(t, tab.Eval("document.body.innerText"), "online")
	g.Restart()
	tab.Sees("5 nodes offline")
	Lacks(t, tab.Eval("document.body.innerText"), "does not answer")
}
