package bridge_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/transport/bridge"
	"github.com/nodegate/nodegate/pairing"
)

const lan = "192.168.1.20"

func dial(t *testing.T, r *bridge.Rig, ip string) *Node {
	n := NewNode(t, r.Dial(ip))
	n.Wait = time.Hour
	return n
}

func connect(t *testing.T, r *bridge.Rig, id string) *Node {
	_, token, err := r.Registry.Add(pairing.Declaration{NodeID: id, Commands: []string{"work"}}, "", nil)
	Check(t, err)
	return dial(t, r, lan).Enter(id, token)
}

// takes checks how long something takes on the fake clock. Sweeps add up to 3 s.
func takes(t *testing.T, want time.Duration, something func()) {
	t.Helper()
	began := time.Now()
	something()
	if took := time.Since(began); took < want || took > want+3*time.Second {
		t.Errorf("it took %v, want %v", took, want)
	}
}

func lastEnding(t *testing.T, r *bridge.Rig, id string) string {
	synctest.Wait()
	events, err := r.Trail.List(audit.Filter{NodeID: id, Limit: 1})
	Check(t, err)
	return events[0].Reason
}

func TestStrangersHaveDeadlines(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		takes(t, 10*time.Second, dial(t, r, lan).ExpectClosed)
		for _, opening := range []string{`{"type":`, "\x16\x03\x01"} {
			n := dial(t, r, lan)
			_, err := io.WriteString(n, opening)
			Check(t, err)
			takes(t, 10*time.Second, n.ExpectClosed)
		}

		n := dial(t, r, lan)
		n.Send(Object{"type": "hello", "nodeId": "pi"})
		n.ExpectError("NOT_PAIRED")
		takes(t, 60*time.Second, n.ExpectClosed)

		n = dial(t, r, lan)
		n.Send(Object{"type": "pair-request", "nodeId": "pi"})
		id := func() string { synctest.Wait(); return r.Registry.Pending()[0].ID }()
		takes(t, 5*time.Minute, func() { Equal(t, "the first frame", n.ExpectError("UNAUTHORIZED"), "pairing expired") })
		_, _, err := r.Registry.Approve(id, pairing.Choice{})
		Fails(t, err, "expired")
	})
}

func TestRejectionIsDamped(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		ask := func(ip string) *Node {
			n := dial(t, r, ip)
			n.Send(Object{"type": "pair-request", "nodeId": "pi"})
			synctest.Wait()
			return n
		}
		n := ask(lan)
		_, err := r.Registry.Reject(r.Registry.Pending()[0].ID, false)
		Check(t, err)
		Equal(t, "the answer", n.ExpectError("UNAUTHORIZED"), "pairing rejected")
		for range 2 {
			n.Send(Object{"type": "pair-request", "nodeId": "pi"})
			takes(t, 30*time.Second, func() { n.ExpectError("UNAUTHORIZED") })
		}
		Equal(t, "requests", len(r.Registry.Pending()), 0)
		ask("192.168.1.21")
		Equal(t, "requests, with one from elsewhere", len(r.Registry.Pending()), 1)
		connect(t, r, "pi") // A hold never affects a valid hello.

		time.Sleep(pairing.HoldTime)
		ask(lan)
		Equal(t, "requests after the hold", len(r.Registry.Pending()), 1)
	})
}

func TestNodeThatPairedOverTLSIsRefusedInPlaintext(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		n := dial(t, r, lan).TLS()
		n.Send(Object{"type": "pair-request", "nodeId": "UNAUTHORIZED"})
		synctest.Wait()
		_, node, err := r.Registry.Approve(r.Registry.Pending()[0].ID, pairing.Choice{})
		Check(t, err)
		token := n.Expect("pair-ok").Text("token")

		plain := dial(t, r, lan)
		plain.Send(Object{"type": "hello", "nodeId": node.NodeID, "token": token})
		Lacks(t, strings.ToUpper(plain.ExpectError("TLS_REQUIRED")), "UNAUTHORIZED", "NOT_PAIRED") // A Mac searches the message.
		began := time.Now()
		plain.ExpectClosed()
		if lingered := time.Since(began); lingered == 0 || lingered > 1500*time.Millisecond {
			t.Errorf("closed %v after the error", lingered)
		}

		dial(t, r, "127.0.0.1").Enter(node.NodeID, token)
		_, err = r.Registry.Grant(node.NodeID, pairing.Grant{Plaintext: true})
		Check(t, err)
		dial(t, r, lan).Enter(node.NodeID, token)
	})
}

func TestQuietNodeThatNeverAnswersPingsStays(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		n := connect(t, r, "esp32")
		for range 40 {
			takes(t, 30*time.Second, func() { n.Expect("ping") })
		}
		Equal(t, "online", r.Fleet.Online(), 1)
	})
}

func TestMissedPongsCountOnlyWhileNothingIsOwed(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		answerOnePing := func(id string) *Node {
			n := connect(t, r, id)
			ping := n.Expect("ping")
			time.Sleep(7 * time.Millisecond)
			n.Send(Object{"type": "pong", "id": ping["id"]})
			synctest.Wait()
			Equal(t, "the round trip", r.Fleet.LinkUnder(id).RoundTrip(), 7*time.Millisecond)
			return n
		}
		untilClosed := func(n *Node) func() {
			return func() {
				for _, err := n.Read(); err == nil; {
					_, err = n.Read()
				}
			}
		}
		takes(t, 90*time.Second, untilClosed(answerOnePing("gone")))
		Equal(t, "the reason", lastEnding(t, r, "gone"), "no-pong")

		busy := answerOnePing("busy")
		_, err := r.Fleet.Invoke(t.Context(), fleet.Invocation{Caller: access.Operator(), Node: r.Registry.Node("busy"), Command: "work", Timeout: time.Second})
		Fails(t, err, "timeout")
		takes(t, 10*time.Minute, untilClosed(busy))
	})
}

func TestNodeThatDoesNotReadIsDropped(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		connect(t, r, "stuck")
		r.Fleet.Broadcast(fleet.NewEvent("small", nil))
		time.Sleep(92 * time.Second)
		Equal(t, "the reason", lastEnding(t, r, "stuck"), "not-reading")
	})
}

func TestRequestsInFlightAreBounded(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		n := connect(t, r, "pi")
		for i := range 64 {
			n.Send(Object{"type": "req", "id": i, "method": "slow"})
		}
		Contains(t, n.Refused("UNAVAILABLE", "slow", nil), "64 requests")
		Equal(t, "answers before a pong", len(n.Drain()), 0)
		for i := range 64 {
			r.Unblock <- struct{}{}
			Equal(t, "the order", n.Expect("res").Text("id"), fmt.Sprint(i))
		}
	})
}

func TestEventsThatWaitGetNoRequestRefused(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		n := connect(t, r, "pi")
		for range 64 {
			n.Emit("slow", nil)
		}
		n.Send(Object{"type": "req", "id": "after", "method": "quick"})
		Equal(t, "answers before a pong", len(n.Drain()), 0)
		close(r.Unblock)
		Equal(t, "the answer", n.Expect("res").Get("ok"), any(true))
	})
}

func TestFullLobbyEvictsFromTheBusiestSource(t *testing.T) {
	for _, crowd := range []struct {
		name, opening string
		seats         int
	}{{"silent", "", 8192}, {"speaking", "{", 4096}} {
		t.Run(crowd.name, func(t *testing.T) {
			bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
				enter := func(ip string) *Node {
					n := dial(t, r, ip)
					if crowd.opening != "" {
						_, err := io.WriteString(n, crowd.opening)
						Check(t, err)
					}
					return n
				}
				quiet, neighbour := enter("10.0.0.1"), dial(t, r, "fd00::1")
				neighbour.Send(Object{"type": "pair-request", "nodeId": "neighbour"})
				oldest := enter("fd00::2")
				synctest.Wait()
				for i := range crowd.seats - 2 {
					enter(fmt.Sprintf("fd00::%x", i+3))
				}
				synctest.Wait()
				takes(t, time.Second, func() { connect(t, r, "newcomer") })
				oldest.ExpectClosed()
				quiet.ExpectSilence(time.Second)
				neighbour.ExpectSilence(time.Second)
			})
		})
	}
}

func TestACrowdThatIsSlowToSpeakWaitsForNobody(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		began := time.Now()
		for range 6000 {
			dial(t, r, lan)
		}
		connect(t, r, "newcomer")
		Equal(t, "the wait, on the fake clock", time.Since(began), 0)
	})
}
