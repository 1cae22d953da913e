package gateway_test

import (
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

var pi = device{"nodeId": "pi", "displayName": "Kitchen Pi", "commands": []string{"light"}}

// hangUp closes a stranger's connection and waits until the gateway knows.
func hangUp(t *testing.T, n *Node) {
	t.Helper()
	Check(t, n.Conn.(interface{ CloseWrite() error }).CloseWrite())
	n.ExpectClosed()
}

func TestTokenGoesOnlyToTheApprovedConnection(t *testing.T) {
	g := Start(t)
	honest, twin, far := g.Dial(), g.Dial(), g.DialFrom("127.0.0.2")
	honest.Send(pi.pairRequest())
	id := g.Pending(1)[0].ID
	twin.Send(pi.pairRequest())
	far.Send(pi.pairRequest())
	for _, request := range g.Pending(3) {
		Equal(t, "contested", request.Contested, true)
	}
	Do(g, api.Approve, api.ApproveParams{RequestID: id})
	honest.Expect("pair-ok")
	twin.ExpectSilence(50 * time.Millisecond)
	far.ExpectSilence(time.Millisecond)
	for _, request := range g.Pending(2) {
		Equal(t, "what the rivals ask for now", []any{request.Kind, request.Replaces.Connected}, []any{api.KindReplace, true})
	}
}

func TestOnlyARetryCollectsAnApproval(t *testing.T) {
	g := Start(t)
	first, bystander := g.Dial(), g.Dial()
	bystander.Send(`{"type":"ping"}`)
	bystander.ExpectError("UNAUTHORIZED")
	first.Send(pi.pairRequest())
	id := g.Pending(1)[0].ID
	hangUp(t, first)

	retry := g.Dial()
	retry.Send(pi.pairRequest())
	hangUp(t, retry)
	Equal(t, "the id after a retry", g.Approve().ID, id)

	far, different := g.DialFrom("127.0.0.2"), g.Dial()
	bystander.Send(pi.pairRequest())
	far.Send(pi.pairRequest())
	different.Send(pi.frame("pair-request", Object{"commands": []string{"system.run"}}))
	g.Pending(3)

	collector, late := g.Dial(), g.Dial()
	collector.Send(pi.pairRequest())
	g.Dial().Enter("pi", collector.Expect("pair-ok").Text("token"))
	late.Send(pi.pairRequest())
	g.Pending(4)
}

func TestReplacementKillsTheOldTokenOnlyWhenApproved(t *testing.T) {
	g := Start(t)
	old := g.Add("pi", "light", "door")
	g.Grant("pi", pairing.ScopeAdmin)
	online, newcomer := g.Dial().Enter("pi", old), g.Dial()
	newcomer.Send(pi.pairRequest())
	Equal(t, "isRepair", g.Pending(1)[0].IsRepair, true)
	g.AwaitLog("REPLACE")
	roundTrip(g, online, "pi", "door")

	g.Approve()
	newcomer.Expect("pair-ok")
	online.ExpectClosed()
	node := Do(g, api.Describe, api.NodeParams{Node: "pi"})
	Equal(t, "its rights", []any{node.Granted, node.Scopes, node.Connected}, []any{[]string{"light"}, []string{"admin", "read", "write"}, true})
	stale := g.Dial()
	stale.Send(pi.hello(old))
	stale.ExpectError("UNAUTHORIZED")
	g.Pending(0)
}

func TestRevokeAndUnblock(t *testing.T) {
	g := Start(t)
	token := g.Add("pi", "light")
	n := g.Dial().Enter("pi", token)
	wait := g.Invoke(api.InvokeParams{Node: "pi", Command: "light"})
	n.Expect("invoke")
	Do(g, api.Revoke, api.NodeParams{Node: "pi"})
	_, err := wait()
	Fails(t, err, "revoked", "may have run")
	n.ExpectClosed()

	g.Restart()
	n = g.Dial()
	n.Send(pi.hello(token))
	n.ExpectError("UNAUTHORIZED")
	pending := Do(g, api.ListPending, api.None{})
	Equal(t, "requests and knocks", []any{len(pending.Requests), pending.Knocking[0].NodeID}, []any{0, "pi"})

	Do(g, api.Unblock, api.NodeParams{Node: "pi"})
	n.Send(pi.hello(token))
	n.ExpectError("UNAUTHORIZED")
	Equal(t, "the kind", g.Pending(1)[0].Kind, api.KindAdopt)
}

func TestRetryFindsItsAdoptionAfterRestart(t *testing.T) {
	g := Start(t)
	offer := func() string {
		n := g.Dial()
		n.Send(`{"type":"hello","nodeId":"old","token":"an-adopted-token-0123456789abcdefghij","commandInfo":{"a": { "description": "\u0041" }}}`)
		n.ExpectError("UNAUTHORIZED")
		return g.Pending(1)[0].ID
	}
	before := offer()
	g.Restart()
	Equal(t, "the request", offer(), before)
}

// JSON that the bridge takes must not be JSON that the store refuses.
func TestOddDeclarationsAreStored(t *testing.T) {
	const odd = `"displayName":"\ud800","commandInfo":{"a":{"twice":1,"twice":"\ud800` + "\xff" + `"}}}`
	g := Start(t)
	stranger := g.Dial()
	stranger.Send(`{"type":"hello","nodeId":"stranger","token":"an-adopted-token-0123456789abcdefghij",` + odd)
	stranger.ExpectError("UNAUTHORIZED")
	g.Restart()
	g.Approve()
	g.Restart()
	g.Dial().Enter("stranger", "an-adopted-token-0123456789abcdefghij")
	Lacks(t, g.Log(), "not being saved")
}

func TestFailedHelloKeepsTheIdentity(t *testing.T) {
	g := Start(t)
	other := g.Add("other", "secret")
	n := g.Connect("pi", "light")
	n.Send(Object{"type": "hello", "nodeId": "other", "token": "wrong-but-long-enough-to-be-adopted"})
	n.ExpectError("UNAUTHORIZED")
	n.Send(Object{"type": "pair-request", "nodeId": "other"})
	n.ExpectError("INVALID_REQUEST")
	g.Pending(0)
	g.AwaitConnected("other", false)
	roundTrip(g, n, "pi", "light")

	n.Enter("other", other)
	g.AwaitConnected("pi", false)
	roundTrip(g, n, "other", "secret")
}

func TestStaleIDsAreExplained(t *testing.T) {
	g := Start(t)
	g.Dial().Send(pi.pairRequest())
	answered := g.Approve().ID
	g.Dial().Send(Object{"type": "pair-request", "nodeId": "next"})
	waiting := g.Pending(1)[0].ID
	for id, want := range map[string]string{answered: "was approved", "kitchen pi": "names a node", "next": "names a node", "zzz": "there is no request"} {
		_, err := Try(g, api.Approve, api.ApproveParams{RequestID: id})
		Fails(t, err, want, waiting)
	}
}

func TestNoTokenIsKept(t *testing.T) {
	g := Start(t)
	adopted := "an-adopted-token-0123456789abcdefghij"
	n := g.Dial()
	n.Send(Object{"type": "hello", "nodeId": "old", "token": adopted})
	lists := JSON(g.Approve())
	tokens := []string{adopted, g.Add("added"), pairAsApp(g, g.Dial(), pi)}
	g.Dial().Enter("added", tokens[1]).Send(`{"type":"hello","token":"` + tokens[1] + `",]`)
	g.AwaitLog("malformed")
	lists += JSON(Do(g, api.ListNodes, api.None{})) + JSON(Do(g, api.ListEvents, api.EventsParams{}))

	kept := lists + g.Log()
	Check(t, filepath.WalkDir(string(g.Config.Home), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, err := os.ReadFile(path)
			kept += string(content) + hex.EncodeToString(content)
			return err
		}
		return err
	}))
	Contains(t, kept, "Kitchen Pi", "SQLite format")
	Lacks(t, kept, tokens...)
}
