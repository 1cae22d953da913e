package agent_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// devices offers a camera and a lamp, and notes what is invoked.
type devices struct{ invoked []string }

func (d *devices) Offers() []commands.Offer {
	nodes := []commands.Target{{ID: "pi", Self: true}}
	lamp := commands.Lookup("lamp.set").With([]byte(`{"params":{"type":"object","anyOf":[{"required":["n"]}]}}`))
	return []commands.Offer{{Command: commands.Lookup("camera.snap"), Nodes: nodes}, {Command: lamp, Nodes: nodes}}
}

func (d *devices) Invoke(_ context.Context, _, _, command string, params map[string]any, use func(io.Reader, int64)) error {
	d.invoked = append(d.invoked, command+JSON(params))
	result := []byte(JSON(Object{"format": "jpg", "base64": Base64(Photo(8, 8))}))
	use(bytes.NewReader(result), int64(len(result)))
	return nil
}

type outcome struct {
	text     string
	invoked  []string
	usage    agent.Usage
	err      error
	requests []*ModelRequest
}

// steps answers the requests in turn, and all further ones with the last.
func steps(answers ...func(*ModelRequest)) func(*ModelRequest) {
	return func(r *ModelRequest) { answers[min(r.Number, len(answers)-1)](r) }
}

func raw(events ...string) func(*ModelRequest) { return func(r *ModelRequest) { r.Raw(events...) } }
func say(pieces ...string) func(*ModelRequest) { return func(r *ModelRequest) { r.Say(pieces...) } }
func refuse(status int, body string) func(*ModelRequest) {
	return func(r *ModelRequest) { r.Refuse(status, body) }
}

func settingsFor(model *Model, provider config.Provider) config.Agent {
	settings := Settings("")
	model.Use(&settings)
	settings.Agent.Provider = provider
	return settings.Agent
}

func runWith(t *testing.T, settings config.Agent, history ...agent.Message) (o outcome) {
	a, tools := agent.New(settings), new(devices)
	defer a.Close()
	_, o.usage, o.err = a.Run(t.Context(), agent.Turn{
		SessionID: "s1", History: append(history, agent.NewMessage(agent.RoleUser, "the question")), Tools: tools, Temperature: new(0.5),
		OnText: func(delta string) { o.text += delta }, OnTool: func(agent.Part, *agent.Message) {}, Keep: func([]agent.Message) error { return nil },
	})
	o.invoked = tools.invoked
	return o
}

func run(t *testing.T, provider config.Provider, script func(*ModelRequest), history ...agent.Message) outcome {
	model := StartModel(t, script)
	o := runWith(t, settingsFor(model, provider), history...)
	o.requests = model.Requests()
	return o
}

// deviation is something that a real server does, and what must come of it.
type deviation struct {
	script   func(*ModelRequest)
	text     string
	invoked  []string
	err      string
	requests int // 1 unless set
	// sent and unsent are parts of the last request.
	sent, unsent []string
}

func check(t *testing.T, provider config.Provider, deviations map[string]deviation) {
	for name, d := range deviations {
		t.Run(name, func(t *testing.T) {
			o := run(t, provider, d.script)
			if d.err == "" {
				Check(t, o.err)
			} else {
				Fails(t, o.err, d.err)
				Lacks(t, o.err.Error(), ModelKey, ModelKey[:8])
			}
			Equal(t, "text, invokes and requests", []any{o.text, o.invoked, len(o.requests)}, []any{d.text, d.invoked, max(d.requests, 1)})
			Contains(t, o.requests[len(o.requests)-1].Body.String(), d.sent...)
			Lacks(t, o.requests[len(o.requests)-1].Body.String(), d.unsent...)
		})
	}
}

const (
	done   = "data: [DONE]"
	cutOff = "…\n\n(The reply is cut off here: it has reached agent.maxTokens, or the end of the model's window.)"
)

func calls(pieces ...string) string {
	return Delta(`{"tool_calls":[` + strings.Join(pieces, ",") + `]}`)
}

func TestOpenAICompatibleServers(t *testing.T) {
	hi, two := Delta(`{"content":"Hi"}`), []string{`lamp.set{"n":1}`, `lamp.set{"n":2}`}
	whole := func(head string, n int) string {
		return fmt.Sprintf(`{%s"function":{"name":"node_lamp_set","arguments":"{\"n\":%d}"}}`, head, n)
	}
	then := func(events ...string) func(*ModelRequest) { return steps(raw(events...), say("ok")) }
	adapts := func(body string) func(*ModelRequest) { return steps(refuse(400, body), say("ok")) }
	check(t, config.ProviderOpenAI, map[string]deviation{
		"comments, nulls and no usage": {script: raw(": OPENROUTER PROCESSING", Delta(`{"role":"assistant","content":null}`), hi+"\r", Finish("stop")), text: "Hi",
			sent: []string{`"include_usage":true`, `"max_tokens":8192`, `"temperature":0.5`, `"name":"node_camera_snap"`}},
		"reasoning":         {script: raw(Delta(`{"reasoning":"hm"}`), Delta(`{"reasoning_content":"hm"}`), hi, done), text: "Hi"},
		"a think block":     {script: say("\n<thi", "nk>secret</th", "ink>\n\nHi", " <think>"), text: "Hi <think>"},
		"almost a tag":      {script: say("<th"), text: "<th"},
		"a refusal":         {script: raw(Delta(`{"refusal":"No."}`), done), text: "No."},
		"a long line":       {script: raw(Delta(`{"content":"Hi","x":"`+strings.Repeat("x", 1<<20)+`"}`), done), text: "Hi"},
		"no text":           {script: raw(Finish("stop"), done), err: "empty answer"},
		"only thinking":     {script: raw(Delta(`{"content":"<think>a"}`), Finish("length"), done), err: "agent.maxTokens"},
		"cut by length":     {script: raw(hi, Finish("length"), done), text: "Hi" + cutOff},
		"filtered":          {script: raw(Finish("content_filter"), done), err: "content_filter"},
		"Ollama's error":    {script: raw(hi, Delta(`{}`)), text: "Hi", err: "broke off"},
		"an error chunk":    {script: raw(hi, `data: {"error":{"message":"overloaded","code":502}}`, done), text: "Hi", err: "overloaded"},
		"an error field":    {script: raw(`error: {"code":400,"message":"slot gone"}`), err: "slot gone"},
		"the real cause":    {script: refuse(402, `{"error":{"message":"Provider error","code":null,"metadata":{"raw":"no credit"}}}`), err: "402: Provider error no credit"},
		"a wrong key":       {script: refuse(401, `{"error":{"message":"Incorrect key `+ModelKey[:8]+`***"}}`), err: "agent.apiKey"},
		"an echoed key":     {script: refuse(403, `{"error":"`+ModelKey+` is banned"}`), err: "[key] is banned"},
		"unknown model":     {script: refuse(404, `{"error":{"message":"model not found"}}`), err: "model not found: check agent.model"},
		"a proxy's page":    {script: refuse(502, `<html><h1>Bad Gateway</h1></html>`), err: "502: Bad Gateway", requests: 3},
		"a full queue":      {script: steps(refuse(503, `{}`), refuse(429, `{}`), say("ok")), text: "ok", requests: 3},
		"no quota":          {script: refuse(429, `{"error":{"code":"insufficient_quota"}}`), err: "insufficient_quota"},
		"a long wait":       {script: func(r *ModelRequest) { r.Writer.Header().Set("Retry-After", "3600"); r.Writer.WriteHeader(429) }, err: "429"},
		"the new cap":       {script: adapts(`{"error":{"param":"max_tokens"}}`), text: "ok", requests: 2, sent: []string{"max_completion_tokens"}, unsent: []string{`"max_tokens"`}},
		"either cap":        {script: refuse(400, `{"error":{"message":"max_tokens is too large"}}`), err: "too large", requests: 5},
		"no temperature":    {script: adapts(`{"error":{"code":"unsupported_value","param":"temperature"}}`), text: "ok", requests: 2, unsent: []string{"temperature"}},
		"effort none":       {script: adapts(`{"error":{"param":"reasoning_effort"}}`), text: "ok", requests: 2, sent: []string{`"reasoning_effort":"none"`}},
		"no effort works":   {script: refuse(400, `{"error":{"param":"reasoning_effort","message":"use /v1/responses"}}`), err: "/v1/responses", requests: 2},
		"Ollama's no tools": {script: adapts(`{"error":{"message":"gemma does not support tools"}}`), text: "ok", requests: 2, unsent: []string{`"tools"`}},
		"vLLM's no tools":   {script: adapts(`{"message":"\"auto\" tool choice requires --enable-auto-tool-choice"}`), text: "ok", requests: 2, unsent: []string{`"tools"`}},

		"interleaved calls": {script: then(hi, calls(`{"index":0,"id":"a","function":{"name":"node_lamp"}}`, `{"index":1,"id":"b","function":{"name":"node_lamp_set","arguments":"{\"n\""}}`),
			calls(`{"index":0,"function":{"name":"_set","arguments":"{\"n\":1}"}}`, `{"index":1,"function":{"arguments":":2}"}}`), Finish("tool_calls"), done),
			text: "Hi\n\nok", invoked: two, requests: 2, sent: []string{`"role":"tool","tool_call_id":"b"`}},
		"every index 0":  {script: then(calls(whole(`"index":0,"id":"a",`, 1)), calls(whole(`"index":0,"id":"b",`, 2)), Finish("stop"), done), text: "ok", invoked: two, requests: 2},
		"no index or id": {script: then(calls(whole("", 1), whole("", 2)), done), text: "ok", invoked: two, requests: 2, unsent: []string{`"tool_call_id":""`}},
		"repeated ids":   {script: then(calls(whole(`"index":0,"id":"a",`, 1), whole(`"index":1,"id":"a",`, 2)), done), text: "ok", invoked: two, requests: 2, unsent: []string{`"tool_call_id":"a"}]`}},
		"a photo": {script: then(calls(`{"id":"a","function":{"name":"node_camera_snap"}}`), done), text: "ok", invoked: []string{"camera.snap{}"}, requests: 2,
			sent: []string{`{"content":"The node took this picture.","role":"tool"`, `"url":"data:image/jpeg;base64,/9j/`}},
		"half a call":   {script: raw(calls(whole(`"id":"a",`, 1)), Finish("length"), done), err: "agent.maxTokens"},
		"bad arguments": {script: then(calls(`{"id":"a","function":{"name":"node_lamp_set","arguments":"{n:"}}`), done), text: "ok", requests: 2, sent: []string{"must be a JSON object"}},
		"a wrong param": {script: then(calls(`{"id":"a","function":{"name":"node_camera_snap","arguments":"{\"facing\":\"rear\"}"}}`), done), text: "ok", requests: 2, sent: []string{"must be one of"}},
		"reasoning goes back": {script: then(Delta(`{"reasoning_details":[{"type":"reasoning.text","text":"a"}]}`), calls(whole(`"id":"a",`, 1)),
			Delta(`{"reasoning_details":[{"type":"reasoning.text","text":"b","signature":"sig"}]}`), done),
			text: "ok", invoked: two[:1], requests: 2, sent: []string{`"reasoning_details":[{"signature":"sig","text":"ab"`}},
	})
}

func TestOpenClaw(t *testing.T) {
	check(t, config.ProviderOpenClaw, map[string]deviation{
		"no answer":      {script: say("No response ", "from OpenClaw."), err: "empty answer"},
		"a like answer":  {script: say("No response ", "needed."), text: "No response needed.", sent: []string{`"user":"nodegate-s1"`}},
		"a failed run":   {script: raw(`data: {"error":{"type":"rate_limit_error","message":"slow down"}}`, done), err: "slow down"},
		"a server error": {script: refuse(500, `{}`), err: "500"},
		"a wrong secret": {script: refuse(429, `{"error":{"type":"rate_limited"}}`), err: "agent.apiKey"},
		"switched off":   {script: refuse(404, "Not Found"), err: "chatCompletions.enabled"},
		"a tool": {script: steps(func(r *ModelRequest) { r.CallTool("node_lamp_set", Object{}) }, say("ok")), text: "ok", invoked: []string{"lamp.set{}"}, requests: 2,
			sent: []string{`"tool_calls"`, `"role":"tool"`}, unsent: []string{"the question"}},
	})
	o := run(t, config.ProviderOpenClaw, say("ok"), agent.NewMessage(agent.RoleUser, "earlier"), agent.NewMessage(agent.RoleAssistant, "earlier"))
	Lacks(t, o.requests[0].Body.String(), "earlier")
}

func event(name, fields string) string {
	return fmt.Sprintf("event: %s\ndata: {\"type\":%[1]q%s}", name, fields)
}

func claudeStream(stop string, events ...string) func(*ModelRequest) {
	events = append([]string{event("message_start", `,"message":{"usage":{"input_tokens":5,"cache_read_input_tokens":100,"output_tokens":1}}`), event("ping", "")}, events...)
	if stop != "" {
		events = append(events, event("news", ""), event("message_delta", `,"delta":{"stop_reason":"`+stop+`"},"usage":{"output_tokens":7}`), event("message_stop", ""))
	}
	return raw(events...)
}

func start(index int, block string) string {
	return event("content_block_start", fmt.Sprintf(`,"index":%d,"content_block":%s`, index, block))
}

func delta(index int, kind, field, text string) string {
	return event("content_block_delta", fmt.Sprintf(`,"index":%d,"delta":{"type":"%s_delta",%q:%q}`, index, kind, field, text))
}

func TestAnthropic(t *testing.T) {
	text := []string{start(0, `{"type":"text","text":""}`), delta(0, "text", "text", "Hi")}
	hi, overloaded := claudeStream("end_turn", text...), event("error", `,"error":{"type":"overloaded_error","message":"Overloaded"}`)
	check(t, config.ProviderAnthropic, map[string]deviation{
		"text": {script: hi, text: "Hi", sent: []string{`"max_tokens":8192`, `"system":[`, `"input_schema":{`, `"facing"`}, unsent: []string{"temperature", "thinking"}},
		"thinking and interleaved calls": {script: steps(claudeStream("tool_use",
			start(0, `{"type":"thinking","thinking":""}`), delta(0, "signature", "signature", "sig"),
			start(1, `{"type":"tool_use","id":"a","name":"node_lamp_set","input":{}}`), start(2, `{"type":"tool_use","id":"b","name":"node_camera_snap","input":{}}`),
			delta(1, "input_json", "partial_json", `{"n"`), delta(2, "input_json", "partial_json", ""), delta(1, "input_json", "partial_json", `:1}`)), hi),
			text: "Hi", invoked: []string{`lamp.set{"n":1}`, "camera.snap{}"}, requests: 2,
			sent: []string{`[{"signature":"sig","thinking":"","type":"thinking"},{"id":"a","input":{"n":1}`, `"tool_use_id":"a","type":"tool_result"},{"content"`, `"media_type":"image/jpeg"`}},
		"a refused schema": {script: steps(refuse(400, `{"error":{"message":"tools.1.custom.input_schema: no anyOf at the top level"}}`), hi),
			text: "Hi", requests: 2, sent: []string{`\"anyOf\"`, `"facing"`}, unsent: []string{`"anyOf"`}},
		"no end":                {script: claudeStream("", text...), text: "Hi", err: "broke off"},
		"an error after text":   {script: claudeStream("", append(text, overloaded)...), text: "Hi", err: "Overloaded"},
		"an error before text":  {script: steps(claudeStream("", overloaded), hi), text: "Hi", requests: 2},
		"overloaded":            {script: refuse(529, `{"type":"error","error":{"type":"overloaded_error"}}`), err: "529", requests: 3},
		"a wrong key":           {script: refuse(401, `{"type":"error","error":{"type":"authentication_error"}}`), err: "agent.apiKey"},
		"an unknown model":      {script: refuse(404, `{"type":"error","error":{"type":"not_found_error","message":"model: x"}}`), err: "agent.model"},
		"a refusal":             {script: claudeStream("refusal"), err: "declined"},
		"the window is full":    {script: claudeStream("model_context_window_exceeded", text...), text: "Hi" + cutOff},
		"one message too large": {script: refuse(400, `{"error":{"message":"prompt is too long"}}`), err: "prompt is too long", requests: 4},
	})
	o := run(t, config.ProviderAnthropic, hi)
	Equal(t, "tokens, path and key", []any{o.usage.TotalTokens, o.requests[0].URL.Path, o.requests[0].Header.Get("X-Api-Key")}, []any{112, "/v1/messages", ModelKey})
}

func TestHistoryIsTrimmedAtWholeTurns(t *testing.T) {
	var history []agent.Message
	for i := range 40 {
		call, result := agent.NewMessage(agent.RoleAssistant, ""), agent.NewMessage(agent.RoleTool, strings.Repeat("r", 1000))
		call.Content, result.ToolCallID = []agent.Part{{Type: agent.PartToolCall, ID: fmt.Sprint(i), Name: "x"}}, fmt.Sprint(i)
		history = append(history, agent.NewMessage(agent.RoleUser, "q"), call, result)
	}
	for _, overflow := range []string{
		`{"error":{"code":"context_length_exceeded"}}`, `{"error":{"type":"exceed_context_size_error"}}`,
		`{"error":{"message":"This model's maximum context length is 9; reduce max_tokens"}}`, `{"error":"Context size has been exceeded"}`,
	} {
		// It begins with a result whose call is gone, and ends with a call that got none.
		o := run(t, config.ProviderOpenAI, func(r *ModelRequest) {
			if body := r.Body.String(); r.Body.Text("messages.1.role") != "user" || strings.Count(body, `"tool_calls"`) != strings.Count(body, `"tool_call_id"`) {
				t.Errorf("a call is parted from its result in %.300s", body)
			}
			if r.Body.Len("messages") > 25 {
				r.Refuse(400, overflow)
			} else {
				r.Say("ok")
			}
		}, history[2:len(history)-1]...)
		Check(t, o.err)
		Equal(t, "requests", len(o.requests), 4)
	}
}

func TestABadImageDoesNotSpoilLaterTurns(t *testing.T) {
	earlier := agent.NewMessage(agent.RoleUser, "look")
	earlier.Content = append(earlier.Content, agent.Part{Type: agent.PartImage, MimeType: "image/jpeg", Content: Base64(Photo(8, 8))})
	o := run(t, config.ProviderOpenAI, steps(refuse(400, `{"error":{"message":"invalid image"}}`), say("ok")), earlier)
	Check(t, o.err)
	Contains(t, o.requests[0].Body.String(), "image_url")
	Lacks(t, o.requests[1].Body.String(), "image_url")
}

func TestUnreachableAndStalledServers(t *testing.T) {
	model := StartModel(t, func(r *ModelRequest) { r.Text("Hi"); r.Stall() })
	settings := settingsFor(model, config.ProviderOpenAI)
	settings.TimeoutSeconds = 1
	Fails(t, runWith(t, settings).err, "agent.timeoutSeconds")
	model.Close()
	for _, provider := range []config.Provider{config.ProviderOpenAI, config.ProviderAnthropic} {
		Fails(t, runWith(t, settingsFor(model, provider)).err, "connection refused", "agent.baseUrl")
	}
}

func TestCommandProvider(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the scripts need a Unix shell")
	}
	script := func(text string) outcome {
		settings := Settings("").Agent
		settings.Provider, settings.Command = config.ProviderCommand, config.Argv{filepath.Join(t.TempDir(), "agent")}
		Check(t, os.WriteFile(settings.Command[0], []byte(text), 0o700))
		return runWith(t, settings)
	}
	Contains(t, script("#!/bin/sh\ncat").text, `"message":"the question"`, `"messages":[{"role":"user"`)
	Equal(t, "a character in two writes", script("#!/bin/sh\nprintf 'x\\303'; sleep 0.05; printf '\\251'").text, "xé")
	Fails(t, script("#!/bin/sh\necho oops >&2; exit 2").err, "exit status 2: oops")
	Fails(t, script("#!/bin/sh\r\necho hi\r\n").err, "CRLF")
	Fails(t, script("#!/bin/sh\nyes").err, "longer than")
}
