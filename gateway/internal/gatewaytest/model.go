package gatewaytest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
)

// ModelKey is the API key that a gateway is given for a Model.
const ModelKey = "sk-the-secret-model-key"

// Model is a fake model server, the one thing that the tests fake.
type Model struct {
	*httptest.Server

	mu       sync.Mutex
	requests []*ModelRequest
}

// ModelRequest is one request to a Model, with the means to answer it.
type ModelRequest struct {
	*http.Request
	Body Object
	// Number counts the Model's requests from 0.
	Number int
	Writer http.ResponseWriter
}

// StartModel starts a server that answers each request through script.
func StartModel(t testing.TB, script func(*ModelRequest)) *Model {
	m := new(Model)
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := &ModelRequest{Request: r, Writer: w}
		_ = json.NewDecoder(r.Body).Decode(&request.Body) // A GET has none.
		m.mu.Lock()
		request.Number, m.requests = len(m.requests), append(m.requests, request)
		m.mu.Unlock()
		script(request)
	}))
	t.Cleanup(m.Close)
	return m
}

// Use makes the Model a gateway's OpenAI-compatible provider.
func (m *Model) Use(c *config.Config) {
	c.Agent.Provider, c.Agent.BaseURL, c.Agent.Model, c.Agent.APIKey = config.ProviderOpenAI, m.URL+"/v1", "mock-1", ModelKey
}

// Requests returns the requests so far.
func (m *Model) Requests() []*ModelRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Last returns the request's last message.
func (r *ModelRequest) Last() Object {
	last, _ := r.Body.Get(fmt.Sprint("messages.", r.Body.Len("messages")-1)).(map[string]any)
	return last
}

// Question returns the text of the last message.
func (r *ModelRequest) Question() string { return r.Last().Text("content") }

// Raw sends events of a stream as they are.
func (r *ModelRequest) Raw(events ...string) {
	r.Writer.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		fmt.Fprint(r.Writer, event, "\n\n")
		_ = http.NewResponseController(r.Writer).Flush() // The gateway may have left.
	}
}

// Delta returns the chunk of a delta.
func Delta(delta string) string { return `data: {"choices":[{"delta":` + delta + `}]}` }

// Finish returns the chunk that ends an answer.
func Finish(reason string) string {
	return `data: {"choices":[{"delta":{},"finish_reason":"` + reason + `"}],"usage":null}`
}

// Text sends pieces of an answer.
func (r *ModelRequest) Text(pieces ...string) {
	for _, piece := range pieces {
		r.Raw(Delta(JSON(Object{"content": piece})))
	}
}

// Say sends the rest of an answer, which has cost 30 tokens.
func (r *ModelRequest) Say(pieces ...string) {
	r.Text(pieces...)
	r.Raw(Finish("stop"), `data: {"choices":[],"usage":{"prompt_tokens":20,"completion_tokens":10,"total_tokens":30}}`, "data: [DONE]")
}

// CallTool answers with one tool call.
func (r *ModelRequest) CallTool(name string, arguments Object) {
	call := Object{"index": 0, "id": fmt.Sprint("call-", r.Number), "function": Object{"name": name, "arguments": arguments.String()}}
	r.Raw(Delta(JSON(Object{"tool_calls": []any{call}})), Finish("tool_calls"), "data: [DONE]")
}

// Refuse answers with an error, and asks for any retry to come at once.
func (r *ModelRequest) Refuse(status int, body string) {
	r.Writer.Header().Set("Retry-After-Ms", "1")
	r.Writer.WriteHeader(status)
	fmt.Fprint(r.Writer, body)
}

// Stall says nothing more until the gateway hangs up.
func (r *ModelRequest) Stall() { <-r.Context().Done() }
