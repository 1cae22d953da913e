package agent

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/config"
)

type object = map[string]any

// openAI is any server of the Chat Completions API, OpenClaw among them. The
// servers differ in what they accept, and it learns that from their refusals.
type openAI struct {
	settings config.Agent
	client   *http.Client
	endpoint string

	newTokenCap, swappedTokenCap, noTemperature, noEffort, noUsage atomic.Bool
	noSystemRole, needsReasoning                                   atomic.Bool
}

func newOpenAI(settings config.Agent, client *http.Client) *openAI {
	base, _ := url.Parse(settings.BaseURL) // The setting was checked.
	base.Path = cmp.Or(strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/chat/completions"), "/v1")
	o := &openAI{settings: settings, client: client, endpoint: base.JoinPath("chat/completions").String()}
	o.newTokenCap.Store(base.Host == "api.openai.com") // Ollama would silently ignore it.
	return o
}

func (o *openAI) openClaw() bool { return o.settings.Provider == config.ProviderOpenClaw }

func (o *openAI) complete(ctx context.Context, r *request) (Message, error) {
	body := o.body(r)
	text, err := json.Marshal(body, peerjson.Lenient, json.Deterministic(true))
	if err != nil {
		return Message{}, err
	}
	response, err := o.do(ctx, http.MethodPost, o.endpoint, text)
	if err != nil {
		return Message{}, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return readChunks(response, r, o.openClaw())
	}
	failure := o.refusal(response)
	if failure.mayBeOurs() && !failure.says(overflowWords...) && o.adapt(failure, body, r.maxTokens) {
		return Message{}, fmt.Errorf("%w: %w", errAdapted, failure)
	}
	return Message{}, failure
}

func (o *openAI) do(ctx context.Context, method, endpoint string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, unreachable(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if o.settings.APIKey != "" {
		request.Header.Set("Authorization", "Bearer "+o.settings.APIKey)
	}
	response, err := o.client.Do(request)
	if err != nil {
		return nil, unreachable(err)
	}
	return response, nil
}

func (o *openAI) refusal(response *http.Response) *serverError {
	complaint, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // The status says enough without it.
	failure := refusal(response, complaint)
	switch {

	case o.openClaw() && failure.status == http.StatusTooManyRequests:
		failure.advice = "OpenClaw says that after a wrong secret, so check agent.apiKey"
	case o.openClaw() && failure.status == http.StatusNotFound:
		failure.advice = "set gateway.http.endpoints.chatCompletions.enabled in OpenClaw, and check agent.baseUrl"
	}
	return failure
}

// adapt changes a parameter that a refusal names, for good. It reports whether
// the next request will differ from the one that was sent.
func (o *openAI) adapt(failure *serverError, sent object, maxTokens int) bool {
	names := func(param string) bool { return failure.param == param || failure.param == "" && failure.says(param) }
	switch {
	case names("temperature") && sent["temperature"] != nil:
		o.noTemperature.Store(true)
	case names("reasoning_effort") && sent["reasoning_effort"] == nil && sent["tools"] != nil:
		o.noEffort.Store(true)
	case names("stream_options") && sent["stream_options"] != nil:
		o.noUsage.Store(true)
	case failure.says("system role", "system message", "developer instruction") && !o.openClaw():
		return o.noSystemRole.CompareAndSwap(false, true)
	case failure.says("reasoning_content") && failure.says("pass", "missing", "required"):
		return o.needsReasoning.CompareAndSwap(false, true)
	case failure.says(strconv.Itoa(maxTokens)): // It minds the cap's value, not its name.
		return false
	case names("max_tokens") || names("max_completion_tokens"):
		wasNew := sent["max_completion_tokens"] != nil
		if o.swappedTokenCap.CompareAndSwap(false, true) {
			o.newTokenCap.Store(!wasNew)
		}
		return o.newTokenCap.Load() != wasNew
	default:
		return false
	}
	return true
}

func (o *openAI) body(r *request) object {
	body := object{"model": o.settings.Model, "stream": true, "messages": o.messages(r)}
	switch {
	case o.openClaw():
		// Unlike its header for a session key, this keeps to the agent that the
		// model names. A reset gives a new id, and so a new session there.
		body["user"] = "nodegate-" + r.SessionID
	case o.newTokenCap.Load():
		body["max_completion_tokens"] = r.maxTokens
	default:
		body["max_tokens"] = r.maxTokens
	}
	if !o.noUsage.Load() {
		body["stream_options"] = object{"include_usage": true}
	}
	if r.Temperature != nil && !o.noTemperature.Load() {
		body["temperature"] = *r.Temperature
	}
	var tools []object
	for _, t := range r.offered() {
		tools = append(tools, object{"type": "function", "function": object{"name": t.name, "description": t.description, "parameters": t.schema}})
	}
	if tools != nil {
		if body["tools"] = tools; o.noEffort.Load() {
			body["reasoning_effort"] = "none"
		}
	}
	return body
}

func (o *openAI) messages(r *request) (all []object) {
	messages := r.messages
	if o.noSystemRole.Load() {
		messages = slices.Concat([]Message{NewMessage(RoleUser, r.instructions())}, messages)
	} else {
		all = append(all, object{"role": "system", "content": r.instructions()})
	}
	messages = withPicturesApart(messages)
	if !o.openClaw() { // It has the rest of the conversation itself.
		messages = alternating(messages)
	}
	for _, m := range messages {
		switch m.Role {
		case RoleUser:
			all = append(all, userMessage(m.Text(), m.parts(PartImage)))
		case RoleAssistant:
			all = append(all, o.assistantMessage(m))
		case RoleTool:
			all = append(all, object{"role": "tool", "tool_call_id": m.ToolCallID, "content": m.Text()})
		}
	}
	return all
}

// withPicturesApart adds a user's message with the pictures of tools, whose own
// messages can hold only text.
func withPicturesApart(messages []Message) (all []Message) {
	var pictures []Part
	for i, m := range messages {
		all = append(all, m)
		if m.Role != RoleTool {
			continue
		}
		pictures = append(pictures, m.parts(PartImage)...)
		if last := i+1 == len(messages) || messages[i+1].Role != RoleTool; last && pictures != nil {
			shown := NewMessage(RoleUser, "These are the pictures from the tools above.")
			shown.Content, pictures = append(shown.Content, pictures...), nil
			all = append(all, shown)
		}
	}
	return all
}

// alternating returns a conversation that the strictest templates take. The user
// and the assistant take turns, and only the assistant follows a tool.
func alternating(messages []Message) (all []Message) {
	for _, m := range messages {
		var previous Message
		if all != nil {
			previous = all[len(all)-1]
		}
		switch {
		case previous.Role == RoleTool && m.Role == RoleUser:
			all = append(all, NewMessage(RoleAssistant, "(The tools have answered.)"))
		case previous.Role == m.Role && m.Role != RoleTool:
			m.Content, all = slices.Concat(previous.Content, m.Content), all[:len(all)-1]
		}
		all = append(all, m)
	}
	return all
}

func userMessage(text string, images []Part) object {
	if images == nil {
		return object{"role": "user", "content": text}
	}
	parts := []object{{"type": "text", "text": text}}
	for _, image := range images {
		parts = append(parts, object{"type": "image_url", "image_url": object{"url": "data:" + image.MimeType + ";base64," + image.Content}})
	}
	return object{"role": "user", "content": parts}
}

func (o *openAI) assistantMessage(m Message) object {
	message := object{"role": "assistant", "content": m.Text()}
	var calls []object
	for _, call := range m.parts(PartToolCall) {
		function := object{"name": call.Name, "arguments": cmp.Or(string(call.Arguments), "{}")}
		encoded := object{"id": call.ID, "type": "function", "function": function}
		if call.extra != nil {
			encoded["extra_content"] = call.extra
		}
		calls = append(calls, encoded)
	}
	if calls != nil {
		message["tool_calls"] = calls
	}
	if o.needsReasoning.Load() {
		message["reasoning_content"] = "" // That of earlier turns is not stored.
	}
	if attached, ok := m.attached.(*attachments); ok {
		attached.addTo(message, m.Text())
	}
	return message
}
