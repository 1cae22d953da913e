package gateway_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

// fanOut starts nodes.each, and returns the function that waits for its results by node.
func fanOut(ctx context.Context, client *api.Client, params api.EachParams) func() (map[string]api.EachResult, error) {
	results, done := map[string]api.EachResult{}, make(chan error, 1)
	go func() {
		done <- api.EachOrStop(ctx, client, params, func(result api.EachResult) error {
			result.Payload = result.Payload.Clone()
			results[result.NodeID] = result
			return nil
		})
	}()
	return func() (map[string]api.EachResult, error) { return results, <-done }
}

func onAll(command string, parallel int) api.EachParams {
	return api.EachParams{SelectParams: api.SelectParams{All: true, Command: command}, Parallel: parallel}
}

func TestEachResultIsOneLineWhateverTheNodeSends(t *testing.T) {
	g := Start(t)
	long := strings.Repeat("x", 3<<20)
	answers := [][2]string{
		{"", "null"}, {ExactValues, ExactValues}, {"[\n1\n]", "[ 1 ]"}, {"no\nJSON", `{"payloadJSON":"no\nJSON"}`},
		{`"` + long + `"`, `"` + long + `"`}, {`["` + long + "\"\n]", `["` + long + `" ]`},
		{`{"a":1,"ok":true,"payload":2}`, `{"a":1,"ok":true,"payload":2}`},
	}
	var nodes []*Node
	for i := range answers {
		nodes = append(nodes, g.Connect(fmt.Sprint("n", i), "echo"))
	}
	wait := fanOut(t.Context(), g.Operator, onAll("echo", 0))
	for i := len(nodes) - 1; i >= 0; i-- { // The last is asked while the first still works.
		nodes[i].Answer(nodes[i].Expect("invoke"), answers[i][0])
	}
	results, err := wait()
	Check(t, err)
	for i, answer := range answers {
		if got := string(results[fmt.Sprint("n", i)].Payload); got != answer[1] {
			t.Errorf("%.40q came as %.40q", answer[0], got)
		}
	}
}

func TestACancelledFanOutStartsNoMore(t *testing.T) {
	g := Start(t)
	a, b := g.Connect("a", "work"), g.Connect("b", "work")
	ctx, cancel := context.WithCancel(t.Context())
	wait := fanOut(ctx, g.Operator, onAll("work", 1))
	a.Expect("invoke")
	cancel()
	results, err := wait()
	Fails(t, err, "cancelled")
	Equal(t, "the running node", results["a"].Error.Details["reason"], any("cancelled"))
	Equal(t, "the next node", results["b"].Error.Details["reason"], any("not-started"))
	Equal(t, "frames to the next node", len(b.Drain()), 0)
}

func TestAFanOutChecksEachNodeWhenItsTurnComes(t *testing.T) {
	g := Start(t)
	a, b := g.Connect("a", "work"), g.Connect("b", "work")
	wait := fanOut(t.Context(), g.Operator, onAll("work", 1))
	invoke := a.Expect("invoke")
	Do(g, api.Ungrant, api.GrantParams{Node: "b", Commands: []string{"work"}})
	a.Answer(invoke, "1")
	results, err := wait()
	Check(t, err)
	Equal(t, "the refusal", results["b"].Error.Details["reason"], any("ungranted"))
	Equal(t, "frames to that node", len(b.Drain()), 0)
}

func TestAConfinedTokenLearnsNothingFromAFanOut(t *testing.T) {
	g := Start(t)
	lamp := g.Connect("lamp", "light.on")
	g.Connect("safe", "light.on", "door.open")
	Do(g, api.Tag, api.TagParams{Node: "lamp", Tags: []string{"garden", "house"}})
	Do(g, api.Tag, api.TagParams{Node: "safe", Tags: []string{"house", "vault"}})
	token := Do(g, api.IssueToken, api.TokenParams{
		DeviceID: "gardener", Scopes: pairing.Scopes{"execute"}, Allow: []string{"@garden:light.*"}, Trust: true,
	})
	client, err := api.Remote(g.Status.Control, token.Token, "")
	Check(t, err)
	defer client.Close()

	for _, whom := range []api.SelectParams{{All: true, Command: "light.on"}, {Nodes: []string{"@garden", "lamp"}, Command: "light.on"}} {
		selection, err := api.Select.Call(t.Context(), client, whom)
		Check(t, err)
		Equal(t, "the selection", selection.Nodes, []api.Selected{{NodeID: "lamp", Name: "lamp"}})
		wait := fanOut(t.Context(), client, api.EachParams{SelectParams: whom})
		lamp.Answer(lamp.Expect("invoke"), "1")
		results, err := wait()
		Check(t, err)
		Equal(t, "results", len(results), 1)
	}

	refusal := func(word string, whom api.SelectParams) string {
		_, err := fanOut(t.Context(), client, api.EachParams{SelectParams: whom})()
		Fails(t, err, "allowed")
		return strings.ReplaceAll(err.Error(), word, "")
	}
	ofNode := func(query string) string {
		return refusal(query, api.SelectParams{Nodes: []string{query}, Command: "light.on"})
	}
	ofCommand := func(command string) string { return refusal(command, api.SelectParams{All: true, Command: command}) }
	Equal(t, "the refusal of a hidden node", ofNode("safe"), ofNode("nobody"))
	Equal(t, "the refusal of a hidden tag", ofNode("@vault"), ofNode("@nothing"))
	Equal(t, "the refusal of a hidden command", ofCommand("door.open"), ofCommand("no.such"))
}

func TestASlowReaderHoldsBackOnlyItsOwnFanOut(t *testing.T) {
	g := Start(t)
	a, b, c := g.Connect("a", "dump"), g.Connect("b", "dump"), g.Connect("c", "dump")
	body := strings.NewReader(JSON(Object{"all": true, "command": "dump", "parallel": 1}))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, g.Status.Control+"/api/nodes.each", body)
	Check(t, err)
	request.Header.Set("Authorization", "Bearer "+g.Token("slow", "execute"))
	request.Close = true
	began, resume, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	var lines []byte
	go func() {
		response, err := http.DefaultClient.Do(request)
		close(began)
		if err == nil {
			defer response.Body.Close()
			<-resume
			lines, err = io.ReadAll(response.Body)
		}
		done <- err
	}()
	a.Answer(a.Expect("invoke"), JSON(strings.Repeat("x", 16<<20))) // It is more than a socket holds.
	<-began
	b.Answer(b.Expect("invoke"), "1")
	b.Drain()

	wait := g.Invoke(api.InvokeParams{Node: "c", Command: "dump", Params: []byte(`{"own":true}`)})
	invoke := c.Expect("invoke")
	Contains(t, invoke.Text("paramsJSON"), "own")
	c.Answer(invoke, "2")
	_, err = wait()
	Check(t, err)

	close(resume)
	c.Answer(c.Expect("invoke"), "3")
	Check(t, <-done)
	Equal(t, "results", bytes.Count(lines, []byte(`"ok":true`)), 3)
}
