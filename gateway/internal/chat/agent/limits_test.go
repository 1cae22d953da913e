package agent_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// endless sends an opening, and then pieces until the gateway hangs up.
func endless(t *testing.T, status int, opening string, piece func(i int) string) func(*ModelRequest) {
	return func(r *ModelRequest) {
		r.Writer.Header().Set("Content-Type", "text/event-stream")
		r.Writer.WriteHeader(status)
		sent, err := io.WriteString(r.Writer, opening)
		for i := 0; err == nil; i++ {
			if sent > 64<<20 {
				t.Errorf("the gateway has taken %d bytes, and still reads", sent)
				return
			}
			text := piece(i)
			sent += len(text)
			_, err = io.WriteString(r.Writer, text)
		}
	}
}

func TestEndlessRepliesEnd(t *testing.T) {
	const gap = "\n\n"
	filler := strings.Repeat("x", 8000)
	same := func(text string) func(int) string { return func(int) string { return text } }
	call := func(fields string) func(int) string { return same(calls(`{"function":{`+fields+`}}`) + gap) }
	detail := func(fields string) string { return Delta(`{"reasoning_details":[{`+fields+`}]}`) + gap }
	numbered := func(block string) func(int) string { return func(i int) string { return start(i, block) + gap } }
	thinking, toolUse := start(0, `{"type":"thinking"}`)+gap, start(0, `{"type":"tool_use","id":"a","name":"n"}`)+gap
	type flood struct {
		opening string
		piece   func(int) string
		err     string
	}
	for provider, floods := range map[config.Provider]map[string]flood{
		config.ProviderOpenAI: {
			"arguments":       {"", call(`"arguments":"` + filler + `"`), "tool calls are longer"},
			"a repeated name": {call(`"arguments":"{\"a\":\""`)(0), call(`"name":"n","arguments":"{}{}{}{}"`), "tool calls are longer"},
			"a name":          {"", func(i int) string { return call(fmt.Sprintf(`"name":"n%d"`, i))(0) }, "named a tool"},
			"calls":           {"", func(i int) string { return calls(fmt.Sprintf(`{"index":%d}`, i)) + gap }, "512 tool calls"},
			"reasoning":       {"", same(detail(`"type":"reasoning.text","text":"` + filler + `"`)), "in one turn"},
			"details":         {"", same(detail("")), "in one turn"},
			"fields":          {"", func(i int) string { return detail(fmt.Sprintf(`"type":"reasoning.text","k%d":1`, i)) }, "in one turn"},
			"a line":          {"data: ", same(filler), "event of more than"},
			"values":          {`data: {"choices":[`, same("{},"), "JSON values"},
		},
		config.ProviderAnthropic: {
			"arguments":   {toolUse, same(delta(0, "input_json", "partial_json", filler) + gap), "tool calls are longer"},
			"a name":      {"", numbered(`{"type":"tool_use","name":"` + filler + `"}`), "named a tool"},
			"calls":       {"", numbered(`{"type":"tool_use"}`), "512 tool calls"},
			"thinking":    {thinking, same(delta(0, "thinking", "thinking", filler) + gap), "in one turn"},
			"a signature": {thinking, same(delta(0, "signature", "signature", filler) + gap), "in one turn"},
			"blocks":      {"", numbered(`{"type":"redacted_thinking","data":"` + filler + `"}`), "in one turn"},
			"a line":      {"data: ", same(filler), "event of more than"},
			"an event":    {"", same("data: " + filler + "\n"), "event of more than"},
		},
	} {
		for name, f := range floods {
			t.Run(string(provider)+" "+name, func(t *testing.T) {
				o := run(t, provider, endless(t, 200, f.opening, f.piece))
				Fails(t, o.err, f.err)
				Equal(t, "requests and invokes", []int{len(o.requests), len(o.invoked)}, []int{1, 0})
			})
		}
		Fails(t, run(t, provider, endless(t, 403, "", same(filler))).err, "403")
	}
}

func TestRepliesOfOneTurnShareItsLimits(t *testing.T) {
	call := calls(`{"function":{"name":"node_lamp_set"}}`)
	long := strings.Repeat("x", 400_000)
	Fails(t, run(t, config.ProviderOpenAI, raw(Delta(`{"content":"`+long+`"}`), call, done)).err, "answer is longer")
	Fails(t, run(t, config.ProviderOpenAI, raw(Delta(`{"reasoning_details":[{"data":"`+long+`"}]}`), call, done)).err, "in one turn")
}

func TestTheLongestRealReplyPasses(t *testing.T) {
	long := strings.Repeat("a, {b} ", 65_000)
	o := run(t, config.ProviderAnthropic, steps(claudeStream("tool_use",
		start(0, `{"type":"thinking"}`), delta(0, "thinking", "thinking", long), delta(0, "signature", "signature", long+long),
		start(1, `{"type":"tool_use","id":"a","name":"node_lamp_set"}`), delta(1, "input_json", "partial_json", `{"n":"`+long+`"}`),
	), claudeStream("end_turn")))
	Check(t, o.err)
	Equal(t, "invokes", len(o.invoked), 1)
}

func manyCalls(count int) func(*ModelRequest) {
	var pieces []string
	for i := range count {
		pieces = append(pieces, fmt.Sprintf(`{"index":%d,"function":{"name":"node_lamp_set"}}`, i))
	}
	return raw(calls(pieces...), done)
}

func TestToolCallsAreBounded(t *testing.T) {
	full := manyCalls(32)
	for name, c := range map[string]struct {
		script    func(*ModelRequest)
		invokes   int
		told, err string
	}{
		"twenty lamps":       {script: steps(manyCalls(20), say("ok")), invokes: 20},
		"forty lamps":        {script: steps(manyCalls(40), manyCalls(8), say("ok")), invokes: 40, told: "ask for this one again"},
		"a model that stops": {script: steps(full, full, full, manyCalls(5), say("ok")), invokes: 100, told: "stop and"},
		"one that does not":  {script: manyCalls(300), invokes: 100, told: "stop and", err: "after 100 calls"},
	} {
		t.Run(name, func(t *testing.T) {
			o := run(t, config.ProviderOpenAI, c.script)
			if c.err == "" {
				Check(t, o.err)
			} else {
				Fails(t, o.err, c.err)
			}
			Equal(t, "invokes", len(o.invoked), c.invokes)
			last := o.requests[len(o.requests)-1].Body.String()
			Contains(t, last, c.told)
			Equal(t, "results for the calls", strings.Count(last, `"tool_call_id"`), strings.Count(last, `"id":"`))
		})
	}
}

func TestAnOverflowShortensOnlyItsOwnSession(t *testing.T) {
	model := StartModel(t, steps(refuse(400, `{"error":{"code":"context_length_exceeded"}}`), say("ok")))
	a := agent.New(settingsFor(model, config.ProviderOpenAI))
	defer a.Close()
	var history []agent.Message
	for i := range 41 {
		history = append(history, agent.NewMessage([]agent.Role{agent.RoleUser, agent.RoleAssistant}[i%2], strings.Repeat("q", 1000)))
	}
	for _, session := range []string{"overflows", "other", "overflows"} {
		_, _, err := a.Run(t.Context(), agent.Turn{SessionID: session, History: history, OnText: func(string) {}})
		Check(t, err)
	}
	var sent []int
	for _, request := range model.Requests() {
		sent = append(sent, request.Body.Len("messages")-1)
	}
	Equal(t, "the messages in each request", sent, []int{41, 19, 41, 19})
}
