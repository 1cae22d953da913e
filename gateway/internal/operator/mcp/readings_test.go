package mcp

import (
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

// asBearer returns the gateway as a token's holder reaches it.
func asBearer(g *Gateway, scope string, allow ...string) *Gateway {
	token := Do(g, api.IssueToken, api.TokenParams{DeviceID: "agent", Scopes: []string{scope}, Allow: allow, Trust: true})
	client, err := api.Remote(g.Status.Control, token.Token, "")
	Check(g.T, err)
	g.T.Cleanup(client.Close)
	return &Gateway{Operator: client}
}

func TestAModelGetsANightInOneShortAnswer(t *testing.T) {
	g := Start(t)
	var night []Object
	for minute := 600; minute > 0; minute-- {
		night = append(night, Object{"name": "temperature", "value": Object{"celsius": minute % 3}, "ageMs": minute * 60_000})
	}
	night = append(night, Object{"name": "note", "value": "a\u2028b"}, Object{"name": "essay", "value": strings.Repeat("x", 16000)})
	g.Connect("porch").Call(report.Method, Object{"readings": night})
	g.Connect("safe").Call(report.Method, Object{"readings": []Object{{"name": "code", "value": 1234}}})
	for _, call := range []func(string, string) func() *mcp.CallToolResult{
		connect(t, g, "porch:readings.*", "*:*"), connect(t, asBearer(g, "read", "porch:readings.*")),
	} {
		for arguments, want := range map[string]string{
			`{}`: `"a\u2028b"`,
			`{"node":"porch","name":"temperature","since":"12 hours ago"}`: `Over the whole period: {"celsius":{"min":0,"mean":1,"max":2}}`,
			`{"since":"-1w","until":null}`:                                 "In intervals of 30m",
			`{"name":"temperature","since":"5m"}`:                          `: {"celsius":2}`,
			`{"name":"temperature","since":"9d","until":"yesterday"}`:      "no readings in this period",
			`{"name":"temp","since":"1h"}`:                                 `name "temperature"`,
			`{"node":"safe"}`:                                              "No reading that you may see",
			`{"since":"last night"}`:                                       "such as 2h",
		} {
			answer := textOf(call("get_readings", arguments)())
			Contains(t, answer, want, "It is now")
			Lacks(t, answer, "code")
			if len(answer) > 4000 {
				t.Errorf("the answer to %s has %d bytes", arguments, len(answer))
			}
		}
	}
}

func TestReadingsAreOfferedOnlyForAPatternThatNamesThem(t *testing.T) {
	for rule, want := range map[string]bool{"*:*": false, "porch:readings*": false, "porch:readings.door": true} {
		near, far := mcp.NewInMemoryTransports()
		_, err := New(api.Local("unused"), []string{rule}).Connect(t.Context(), far, nil)
		Check(t, err)
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), near, nil)
		Check(t, err)
		list, err := session.ListTools(t.Context(), nil)
		Check(t, err)
		Equal(t, rule, slices.ContainsFunc(list.Tools, func(tool *mcp.Tool) bool { return tool.Name == "get_readings" }), want)
		Check(t, session.Close())
	}
}

func TestATokenThatMayOnlyInvokeListsWhatItsPatternsCover(t *testing.T) {
	g := Start(t)
	g.Connect("porch", "light.on", "door.open")
	g.Connect("safe", "light.on")
	Do(g, api.Tag, api.TagParams{Node: "porch", Tags: []string{"garden", "private"}})
	bearer := asBearer(g, "execute", "@garden:light.*")
	Contains(t, textOf(connect(t, bearer)("list_nodes", "{}")()), `"node":"porch"`, `"commands":["light.on"]`, `"online":true`, "garden")
	callable, err := api.ListCallable.Call(t.Context(), bearer.Operator, api.None{})
	Check(t, err)
	Lacks(t, JSON(callable), "safe", "door.open", "private", "127.0.0.1")
}
