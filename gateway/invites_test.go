package gateway_test

import (
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func makeInvite(t *testing.T, g *Gateway, params api.InviteParams) (id, secret string) {
	t.Helper()
	invitation := Do(g, api.Invite, params)
	url, err := discovery.ParseJoinURL(invitation.URL)
	Check(t, err)
	return invitation.ID, url.Secret
}

func redeem(n *Node, id, secret string) *Node {
	n.Send(Object{"type": "pair-request", "nodeId": id, "commands": []string{"light", "door"}, "invite": secret})
	return n
}

func TestAnInviteHasNoMoreUsesThanItSays(t *testing.T) {
	g := Start(t)
	_, secret := makeInvite(t, g, api.InviteParams{Uses: 12, Tags: []string{"@Pis"}, Choice: api.Choice{Commands: []string{"light"}}})
	Contains(t, redeem(g.Dial(), "plain", secret).ExpectError("FORBIDDEN"), "only over TLS")
	g.Restart()

	var nodes []*Node
	for range 20 {
		nodes = append(nodes, g.Dial().TLS())
	}
	for i, n := range nodes {
		redeem(n, fmt.Sprint("pi-", i), secret)
	}
	answers := map[string]int{}
	for _, n := range nodes {
		frame, err := n.Read()
		Check(t, err)
		answers[frame.Text("type")]++
	}
	Equal(t, "the answers", answers, map[string]int{"pair-ok": 12, "error": 8})

	g.Restart()
	members := Do(g, api.FilterNodes, api.NodesParams{Tags: []string{"pis"}}).Nodes
	Equal(t, "members", len(members), 12)
	Equal(t, "grants", members[0].Granted, []string{"light"})
	Equal(t, "the name", members[0].Alias, "")
	Contains(t, redeem(g.Dial().TLS(), "late", secret).ExpectError("FORBIDDEN"), "already used")

	g.Stop()
	database, err := os.ReadFile(g.Config.Home.Database())
	Check(t, err)
	Lacks(t, string(database)+g.Log(), secret)
}

func TestALostPairOKSpendsNoSecondUse(t *testing.T) {
	g := Start(t)
	_, secret := makeInvite(t, g, api.InviteParams{})
	lost := redeem(g.Dial(), "pi", secret).Expect("pair-ok").Text("token")
	Contains(t, redeem(g.Dial(), "pi", secret).ExpectError("UNAVAILABLE"), "another connection is joining")

	g.Restart()
	Contains(t, redeem(g.Dial(), "other", secret).ExpectError("FORBIDDEN"), "already used")
	Contains(t, redeem(g.DialFrom("127.0.0.2"), "pi", secret).ExpectError("FORBIDDEN"), "already used")
	n := redeem(g.Dial(), "pi", secret)
	token := n.Expect("pair-ok").Text("token")
	n.ExpectWelcome()
	n.Drain()

	g.Restart()
	Contains(t, redeem(g.Dial(), "pi", secret).ExpectError("FORBIDDEN"), "already used")
	old := g.Dial()
	old.Send(Object{"type": "hello", "nodeId": "pi", "token": lost})
	old.ExpectError("UNAUTHORIZED")
	g.Dial().Enter("pi", token)
}

func TestEndingAnInvite(t *testing.T) {
	g := Start(t)
	id, secret := makeInvite(t, g, api.InviteParams{Uses: 5, Choice: api.Choice{Commands: []string{}}})
	g.Restart()
	for _, node := range []string{"stolen", "unheard", "kept"} {
		redeem(g.Dial().TLS(), node, secret).Expect("pair-ok")
	}
	Equal(t, "grants", len(describe(g, "kept").Granted), 0)
	Contains(t, fmt.Sprint(Do(g, api.Revoke, api.NodeParams{Node: "stolen"}).Warnings), "nodegate nodes uninvite "+id)
	Contains(t, redeem(g.Dial().TLS(), "stolen", secret).ExpectError("FORBIDDEN"), "nodes unblock")

	Equal(t, "uses", Do(g, api.Uninvite, api.UninviteParams{ID: id}).Used, 3)
	g.Restart()
	for _, node := range []string{"new", "unheard"} {
		Contains(t, redeem(g.Dial().TLS(), node, secret).ExpectError("FORBIDDEN"), "ended by the operator")
	}
	Equal(t, "warnings", len(Do(g, api.Revoke, api.NodeParams{Node: "kept"}).Warnings), 0)
	_, err := Try(g, api.Uninvite, api.UninviteParams{ID: secret})
	Fails(t, err, "no invite has that id")
	Lacks(t, err.Error(), secret)
}

func TestInvitesThatAreRefused(t *testing.T) {
	g := Start(t, func(c *config.Config) { c.Bridge.TLS.Enabled = new(false) })
	_, err := Try(g, api.Invite, api.InviteParams{Uses: 2})
	Fails(t, err, "needs TLS")

	g = Start(t)
	for _, c := range []struct {
		params api.InviteParams
		want   string
	}{
		{api.InviteParams{Uses: 2, Choice: api.Choice{Scopes: []string{"execute"}}}, "cannot give execute or admin"},
		{api.InviteParams{Uses: 2, Choice: api.Choice{Scopes: []string{"read", "admin"}}}, "cannot give execute or admin"},
		{api.InviteParams{Uses: -1}, "1 to 100000 uses"},
		{api.InviteParams{TTLMs: math.MaxInt64}, "at most 365 days"},
		{api.InviteParams{TTLMs: math.MinInt64}, "at most 365 days"},
		{api.InviteParams{Tags: []string{"a:b"}}, "cannot be a tag"},
		{api.InviteParams{Address: "a/b"}, `the address "a/b" is not host:port`},
	} {
		_, err := Try(g, api.Invite, c.params)
		Fails(t, err, c.want)
	}
	Equal(t, "invites", len(Do(g, api.ListInvites, api.None{}).Invites), 0)
}
