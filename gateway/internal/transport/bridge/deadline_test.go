package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/transport/bridge"
	"github.com/nodegate/nodegate/pairing"
)

var errCancel = fault.New(fault.CodeAborted, "cancelled")

// connectHost connects a node that offers what the node host does.
func connectHost(t *testing.T, r *bridge.Rig, id string) *Node {
	_, token, err := r.Registry.Add(pairing.Declaration{NodeID: id, Commands: []string{"work"}}, "", nil)
	Check(t, err)
	n := dial(t, r, lan)
	n.Send(Object{"type": "hello", "nodeId": id, "token": token, "features": []string{"cancel", "unknown"}, "workTimeMs": 600_000})
	Equal(t, "the features that are taken up", JSON(n.ExpectWelcome()["features"]), `["cancel"]`)
	n.KnowsCancel = true
	return n
}

// work begins an invoke, and returns the function that waits for its result.
func work(ctx context.Context, r *bridge.Rig, id string, in fleet.Invocation) func() (string, error) {
	in.Caller, in.Node, in.Command = access.Operator(), r.Registry.Node(id), "work"
	var text []byte
	ended := make(chan error, 1)
	go func() {
		result, err := r.Fleet.Invoke(ctx, in)
		if err == nil {
			text, err = result.Bytes()
			result.Close()
		}
		ended <- err
	}()
	return func() (string, error) {
		err := <-ended
		return string(text), err
	}
}

func await(n *Node, frameType string) Object {
	n.T.Helper()
	return n.Await(frameType, func(f Object) bool { return f["type"] == frameType })
}

func TestAFrozenNodeThatStreamsFailsItsCaller(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		_, token, err := r.Registry.Add(pairing.Declaration{NodeID: "pi", Commands: []string{"work"}}, "", nil)
		Check(t, err)
		n := dial(t, r, lan)
		n.Send(Object{"type": "hello", "nodeId": "pi", "token": token, "features": []string{"cancel", "stream"}})
		n.ExpectWelcome()
		began := time.Now()
		end := work(t.Context(), r, "pi", fleet.Invocation{Timeout: time.Hour})
		await(n, "invoke")
		_, err = end()
		Fails(t, err, "stopped answering pings")
		Equal(t, "the wait", time.Since(began).Round(10*time.Second), 90*time.Second)
	})
}

func TestCallerWaitsAsLongAsTheNodeWorks(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		n := connectHost(t, r, "pi")
		end := work(t.Context(), r, "pi", fleet.Invocation{})
		invoke := await(n, "invoke")
		for range 18 { // The node host answers pings while it works.
			n.Send(Object{"type": "pong", "id": n.Expect("ping")["id"]})
		}
		n.Answer(invoke, `"done"`)
		result, err := end()
		Check(t, err)
		Equal(t, "the result", result, `"done"`)

		end = work(t.Context(), r, "pi", fleet.Invocation{Timeout: time.Second})
		invoke = await(n, "invoke")
		_, err = end()
		Fails(t, err, "timeout", "--invoke-timeout")
		Equal(t, "what the caller has left", await(n, "abandon")["id"], invoke["id"])
	})
}

func TestCancelSaysWhetherTheNodeConfirmed(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		n := connectHost(t, r, "pi")
		cancelled := func(cause error) (id any, end func() (string, error)) {
			ctx, cancel := context.WithCancelCause(t.Context())
			end = work(ctx, r, "pi", fleet.Invocation{})
			id = await(n, "invoke")["id"]
			cancel(cause)
			return id, end
		}

		id, end := cancelled(errCancel)
		Equal(t, "what is to stop", await(n, "cancel")["id"], id)
		n.Send(Object{"type": "invoke-res", "id": id, "ok": false, "error": Object{"code": "ABORTED", "message": "stopped"}})
		_, err := end()
		Fails(t, err, "confirmed that the command has stopped")

		_, end = cancelled(errCancel)
		await(n, "cancel")
		_, err = end()
		Fails(t, err, "has not confirmed")

		_, end = cancelled(errCancel)
		n.Answer(await(n, "cancel"), `"finished first"`)
		result, err := end()
		Check(t, err)
		Equal(t, "a result that was on its way", result, `"finished first"`)

		n.Drain()
		_, end = cancelled(errors.New("the connection was lost"))
		_, err = end()
		Fails(t, err, "may have run")
		Lacks(t, JSON(n.Drain()), `"cancel"`)
	})
}

func TestOtherClientsSeeNoNewFrame(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		_, token, err := r.Registry.Add(pairing.Declaration{NodeID: "phone", Commands: []string{"work"}}, "", nil)
		Check(t, err)
		n := dial(t, r, lan)
		n.Send(Object{"type": "hello", "nodeId": "phone", "token": token})
		Lacks(t, n.ExpectWelcome().String(), "features")

		ctx, cancel := context.WithCancelCause(t.Context())
		cancelled := work(ctx, r, "phone", fleet.Invocation{})
		n.Expect("invoke")
		cancel(errCancel)
		_, err = cancelled()
		Fails(t, err, "cannot stop a command")

		timedOut := work(t.Context(), r, "phone", fleet.Invocation{Timeout: time.Second})
		n.Expect("invoke")
		_, err = timedOut()
		Fails(t, err, "timeout")
		n.ExpectSilence(10 * time.Second)
	})
}

func TestHeldCommandsArriveInOrder(t *testing.T) {
	bridge.InBubble(t, func(t *testing.T, r *bridge.Rig) {
		_, token, err := r.Registry.Add(pairing.Declaration{NodeID: "phone", Commands: []string{"work"}}, "", nil)
		Check(t, err)
		var ends []func() (string, error)
		for i := range 40 {
			ends = append(ends, work(t.Context(), r, "phone", fleet.Invocation{Params: fmt.Appendf(nil, `{"n":%d}`, i), Wait: time.Minute}))
			synctest.Wait()
			time.Sleep(37 * time.Millisecond)
		}
		n := dial(t, r, lan).Enter("phone", token)
		for i, end := range ends {
			invoke := n.Expect("invoke")
			Equal(t, "the next command", invoke.Text("paramsJSON"), fmt.Sprintf(`{"n":%d}`, i))
			n.Answer(invoke, "1")
			_, err := end()
			Check(t, err)
		}
	})
}
