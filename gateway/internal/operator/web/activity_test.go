package web_test

import (
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestTheLastHourOutlastsRestartsWithItsSummarisedRepeats(t *testing.T) {
	const invokes = 320 // The trail lists 300 alike ones a minute.
	g := Start(t)
	g.Connect("pi")
	for range invokes {
		_, err := g.Invoke(api.InvokeParams{Node: "pi", Command: "unlock"})()
		Fails(t, err)
	}
	g.Restart()
	g.Connect("shed")
	g.Restart()
	var sum api.Minute
	for _, minute := range Do(g, api.GetActivity, api.None{}).Minutes {
		sum.Connections += minute.Connections
		sum.Invokes += minute.Invokes
	}
	Equal(t, "the hour", sum, api.Minute{Connections: 2, Invokes: invokes})
}
