package agent

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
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
	if response.StatusCode == http.StatusOK && !strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		return readChunks(response, r, o.openClaw())
	}
	failure := o.refusal(response)
	if failure.status == http.StatusBadRequest && !failure.says(overflowWords...) && o.adapt(failure, body) {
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
	case failure.status == http.StatusOK && failure.message == "":
		failure.message = "it does not stream"
	case o.openClaw() && failure.status == http.StatusTooManyRequests:
		failure.advice = "OpenClaw says that after a wrong secret, so check agent.apiKey"
	case o.openClaw() && failure.status == http.StatusNotFound:
		failure.advice = "set gateway.http.endpoints.chatCompletions.enabled in OpenClaw, and check agent.baseUrl"
	}
	return failure
}

// adapt changes a parameter that a refusal names, for good. It reports whether
// the next request will differ from the one that was sent.
func (o *openAI) adapt(failure *serverError, sent object) bool {
	names := func(param string) bool { return failure.param == param || failure.param == "" && failure.says(param) }
	switch {
	case names("temperature") && sent["temperature"] != nil:
		o.noTemperature.Store(true)
	case names("reasoning_effort") && sent["reasoning_effort"] == nil && sent["tools"] != nil:
		o.noEffort.Store(true)
	case names("stream_options") && sent["stream_options"] != nil:
		o.noUsage.Store(true)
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
	body := object{"model": o.settings.Model, "stream": true, "messages": openAIMessages(r)}
	switch {
	case o.openClaw():
		// Unlike its header for a session key, this keeps to the agent that the
		// model names. A reset gives a new id, and so a new session there.
		body["user"] = "nodegate-" + r.SessionID
	case o.newTokenCap.Load():
		body["max_completion_tokens"] = o.settings.MaxTokens
	default:
		body["max_tokens"] = o.settings.MaxTokens
	}
	if !o.noUsage.Load() {
		body["stream_options"] = object{"include_usage": true}
	}
	if r.Temperature != nil && !o.noTemperature.Load() {
		body["temperature"] = *r.Temperature
	}
	var tools []object
	for _, t := range r.tools {
		tools = append(tools, object{"type": "function", "function": object{"name": t.name, "description": t.description, "parameters": t.schema}})
	}
	if tools != nil {
		if body["tools"] = tools; o.noEffort.Load() {
			body["reasoning_effort"] = "none"
		}
	}
	return body
}

func openAIMessages(r *request) []object {
	all := []object{{"role": "system", "content": r.system}}
	var pictures []Part // of tools, whose own messages can hold only text
	for i, m := range r.messages {
		switch m.Role {
		case RoleUser:
			all = append(all, userMessage(m.Text(), m.parts(PartImage)))
		case RoleAssistant:
			all = append(all, assistantMessage(m))
		case RoleTool:
			all = append(all, object{"role": "tool", "tool_call_id": m.ToolCallID, "content": m.Text()})
			pictures = append(pictures, m.parts(PartImage)...)
			if last := i+1 == len(r.messages) || r.messages[i+1].Role != RoleTool; last && pictures != nil {
				all, pictures = append(all, userMessage("These are the pictures from the tools above.", pictures)), nil
			}
		}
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

func assistantMessage(m Message) object {
	message := object{"role": "assistant", "content": m.Text()}
	var calls []object
	for _, call := range m.parts(PartToolCall) {
		calls = append(calls, object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": cmp.Or(string(call.Arguments), "{}")}})
	}
	if calls != nil {
		message["tool_calls"] = calls
	}
	if details, ok := m.reasoning.([]any); ok && len(details) > 0 {
		message["reasoning_details"] = details
	}
	return message
}
