package gateway_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// ask sends a pair-request, which must then be the only one.
func ask(g *Gateway, d device) (*Node, api.Request) {
	n := g.Dial()
	n.Send(d.pairRequest())
	return n, g.Pending(1)[0]
}

// pair approves a device, and returns its connection.
func pair(g *Gateway, d device, params api.ApproveParams) *Node {
	n, request := ask(g, d)
	params.RequestID = request.ID
	Do(g, api.Approve, params)
	n.Expect("pair-ok")
	n.ExpectWelcome()
	n.Drain()
	return n
}

func describe(g *Gateway, query string) api.Node {
	return Do(g, api.Describe, api.NodeParams{Node: query}).Node
}

func rename(g *Gateway, node, name string) error {
	_, err := Try(g, api.Rename, api.RenameParams{Node: node, Name: name})
	return err
}

// join presents a fresh invite.
func join(g *Gateway, id string) *Node {
	url, err := discovery.ParseJoinURL(Do(g, api.Invite, api.InviteParams{}).URL)
	Check(g.T, err)
	n := g.Dial()
	n.Send(Object{"type": "pair-request", "nodeId": id, "displayName": "claimed", "invite": url.Secret})
	return n
}

func note(n *Node, session, text string) {
	n.Call("sessions.patch", Object{"key": session})
	n.Call("chat.inject", Object{"sessionKey": session, "message": text})
}

func TestANewcomerCannotTakeANameAsItsID(t *testing.T) {
	g := Start(t)
	g.Add("lock-1234", "unlock")
	Check(t, rename(g, "lock-1234", "door"))
	for _, id := range []string{"door", "Door", "self", "*", "@garden"} {
		_, request := ask(g, device{"nodeId": id, "commands": []string{"unlock"}})
		Equal(t, "conflict of "+id, request.Conflict, true)
		Contains(t, request.Notes[0], "cannot be approved", id)
		_, err := Try(g, api.Approve, api.ApproveParams{RequestID: request.ID, Name: "other"})
		Fails(t, err, id)
		Contains(t, join(g, id).ExpectError("FORBIDDEN"), id)
		_, err = Try(g, api.Add, api.AddParams{NodeID: id})
		Fails(t, err, id)
		Do(g, api.Reject, api.RejectParams{RequestID: request.ID})
	}

	_, request := ask(g, device{"nodeId": "DOOR"})
	Check(t, rename(g, "door", "gate"))
	Do(g, api.Approve, api.ApproveParams{RequestID: request.ID})
}

func TestANameWinsOverClaimsAndPrefixes(t *testing.T) {
	g := Start(t)
	g.Add("pi-1")
	g.Add("porch-sensors")
	Check(t, rename(g, "pi-1", "porch"))
	claimant := g.Dial()
	claimant.Send(Object{"type": "hello", "nodeId": "other", "displayName": "Porch", "token": g.Add("other")})
	claimant.ExpectWelcome()
	Equal(t, "by name", describe(g, "Porch").NodeID, "pi-1")
	Check(t, rename(g, "pi-1", ""))
	Equal(t, "by claim", describe(g, "porch").NodeID, "other")
	Check(t, rename(g, "other", "Cafe\u0301"))
	Equal(t, "by prefix", describe(g, "porch").NodeID, "porch-sensors")
	Equal(t, "in another Unicode form", describe(g, "caf\u00e9").NodeID, "other")

	// Vowel signs are part of a word.
	Check(t, rename(g, "pi-1", "दिल"))
	Check(t, rename(g, "porch-sensors", "दाल"))
	for name, want := range map[string]string{
		"CAFÉ": "in use", "porch sensors": "in use", strings.Repeat("x", 65): "64 characters",
		"self": "meaning in patterns", "*": "meaning in patterns", "@x": "meaning in patterns", "a\nb": "control",
	} {
		Fails(t, rename(g, "pi-1", name), want)
	}
}

func TestApprovalGivesTheNameThatWasShown(t *testing.T) {
	g := Start(t)
	laptop := pair(g, device{"nodeId": "l-1", "displayName": "My Laptop", "commands": []string{"light"}}, api.ApproveParams{})
	token := Do(g, api.IssueToken, api.TokenParams{DeviceID: "d", Scopes: []string{"execute"}, Allow: []string{"my-laptop:*", "claimed:*"}, Trust: true})
	Equal(t, "warnings", len(token.Warnings), 1)
	client := remote(g, token.Token)
	invoke := func(node string) error {
		_, err := api.Invoke.Call(t.Context(), client, api.InvokeParams{Node: node, Command: "light", TimeoutMs: 1})
		return err
	}
	Fails(t, invoke("My Laptop"), "timeout")
	laptop.Expect("invoke")

	for id, c := range map[string]struct{ claim, name string }{
		"l-2": {"my laptop", "my laptop-2"}, "l-3": {"@self", "self-2"}, "l-4": {strings.Repeat("é", 100), strings.Repeat("é", 64)},
	} {
		_, request := ask(g, device{"nodeId": id, "displayName": c.claim})
		Equal(t, "the name beforehand", request.NewName, c.name)
		Contains(t, request.Notes[0], c.name)
		Equal(t, "the name", Do(g, api.Approve, api.ApproveParams{RequestID: request.ID}).Node.Alias, c.name)
	}

	join(g, "invited").Expect("pair-ok")
	Equal(t, "the name that an invite gives", describe(g, "claimed").Alias, "")
	Fails(t, invoke("claimed"), "nodegate nodes rename invited claimed")
	token = Do(g, api.IssueToken, api.TokenParams{DeviceID: "d", Scopes: []string{"execute"}, Allow: []string{"claimed:*"}})
	Contains(t, token.Warnings[0], "nodegate nodes rename invited claimed")

	// A token that cannot list nodes gets one answer for those that exist and those that do not.
	Equal(t, "the refusals", strings.Replace(invoke("l-2").Error(), "l-2", "l-9", 1), invoke("l-9").Error())
	Fails(t, invoke("invit"), "names no node within")
}

func TestRevokingRetiresTheNameAndArchivesTheSession(t *testing.T) {
	g := Start(t)
	phone := device{"nodeId": "phone", "displayName": "door"}
	old := pair(g, phone, api.ApproveParams{})
	note(old, "node-phone", "a secret")
	note(old, "agent:other:node-phone", "another secret")
	Do(g, api.Revoke, api.NodeParams{Node: "door"})
	g.Restart()
	Equal(t, "archives", len(Do(g, api.ListSessions, api.SessionsParams{Archived: true}).Sessions), 2)
	Contains(t, join(g, "phone").ExpectError("FORBIDDEN"), "nodes unblock")
	Contains(t, join(g, "door").ExpectError("FORBIDDEN"), "nodes unblock")

	next, request := ask(g, phone)
	Contains(t, strings.Join(request.Notes, " "), "which was revoked", `"door-2"`)
	g.Approve()
	next.Expect("pair-ok")
	Equal(t, "sessions that it finds", next.Call("sessions.list", nil).Len("sessions"), 0)
	Equal(t, "messages", next.Call("chat.history", Object{"sessionKey": "node-phone"}).Len("messages"), 0)

	Equal(t, "unblocked by name", Do(g, api.Unblock, api.NodeParams{Node: "door"}).NodeID, "phone")
	join(g, "door").Expect("pair-ok")
}

func TestARetiredNameLeadsToNoOtherNode(t *testing.T) {
	g := Start(t)
	pair(g, device{"nodeId": "cam1", "displayName": "claimed"}, api.ApproveParams{})
	g.Add("cam10")
	join(g, "invited").Expect("pair-ok")
	Do(g, api.Revoke, api.NodeParams{Node: "cam1"})
	for _, query := range []string{"cam1", "claimed"} {
		_, err := Try(g, api.Revoke, api.NodeParams{Node: query})
		Fails(t, err, "it was revoked")
	}
	Contains(t, Do(g, api.Add, api.AddParams{NodeID: "claimed"}).Warnings[0], "old tokens")
}

func TestARequestSaysWhoseClaimItOutranks(t *testing.T) {
	g := Start(t)
	join(g, "invited").Expect("pair-ok")
	_, request := ask(g, device{"nodeId": "new", "displayName": "Claimed"})
	Contains(t, request.Notes[0], `"invited" has no name`)
}

func TestAHeldCommandNeverReachesTheNextOwnerOfAnID(t *testing.T) {
	g := Start(t)
	g.Add("lock", "unlock")
	wait := g.Invoke(api.InvokeParams{Node: "lock", Command: "unlock", WaitMs: 60_000})
	next, request := ask(g, device{"nodeId": "lock", "commands": []string{"unlock"}})
	next.ExpectSilence(100 * time.Millisecond) // By now the command is held.
	Do(g, api.Revoke, api.NodeParams{Node: "lock"})

	// What was shown as a replacement would now be a new pairing.
	_, err := Try(g, api.Approve, api.ApproveParams{RequestID: request.ID})
	Fails(t, err, "became request "+g.Approve().ID)
	_, err = wait()
	Fails(t, err, "no longer paired")
	Lacks(t, JSON(next.Drain()), "unlock")
}

func TestAReplacementContinuesTheNode(t *testing.T) {
	for _, newID := range []string{"old", "fresh", "porch"} {
		g := Start(t)
		token := Do(g, api.Add, api.AddParams{NodeID: "old", Name: "porch", Commands: []string{"light", "door", "gone"}, Scopes: []string{"talk"}}).Token
		old := g.Dial().Enter("old", token)
		note(old, "node-old", "remember this")
		Do(g, api.Ungrant, api.GrantParams{Node: "porch", Commands: []string{"door"}})

		card := device{"nodeId": newID, "displayName": "raspberrypi", "commands": []string{"light", "door", "new"}}
		pair(g, card, api.ApproveParams{Replace: "porch"})
		old.ExpectClosed()
		g.Restart()
		node := describe(g, "porch")
		Equal(t, "the node", []any{node.NodeID, node.Granted, node.Scopes}, []any{newID, []string{"light"}, []string{"read", "talk", "write"}})
		Equal(t, "what it still asks for", g.Pending(1)[0].Commands, []string{"new"})
		Equal(t, "nodes", len(Do(g, api.ListNodes, api.None{}).Nodes), 1)

		next := g.Dial().Enter(newID, Do(g, api.Rotate, api.NodeParams{Node: "porch"}).Token)
		Contains(t, next.Call("chat.history", Object{"sessionKey": "node-" + newID}).String(), "remember this")
		stale := g.Dial()
		stale.Send(Object{"type": "hello", "nodeId": "old", "token": token})
		stale.ExpectError("UNAUTHORIZED")
	}
}

func TestANodeThatHasPairedContinuesAnother(t *testing.T) {
	g := Start(t)
	oldToken := Do(g, api.Add, api.AddParams{NodeID: "old", Name: "shed", Commands: []string{"light", "door", "gone"}, Scopes: []string{"talk"}}).Token
	old := g.Dial().Enter("old", oldToken)
	note(old, "node-old", "remember this")
	old.Call("readings.report", Object{"readings": []Object{{"name": "temperature", "value": 7}}})
	Do(g, api.Ungrant, api.GrantParams{Node: "shed", Commands: []string{"door"}})
	Do(g, api.Tag, api.TagParams{Node: "shed", Tags: []string{"garden"}})
	token := Do(g, api.Add, api.AddParams{NodeID: "fresh", Name: "shed-2", Commands: []string{"light", "door", "new"}}).Token
	fresh := g.Dial().Enter("fresh", token)
	note(fresh, "node-fresh", "of no worth")

	hangUp(t, old)
	for params, refusal := range map[api.ReplaceParams]string{
		{Node: "shed-2", With: "shed"}:  "name the old node first",
		{Node: "shed", With: "old"}:     "cannot replace itself",
		{Node: "shed", With: "@garden"}: "tag",
	} {
		_, err := Try(g, api.Replace, params)
		Fails(t, err, refusal)
	}
	Do(g, api.Replace, api.ReplaceParams{Node: "shed", With: "shed-2"})
	fresh.ExpectClosed()
	g.Restart()
	node := describe(g, "shed")
	Equal(t, "the node", []any{node.NodeID, node.Granted, node.Scopes, node.Tags},
		[]any{"fresh", []string{"light"}, []string{"read", "talk", "write"}, []string{"garden"}})
	Equal(t, "what it still asks for", g.Pending(1)[0].Commands, []string{"new"})
	Equal(t, "nodes", len(Do(g, api.ListNodes, api.None{}).Nodes), 1)
	Contains(t, JSON(Do(g, api.LatestReadings, api.ReadingsParams{Node: "shed"})), "temperature")

	history := g.Dial().Enter("fresh", token).Call("chat.history", Object{"sessionKey": "node-fresh"}).String()
	Contains(t, history, "remember this")
	Lacks(t, history, "of no worth")
	stale := g.Dial()
	stale.Send(Object{"type": "hello", "nodeId": "old", "token": oldToken})
	stale.ExpectError("UNAUTHORIZED")
}

func TestRotatingEndsTheOldToken(t *testing.T) {
	g := Start(t)
	token := g.Add("pi", "light")
	n := g.Dial().Enter("pi", token)
	rotated := Do(g, api.Rotate, api.NodeParams{Node: "pi"})
	n.ExpectClosed()
	n = g.Dial()
	n.Send(pi.hello(token))
	n.ExpectError("UNAUTHORIZED")
	n.Send(pi.pairRequest())
	g.Pending(1)
	hangUp(t, n)
	roundTrip(g, g.Dial().Enter("pi", rotated.Token), "pi", "light")
	g.Pending(0)
}

func TestARevokedNodeThatAsksAgainIsListedOnce(t *testing.T) {
	g := Start(t)
	token := g.Add("pi")
	Do(g, api.Revoke, api.NodeParams{Node: "pi"})
	n := g.Dial()
	n.Send(pi.hello(token))
	n.ExpectError("UNAUTHORIZED")
	Equal(t, "kept out", len(Do(g, api.ListPending, api.None{}).Knocking), 1)
	n.Send(pi.pairRequest())
	Contains(t, g.Pending(1)[0].Notes[0], "was revoked")
	Equal(t, "kept out while it asks", len(Do(g, api.ListPending, api.None{}).Knocking), 0)
	g.Approve()
	n.Expect("pair-ok")
	n.Drain()
	Equal(t, "kept out once it is in", len(Do(g, api.ListPending, api.None{}).Knocking), 0)
}
