package web_test

import (
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestCancelStopsAFanOut(t *testing.T) {
	g, _, _ := start(t)
	a, b := g.Connect("a", "work"), g.Connect("b", "work")
	c := dial(g, g.Token("web", "execute"))
	c.send(Object{"type": "req", "id": "1", "method": "nodes.each", "params": Object{"all": true, "command": "work", "parallel": 1}})
	a.Expect("invoke")
	c.send(Object{"type": "cancel", "id": "1"})
	Equal(t, "the running node", c.next().Text("payload.error.details.reason"), "cancelled")
	Equal(t, "the next node", c.next().Text("payload.error.details.reason"), "not-started")
	Equal(t, "the end", c.next().Text("code"), "ABORTED")
	Equal(t, "frames to the next node", len(b.Drain()), 0)
}
