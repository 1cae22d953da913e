package agent_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestRepliesAsServersWriteThem(t *testing.T) {
	lamp := []string{`lamp.set{"n":1}`}
	call := func(more string) string {
		return calls(`{"id":"a",` + more + `"function":{"name":"node_lamp_set","arguments":{"n":1}}}`)
	}
	then := func(events ...string) func(*ModelRequest) { return steps(raw(append(events, done)...), say("ok")) }
	const thinking = `{"thinking":[{"text":"hm","type":"text"}],"type":"thinking"}`
	check(t, config.ProviderOpenAI, map[string]deviation{
		"Gemini's signature": {script: then(call(`"extra_content":{"google":{"thought_signature":"sig"}},`)), text: "ok", invoked: lamp, requests: 2,
			sent: []string{`{"extra_content":{"google":{"thought_signature":"sig"}},"function"`}},
		"DeepSeek's reasoning": {script: then(Delta(`{"reasoning_content":"h"}`), Delta(`{"reasoning_content":"m"}`), call("")), text: "ok", invoked: lamp, requests: 2,
			sent: []string{`"reasoning_content":"hm"`}},
		"Mistral's blocks":   {script: raw(Delta(`{"content":[`+thinking+`,{"type":"text","text":"Hi"}]}`), done), text: "Hi"},
		"its blocks go back": {script: then(Delta(`{"content":[`+thinking+`]}`), call("")), text: "ok", invoked: lamp, requests: 2, sent: []string{thinking}},
		"a long number": {script: then(calls(`{"function":{"name":"node_lamp_set","arguments":"{\"n\":[9007199254740993]}"}}`)),
			text: "ok", invoked: []string{`lamp.set{"n":[9007199254740993]}`}, requests: 2},
		"no stream":         {script: refuse(200, `{"choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}],"usage":{"prompt_tokens":1.0}}`), text: "Hi"},
		"a login page":      {script: refuse(200, `<html><h1>Sign in</h1></html>`), err: "Sign in"},
		"given up":          {script: raw(Delta(`{"content":"Half"}`), Finish("abort"), done), text: "Half", err: "abort"},
		"an error in a 200": {script: refuse(200, `{"error":"no model is loaded"}`), err: "no model is loaded"},
		"a list of errors":  {script: refuse(403, `[{"error":{"message":"the API is off"}}]`), err: "403: the API is off"},
		"its own format":    {script: refuse(403, `{"detail":"not for you"}`), err: "not for you"},
		"no system role":    {script: steps(refuse(500, `{"error":{"message":"System role not supported"}}`), say("ok")), text: "ok", requests: 2, unsent: []string{`"system"`}},
		"no jinja": {script: steps(refuse(500, `{"error":{"message":"tools param requires --jinja flag"}}`), say("ok")), text: "ok", requests: 2,
			sent: []string{"You have no tools"}, unsent: []string{`"tools"`}},
		"a cap as large as the window": {script: steps(refuse(400, `{"message":"This model's maximum context length is 8192 tokens. However, you requested 8300"}`), say("ok")),
			text: "ok", requests: 2, sent: []string{`"max_tokens":4096`}},
		"a text-only model's photo": {script: steps(func(r *ModelRequest) { r.CallTool("node_camera_snap", Object{}) }, refuse(404, `{"error":"nothing fits"}`), say("ok")),
			text: "ok", invoked: []string{"camera.snap{}"}, requests: 3, sent: []string{"does not take this picture"}, unsent: []string{"image_url"}},
	})
}

func TestEarlierMessagesNeverChangeWithinATurn(t *testing.T) {
	var before string
	o := run(t, config.ProviderAnthropic, func(r *ModelRequest) {
		messages := JSON(r.Body["messages"])
		if !strings.HasPrefix(messages, strings.TrimSuffix(before, "]")) {
			t.Errorf("request %d has changed earlier messages", r.Number)
		}
		before = messages
		if r.Number == 7 {
			claudeStream("end_turn", start(0, `{"type":"text","text":"Seen."}`))(r)
			return
		}
		claudeStream("tool_use", start(0, `{"type":"thinking","signature":"sig"}`), start(1, fmt.Sprintf(`{"type":"tool_use","id":"c%d","name":"node_camera_snap"}`, r.Number)))(r)
	}, agent.NewMessage(agent.RoleUser, strings.Repeat("x", int(Settings("").Agent.ContextTokens)*3-1000)), agent.NewMessage(agent.RoleAssistant, "ok"))
	Check(t, o.err)
	Equal(t, "photos in the last request", strings.Count(before, "media_type"), 7)
}

func TestReasoningWithOnlyAClosingTag(t *testing.T) {
	for text, want := range map[string]string{
		"hm\n</think>\n\nHi": "\n\nHi", "hm.</think>Hi": "Hi", "</think>Hi": "Hi",
		"It ends with `</think>`.": "", "Write <think>a</think>.": "",
	} {
		Equal(t, text, agent.WithoutThinking(text), cmp.Or(want, text))
	}
	a := agent.New(settingsFor(StartModel(t, say("The user ", "wants a greeting.\n</th", "ink>\n\nHi", "!")), config.ProviderOpenAI))
	defer a.Close()
	for _, voice := range []bool{true, false} { // By the second turn the model is known.
		var streamed string
		turn := agent.Turn{History: []agent.Message{agent.NewMessage(agent.RoleUser, "hi")}, Voice: voice, OnText: func(delta string) { streamed += delta }}
		reply, _, err := a.Run(t.Context(), turn)
		Check(t, err)
		Equal(t, "the stream and the reply", []string{streamed, reply.Text()}, []string{"Hi!", "Hi!"})
	}
}

func TestAStoppedTurnIsMarkedForTheModel(t *testing.T) {
	for _, said := range []string{"", "Switching it on."} {
		stopped := agent.NewMessage(agent.RoleAssistant, said)
		stopped.StopReason = agent.StopAborted
		o := run(t, config.ProviderOpenAI, say("ok"), agent.NewMessage(agent.RoleUser, "light on"), stopped)
		Contains(t, o.requests[0].Body.Text("messages.2.content"), said, "request is dropped")
	}
}

func TestProbeAsksAsATurnDoes(t *testing.T) {
	probe := func(script func(*ModelRequest)) error {
		return agent.Probe(t.Context(), settingsFor(StartModel(t, script), config.ProviderOpenAI))
	}
	Fails(t, probe(raw(Finish("stop"), done)), "empty answer")
	Check(t, probe(func(r *ModelRequest) {
		Contains(t, r.Body.String(), `"max_tokens":8192`, "node_system_notify")
		for r.Context().Err() == nil {
			r.Text("on and ")
		}
	}))
	Fails(t, probe(func(r *ModelRequest) {
		if r.Body["tools"] != nil {
			r.Refuse(422, `{"detail":"extra fields"}`)
		} else {
			r.Say("OK")
		}
	}), "cannot use devices", "extra fields")
}
