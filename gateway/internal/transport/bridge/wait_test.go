package bridge_test

import (
	"sync"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/transport/bridge"
	"github.com/nodegate/nodegate/pairing"
)

func TestWaitDeliversOnceToTheConnectionThatStays(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		node, token, err := r.Registry.Add(pairing.Declaration{NodeID: "phone", Commands: []string{"ring"}}, "", nil)
		Check(t, err)
		var invoking sync.WaitGroup
		invoking.Go(func() {
			held := fleet.Invocation{Caller: access.Operator(), Node: node, Command: "ring", Wait: time.Minute}
			result, err := r.Fleet.Invoke(t.Context(), held)
			if err != nil {
				t.Errorf("the held command: %v", err)
				return
			}
			result.Close()
		})
		time.Sleep(time.Second)

		brief := dial(t, r, lan).Enter("phone", token) // As iOS opens one at each launch.
		brief.ExpectSilence(300 * time.Millisecond)
		Check(t, brief.Close())

		n := dial(t, r, lan).Enter("phone", token)
		n.Answer(n.Expect("invoke"), `"rang"`)
		invoking.Wait()
		dial(t, r, lan).Enter("phone", token).ExpectSilence(5 * time.Second)
	})
}
