package gateway_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestAFloodOfFailedTurnsLeavesTheTrailAlone(t *testing.T) {
	g := Start(t, StartModel(t, func(r *ModelRequest) { r.Say("ok") }).Use, func(c *config.Config) { c.Limits.NodeRate = 100_000 })
	door, pest := g.Connect("door", "door.unlock"), g.Connect("pest")
	wait := g.Invoke(api.InvokeParams{Node: "door", Command: "door.unlock"})
	door.Answer(door.Expect("invoke"), "{}")
	_, err := wait()
	Check(t, err)

	for range 10_500 {
		pest.Emit("agent.request", Object{"sessionKey": "node-door", "message": "hello"})
	}
	pest.Drain()
	g.Restart() // Stopping writes the summaries.

	events := Do(g, api.ListEvents, api.EventsParams{Limit: new(20_000)}).Events
	if len(events) > 100 {
		t.Fatalf("the trail has %d records", len(events))
	}
	Contains(t, JSON(events), `invoked \"door.unlock\"`, "more in the last minute")
}

func TestFollowersOutliveAFloodThatTheyDoNotRead(t *testing.T) {
	g := Start(t, func(c *config.Config) { c.Limits.NodeRate = 100_000 })
	sensor := g.Connect("sensor")
	ctx, cancel := context.WithTimeout(t.Context(), 4*Patience)
	defer cancel()

	// Each follower stalls at its first event, which is a past one. Only one of them reads on.
	const followers = 100
	var stalled, running sync.WaitGroup
	stalled.Add(followers)
	resume, seen := make(chan struct{}), make(chan string, 1)
	for i := range followers {
		running.Go(func() {
			stall := sync.OnceFunc(stalled.Done)
			defer stall()
			var warnings string
			err := api.FollowEvents.Call(ctx, g.Operator, api.EventsParams{Limit: new(1)}, func(e api.Event) error {
				stall()
				if i > 0 {
					<-ctx.Done()
				}
				<-resume
				switch {
				case e.Kind == "warning":
					warnings += e.Message
				case e.NodeID == "latecomer":
					seen <- warnings + e.Message
				}
				return ctx.Err()
			})
			if ctx.Err() == nil {
				t.Errorf("a follower was ended: %v", err)
			}
		})
	}
	stalled.Wait()

	reading := fmt.Sprint(Object{"type": "event", "event": "noise", "payloadJSON": JSON(strings.Repeat("x", 15_000))})
	for range 2000 {
		sensor.Send(reading)
	}
	sensor.Drain()
	g.Add("latecomer")
	close(resume)
	var text string
	select {
	case text = <-seen:
	case <-ctx.Done():
	}
	cancel()
	running.Wait()
	Contains(t, text, "events were skipped", "latecomer")
}
