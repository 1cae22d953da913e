package gateway_test

import (
	"fmt"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func tag(g *Gateway, node string, tags ...string) {
	Do(g, api.Tag, api.TagParams{Node: node, Tags: tags})
}

func TestAPatternFollowsItsTag(t *testing.T) {
	g := Start(t)
	token := g.Add("pump", "light")
	named := g.Connect("garden", "light")
	params := api.InvokeParams{Node: "garden", Command: "light", Allow: []string{"@garden:li*"}}
	_, err := Try(g, api.Invoke, params)
	Fails(t, err, "outside what this caller is allowed")
	issued := Do(g, api.IssueToken, api.TokenParams{DeviceID: "script", Scopes: []string{"execute"}, Allow: params.Allow})
	Contains(t, fmt.Sprint(issued.Warnings), `no node has the tag "garden"`)

	tag(g, "garden", "Garden")
	result := g.Invoke(params)
	named.Answer(named.Expect("invoke"), `{}`)
	_, err = result()
	Check(t, err)

	// A held command is never sent once its node has left the tag.
	tag(g, "pump", "garden")
	params.Node, params.WaitMs = "pump", 60_000
	result = g.Invoke(params)
	Do(g, api.Untag, api.TagParams{Node: "@garden", Tags: []string{"garden"}})
	_, err = result()
	Fails(t, err, "outside what this caller is allowed")
	Lacks(t, JSON(g.Dial().Enter("pump", token).Drain()), "invoke")
}

func TestUntaggingAbandonsAQueuedCommand(t *testing.T) {
	g := Start(t)
	n := connectValve(g)
	tag(g, "pi", "garden")
	result := g.Invoke(api.InvokeParams{Node: "pi", Command: "valve", Allow: []string{"@garden:*"}})
	invoke := n.Expect("invoke")
	Do(g, api.Untag, api.TagParams{Node: "pi", Tags: []string{"garden"}})
	Equal(t, "the abandoned invoke", n.Expect("abandon").Text("id"), invoke.Text("id"))
	n.Send(Object{"type": "invoke-res", "id": invoke.Text("id"), "ok": false, "error": Object{"code": "ABORTED", "message": "never started"}})
	_, err := result()
	Fails(t, err, "outside what this caller is allowed")
}

func TestGrantingToATag(t *testing.T) {
	g := Start(t)
	g.Add("a", "light", "door")
	g.Add("b", "light")
	g.Add("outsider", "light")
	tag(g, "a", "garden")
	tag(g, "b", "garden")
	granted := func() string {
		return fmt.Sprint(describe(g, "a").Granted, describe(g, "b").Granted, describe(g, "outsider").Granted)
	}
	Do(g, api.Ungrant, api.GrantParams{Node: "@garden", Commands: []string{"*"}})
	Equal(t, "after ungrant", granted(), "[] [] [light]")

	for want, params := range map[string]api.GrantParams{
		`no node has the tag "gardn"`:         {Node: "@gardn", Commands: []string{"light"}},
		`no member of @garden declares "dor"`: {Node: "@garden", Commands: []string{"light", "dor"}},
		"there is no scope":                   {Node: "@garden", Commands: []string{"light"}, Scopes: []string{"root"}},
	} {
		_, err := Try(g, api.Grant, params)
		Fails(t, err, want)
	}
	Equal(t, "after mistakes", granted(), "[] [] [light]")

	result := Do(g, api.Grant, api.GrantParams{Node: "@garden", Commands: []string{"door"}})
	Equal(t, "the outcome", JSON(result),
		`{"members":[{"nodeId":"a","name":"a","changed":true},{"nodeId":"b","name":"b","changed":false,"undeclared":["door"]}]}`)
	tag(g, "outsider", "garden")
	g.Restart()
	Equal(t, "after grant", granted(), "[door] [] [light]")
	Contains(t, fmt.Sprint(Do(g, api.ListEvents, api.EventsParams{}).Events), `granted @garden the commands ["door"], which changed 1 of its 2 members: ["a"]`)
}

func TestTagsBelongToAPairing(t *testing.T) {
	g := Start(t)
	g.Add("old", "light")
	tag(g, "old", "garden")
	members := func() (ids []string) {
		for _, node := range Do(g, api.FilterNodes, api.NodesParams{Tags: []string{"@garden", "GARDEN"}}).Nodes {
			ids = append(ids, node.NodeID)
		}
		return ids
	}
	g.Dial().Send(Object{"type": "pair-request", "nodeId": "new"})
	request := g.Pending(1)[0].ID

	for name, params := range map[string]Object{
		"nodes.rename": {"node": "@garden", "name": "x"}, "nodes.rotate": {"node": "@garden"}, "nodes.revoke": {"node": " @garden"},
		"nodes.invoke": {"node": "@garden", "command": "light"}, "nodes.approve": {"requestId": request, "replace": "@garden"},
	} {
		_, err := Try(g, api.Operation[Object, Object](name), params)
		Fails(t, err, "is a tag, and this takes one node")
	}

	Do(g, api.Approve, api.ApproveParams{RequestID: request, Replace: "old"})
	Equal(t, "after a replacement", members(), []string{"new"})
	Do(g, api.Revoke, api.NodeParams{Node: "new"})
	g.Add("new")
	Equal(t, "after a revocation", members(), nil)
}
