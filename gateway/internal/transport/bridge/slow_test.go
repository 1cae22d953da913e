package bridge_test

import (
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/fleet"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/transport/bridge"
	"github.com/nodegate/nodegate/pairing"
)

// slowReader reads a number of bytes a second.
type slowReader struct {
	net.Conn
	perSecond time.Duration
}

func (s slowReader) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	time.Sleep(time.Duration(n) * time.Second / s.perSecond)
	return n, err
}

func connectSlow(t *testing.T, r *bridge.Rig, id string, perSecond time.Duration) *Node {
	_, token, err := r.Registry.Add(pairing.Declaration{NodeID: id, Commands: []string{"work"}}, "", nil)
	Check(t, err)
	n := NewNode(t, slowReader{r.Dial(lan), perSecond})
	n.Wait = time.Hour
	return n.Enter(id, token)
}

func TestTrickledLineHoldsUpNobodyAndAStallEndsIt(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		trickling, healthy := connect(t, r, "trickling"), connect(t, r, "healthy")
		large := strings.Repeat("x", 9<<20)
		_, err := io.WriteString(trickling, `{"type":"event","event":"e","payload":"`+large)
		Check(t, err)
		for range 3 {
			time.Sleep(5 * time.Second)
			_, err = io.WriteString(trickling, "x")
			Check(t, err)
			began := time.Now()
			end := work(t.Context(), r, "healthy", fleet.Invocation{})
			healthy.Answer(await(healthy, "invoke"), `"`+large+`"`)
			result, err := end()
			Check(t, err)
			Equal(t, "the result's size", len(result), len(large)+2)
			Equal(t, "the wait", time.Since(began), 0)
		}
		go func() { _, _ = io.Copy(io.Discard, trickling.Conn) }()
		time.Sleep(2*time.Minute + 2*time.Second)
		Equal(t, "the reason", lastEnding(t, r, "trickling"), "stalled")
		Equal(t, "bytes in the spool", r.Space.Used(), 0)
	})
}

func TestCallersWaitForANodeThatReadsSlowly(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		n := connectSlow(t, r, "slow", 10_000_000)
		params := []byte(`{"text":"` + strings.Repeat("x", 1<<20) + `"}`)
		var ends []func() (string, error)
		for range 30 {
			ends = append(ends, work(t.Context(), r, "slow", fleet.Invocation{Params: params}))
		}
		for range ends {
			n.Answer(await(n, "invoke"), "1")
		}
		for _, end := range ends {
			_, err := end()
			Check(t, err)
		}
	})
}

func TestSlowNodeOutlastsAFloodOfEventsAndGetsTheLatestState(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		n := connectSlow(t, r, "slow", 1_000_000)
		for range 20 {
			r.Fleet.Broadcast(fleet.NewEvent("large", strings.Repeat("x", 1<<20)))
		}
		for i := range 20_000 {
			r.Fleet.Broadcast(fleet.NewEvent("words", Object{"n": i}).As(fleet.State))
		}
		Equal(t, "the first state that it hears", n.AwaitEvent("words", func(Object) bool { return true }).String(), `{"n":19999}`)
		synctest.Wait()
		Equal(t, "online", r.Fleet.Online(), 1)
		Equal(t, "bytes in the spool", r.Space.Used(), 0)
	})
}

func TestWaitingRequestsHoldUpNoOtherNode(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		for _, id := range strings.Fields("a b c d e f g h i j k l m n o p") {
			connect(t, r, id).Send(Object{"type": "req", "id": "1", "method": "slow"})
		}
		other := connect(t, r, "other")
		began := time.Now()
		other.Call("prompt", nil)
		Equal(t, "the wait", time.Since(began), 0)
	})
}
