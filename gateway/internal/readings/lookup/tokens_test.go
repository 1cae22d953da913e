package lookup_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/state/metrics"
)

func tokenFor(g *Gateway, scopes string, allow ...string) string {
	return Do(g, api.IssueToken, api.TokenParams{DeviceID: "tool", Scopes: strings.Fields(scopes), Allow: allow, Trust: true}).Token
}

func clientFor(g *Gateway, scopes string, allow ...string) *api.Client {
	client, err := api.Remote(g.Status.Control, tokenFor(g, scopes, allow...), "")
	Check(g.T, err)
	g.T.Cleanup(client.Close)
	return client
}

func TestACallCannotWidenItsToken(t *testing.T) {
	g, _, _ := twoNodes(t)
	client := clientFor(g, "read admin", "porch:readings.door")
	got, err := api.LatestReadings.Call(t.Context(), client, api.ReadingsParams{Allow: []string{"*:readings.*"}})
	Check(t, err)
	Equal(t, "the readings", text(got.Readings), `porch door "open"`)
	for _, params := range []api.EraseParams{{Node: "porch", All: true}, {Node: "porch", Name: "temperature"}, {Node: "shed", Name: "door"}} {
		_, err = api.EraseReadings.Call(t.Context(), client, params)
		Fails(t, err, "allow")
	}
	Do(g, api.Revoke, api.NodeParams{Node: "shed"})
	_, err = api.LatestReadings.Call(t.Context(), clientFor(g, "read"), api.ReadingsParams{Node: "shed"})
	Fails(t, err, "unknown node")
}

func TestAFollowersAllowGoesByThePresentTags(t *testing.T) {
	g, porch, shed := twoNodes(t)
	client := clientFor(g, "read execute", "@garden:readings.temperature", "*:*")
	ctx, stop := context.WithCancel(t.Context())
	events, ended := make(chan api.Event, 100), make(chan struct{})
	defer func() {
		stop()
		<-ended
	}()
	go func() {
		defer close(ended)
		_ = api.FollowEvents.Call(ctx, client, api.EventsParams{Limit: new(1)}, func(event api.Event) error {
			events <- event
			return nil
		})
	}()
	<-events // A past one shows that it follows.
	next := func() string {
		for {
			if event := <-events; event.Kind == "node-event" {
				return event.NodeID + " " + string(event.Payload)
			}
		}
	}
	send(shed, "temperature", 10)
	send(porch, "door", 11)
	send(porch, "temperature", 12)
	Equal(t, "the first", next(), "porch 12")
	Do(g, api.Untag, api.TagParams{Node: "porch", Tags: []string{"garden"}})
	Do(g, api.Tag, api.TagParams{Node: "shed", Tags: []string{"garden"}})
	send(porch, "temperature", 13)
	send(shed, "temperature", 14)
	Equal(t, "the second", next(), "shed 14")
}

// scrape checks that the metrics parse, and have no series twice.
func scrape(g *Gateway, token string) string {
	request, err := http.NewRequestWithContext(g.T.Context(), http.MethodGet, g.Status.Control+"/metrics", nil)
	Check(g.T, err)
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	Check(g.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Check(g.T, err)
	if len(body) < 100_000 { // The linter compares each series with every other.
		_, err = promlint.New(strings.NewReader(string(body))).Lint()
		Check(g.T, err)
	}
	seen := map[string]bool{}
	for line := range strings.Lines(string(body)) {
		if series := line[:strings.LastIndexByte(line, ' ')]; seen[series] {
			g.T.Errorf("%s comes twice", series)
		} else {
			seen[series] = true
		}
	}
	return string(body)
}

func TestMetricsHaveTheReadingsThatATokenMaySee(t *testing.T) {
	g, porch, _ := twoNodes(t)
	send(porch, `a"b\`, Object{"a.b": 1, "a": Object{"b": 2}, "x\n": true, "x\r": false})
	Contains(t, scrape(g, tokenFor(g, "read")), "nodegate_nodes_paired 2",
		`nodegate_reading{node_id="shed",node="shed",name="temperature",field=""} 9`, `name="a\"b\\",field="a.b"}`,
		`nodegate_reading_timestamp_seconds{node_id="porch",node="porch",name="door"} 1`, `nodegate_node_online{node_id="shed",node="shed"} 1`)
	narrow := scrape(g, tokenFor(g, "read", "porch:readings.temp*"))
	Contains(t, narrow, `name="temperature",field=""} 6`)
	Lacks(t, narrow, "shed", "door")
	for _, token := range []string{"", "wrong", tokenFor(g, "write"), tokenFor(g, "read execute", "*:*")} {
		text := scrape(g, token)
		Contains(t, text, "nodegate_nodes_paired 2")
		Lacks(t, text, "porch")
	}
}

func TestAGreedyNodeCrowdsNoOtherOutOfTheMetrics(t *testing.T) {
	g := Start(t, func(c *config.Config) { c.Limits.NodeRate = 1_000_000 })
	wide := Object{}
	for i := range 64 {
		wide[fmt.Sprint(strings.Repeat(`"`, 100), i)] = i
	}
	for _, id := range []string{"greedy-1", "greedy-2"} {
		node := g.Connect(id)
		for i := range 200 {
			node.Emit(fmt.Sprint(strings.Repeat("n", 120), i), wide)
		}
		send(node, "last", 1)
	}
	send(g.Connect("quiet"), "wind", 3)
	text := scrape(g, tokenFor(g, "read"))
	Equal(t, "the quiet node's lines", strings.Count(text, `node="quiet",name="wind"`), 2)
	Equal(t, "scrapes with nothing left out", strings.Count(text, "nodegate_readings_left_out 0"), 0)
	if len(text) > metrics.ReadingBytes+100_000 {
		t.Errorf("the scrape has %d bytes", len(text))
	}
}

func TestTheAgentSeesWhatMayCallNames(t *testing.T) {
	for rule, want := range map[string]string{
		"*:*":                        "there is no tool",
		"self:readings.*":            `node "shed", name "temperature"`,
		"porch:readings.temperature": `node "porch", name "temperature"`,
	} {
		model := StartModel(t, func(r *ModelRequest) {
			if r.Question() == "how warm?" {
				r.CallTool("get_readings", Object{"node": "porch", "name": "door"})
			} else {
				r.Say("Mild.")
			}
		})
		g := Start(t, model.Use, func(c *config.Config) { c.Agent.MayCall = []string{rule} })
		porch, shed := g.Connect("porch"), g.Connect("shed")
		send(porch, "temperature", 6)
		send(porch, "door", "ajar")
		send(shed, "temperature", 9)
		shed.Say("main", "how warm?")
		result := model.Requests()[1].Question()
		Contains(t, result, want)
		Lacks(t, result, "ajar")
	}
}
