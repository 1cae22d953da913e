package gateway_test

import (
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestTheTrailSaysWhichInterfaceAsked(t *testing.T) {
	g := Start(t)
	g.Add("pi", "light")
	web, err := api.Remote(g.Status.Control, g.Token("script", "execute"), "")
	Check(t, err)
	defer web.Close()
	for _, c := range []struct {
		client *api.Client
		allow  []string
		want   string
	}{
		{g.Operator.Shared("cli"), nil, "cli"}, {g.Operator.Shared("mcp"), []string{"*:*"}, "mcp"},
		{web, nil, "http"}, {web.Shared("cli"), nil, "cli"}, {web.Shared("mcp"), nil, "mcp"}, {web.Shared("agent"), nil, "http"},
	} {
		_, _ = api.Invoke.Call(t.Context(), c.client, api.InvokeParams{Node: "pi", Command: "light", Allow: c.allow}) // The node is offline.
		trail := Do(g, api.ListEvents, api.EventsParams{Kinds: []string{"invoked"}, Limit: new(1)})
		Equal(t, "the interface", trail.Events[0].Via, c.want)
	}
}

func TestEventsOfAnEarlierOwnerDoNotGetTheNewName(t *testing.T) {
	g := Start(t)
	stranger := g.Dial()
	stranger.Send(Object{"type": "pair-request", "nodeId": "pi", "displayName": "claimed"})
	g.Pending(1)
	time.Sleep(2 * time.Millisecond) // The trail counts in milliseconds.
	g.Approve()
	Do(g, api.Rename, api.RenameParams{Node: "pi", Name: "porch"})
	var names []string
	for _, event := range Do(g, api.ListEvents, api.EventsParams{Node: "porch", Kinds: []string{"requested", "changed"}}).Events {
		names = append(names, event.Node)
	}
	Equal(t, "the names", names, []string{"pi", "porch"})
}
