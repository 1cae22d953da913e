package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet/methods"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/operator/control"
	"github.com/nodegate/nodegate/pairing"
)

// allBut ends the test for a row whose scope is missing or unknown.
func allBut(t *testing.T, all pairing.Scopes, scope pairing.Scope) pairing.Scopes {
	if !all.Has(scope) && scope != access.ScopeLocal {
		t.Fatalf("the row has the scope %q, want one of %v", scope, all)
	}
	return slices.DeleteFunc(all, func(other pairing.Scope) bool { return other == scope })
}

// remote returns a client of the control port.
func remote(g *Gateway, token string) *api.Client {
	client, err := api.Remote(g.Status.Control, token, "")
	Check(g.T, err)
	g.T.Cleanup(client.Close)
	return client
}

func codeOf(err error) api.Code {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Code
	}
	return api.Code(fmt.Sprint("no refusal, but ", err))
}

// The rows come from the tables themselves, so a new one is tested at once.
func TestEveryRowIsRefusedWithoutItsScope(t *testing.T) {
	g := Start(t)
	nodeWithout := func(t *testing.T, id string, scope pairing.Scope) *Node {
		token := Do(g, api.Add, api.AddParams{NodeID: id, Scopes: allBut(t, pairing.NodeScopes(), scope)}).Token
		return g.Dial().Enter(id, token)
	}
	requests, events := methods.Scopes()
	events["temperature"] = pairing.ScopeWrite // Any event that is not in the table.
	for _, table := range []struct {
		name   string
		scopes map[string]pairing.Scope
		// refusal uses a row with every scope but its own.
		refusal func(t *testing.T, row string, scope pairing.Scope) string
	}{
		{"operation", control.Scopes(), func(t *testing.T, row string, scope pairing.Scope) string {
			client := remote(g, g.Token(row, allBut(t, pairing.DeviceScopes(), scope)...))
			_, err := api.Operation[api.None, api.None](row).Call(t.Context(), client, api.None{})
			Equal(t, "the code", codeOf(err), api.CodeForbidden)
			return strings.Replace(err.Error(), "works only on the gateway's own command line", "needs the scope local", 1)
		}},
		{"method", requests, func(t *testing.T, row string, scope pairing.Scope) string {
			return nodeWithout(t, row, scope).Refused("FORBIDDEN", row, Object{})
		}},
		{"event", events, func(t *testing.T, row string, scope pairing.Scope) string {
			n := nodeWithout(t, row, scope)
			n.Emit(row, Object{})
			n.Drain()
			return JSON(Do(g, api.ListEvents, api.EventsParams{Node: row}))
		}},
	} {
		for row, scope := range table.scopes {
			t.Run(table.name+" "+row, func(t *testing.T) { Contains(t, table.refusal(t, row, scope), "needs the scope "+scope) })
		}
	}
}

func TestTheZeroPrincipalMayDoNothing(t *testing.T) {
	var nobody access.Principal
	node := &pairing.Node{Declaration: pairing.Declaration{NodeID: "pi"}}
	everything := pattern.Rules{"*:*"}
	for _, who := range []access.Principal{nobody, nobody.Agent(everything), nobody.InvokeOnly(everything)} {
		for _, scope := range append(pairing.NodeScopes(), pairing.ScopeRefresh, access.ScopeLocal, "") {
			Fails(t, who.Need(scope, "it"), "not authenticated")
		}
		Fails(t, who.MayInvoke(node, "system.notify", nil), "not authenticated")
		for _, key := range []string{"main", "node-", "node-pi", "archived:1"} {
			for _, use := range []access.Use{access.Read, access.Send, access.Manage} {
				_, err := who.OpenSession(key, use)
				Fails(t, err, "not authenticated")
			}
			Equal(t, "it sees "+key, who.SeesSession(key), false)
		}
	}
	operations := control.New(control.Options{})
	for name := range control.Scopes() {
		refusal := operations.Do(context.Background(), nobody, name, nil, nil)
		Equal(t, "the code of "+name, refusal.Code, fault.CodeUnauthorized)
	}
}
