package gateway_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

// strictModel stands in for all model servers at their strictest. The end of a
// question tells it what to do.
type strictModel struct {
	t *testing.T
	// These are its own limits, which it states with a status and words of its own.
	textOnly, noTools bool
	window            int // bytes of messages and of the token cap
	status            int
	words             string

	stalls chan struct{}
	calls  atomic.Int32
}

var portableID = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)

// invalid returns the first rule of a conversation that a request breaks, or "".
func invalid(r *ModelRequest) string {
	previous, open, known := "system", map[string]bool{}, map[string]bool{}
	follows := map[string]string{"user": "system assistant", "assistant": "user tool", "tool": "calls tool"}
	for i := 1; i < r.Body.Len("messages"); i++ {
		m := Object(r.Body.Get(fmt.Sprint("messages.", i)).(map[string]any))
		role := m.Text("role")
		switch {
		case !strings.Contains(follows[role], previous):
			return role + " follows " + previous
		case role == "tool" != (len(open) > 0) || role == "tool" && !open[m.Text("tool_call_id")]:
			return "calls and results do not pair up"
		case m["content"] == "" && m["tool_calls"] == nil:
			return "a message is empty"
		}
		delete(open, m.Text("tool_call_id"))
		previous = role
		for j := range m.Len("tool_calls") {
			id := m.Text(fmt.Sprint("tool_calls.", j, ".id"))
			if !portableID.MatchString(id) || known[id] {
				return "the id " + id + " is malformed or repeated"
			}
			if strings.HasPrefix(id, "own") && (m["reasoning_content"] != "hm" || m.Text(fmt.Sprint("tool_calls.", j, ".extra_content.signature")) != id) {
				return "what came with a call of this turn is missing"
			}
			previous, open[id], known[id] = "calls", true, true
		}
	}
	if previous != "user" && previous != "tool" {
		return "it ends with " + previous
	}
	return ""
}

func (m *strictModel) answer(r *ModelRequest) {
	messages, question := JSON(r.Body["messages"]), r.Question()
	if rule := invalid(r); rule != "" {
		m.t.Errorf("%s in %.2000s", rule, messages)
	}
	refuse := func(status int, words string) { r.Refuse(status, JSON(Object{"error": Object{"message": words}})) }
	switch asks := func(what string) bool { return strings.HasSuffix(question, what) }; {
	case m.textOnly && strings.Contains(messages, "image_url"):
		refuse(m.status, m.words)
	case m.noTools && (r.Body["tools"] != nil || strings.Contains(messages, "tool_call")),
		len(messages)+int(r.Body["max_tokens"].(float64)) > m.window, strings.Contains(messages, "forbidden"):
		refuse(400, "no")
	case asks("fail"):
		refuse(503, "busy")
	case asks("break"):
		r.Text("Half of")
	case asks("speak and stall"):
		r.Text("Well")
		fallthrough
	case asks("stall"):
		m.stalls <- struct{}{}
		r.Stall()
	case r.Body["tools"] != nil && (asks("snap") || asks("snap and be stopped")):
		id := fmt.Sprintf("own%06d", m.calls.Add(1))
		call := Object{"id": id, "extra_content": Object{"signature": id}, "function": Object{"name": "node_camera_snap", "arguments": "{}"}}
		r.Raw(Delta(JSON(Object{"reasoning_content": "hm", "tool_calls": []any{call}})), Finish("tool_calls"))
	default:
		r.Say("Fine.")
	}
}

func TestNoTurnPoisonsASession(t *testing.T) {
	photo := Base64(Photo(8, 8))
	var running sync.WaitGroup // All at once, since each turn is held back for a moment.
	for seed := range uint64(24) {
		running.Go(func() { t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { playStory(t, seed, photo) }) })
	}
	running.Wait()
}

func playStory(t *testing.T, seed uint64, photo string) {
	random := rand.New(rand.NewPCG(seed, 1))
	model := &strictModel{
		t: t, textOnly: seed%2 == 0, noTools: seed%8 == 3, window: []int{8192, 14_000, 1 << 20}[seed%3], stalls: make(chan struct{}, 1),
		status: []int{400, 404, 422, 500}[random.IntN(4)], words: []string{"image input is not supported", "nothing fits"}[random.IntN(2)],
	}
	g := Start(t, StartModel(t, model.answer).Use, mayCall("self:camera.snap"))
	phone := g.Connect("phone", "camera.snap").Subscribe("main")
	g.Grant("phone", pairing.ScopeAdmin)
	Equal(t, "the first turn", phone.Say("main", "hello").Text("state"), "final")
	acts := []string{"photo", "snap", "snap and be stopped", "stall", "speak and stall", "fail", "break", "forbidden", "long", "huge", "note"}
	var story []string
	for step := range 15 {
		act := acts[random.IntN(len(acts))]
		if !model.noTools || !strings.HasPrefix(act, "snap") {
			story = append(story, act)
			perform(phone, model, act, fmt.Sprint(step), photo)
		}
		if random.IntN(3) == 0 || step == 14 {
			Equal(t, fmt.Sprint("a plain turn after ", story), phone.Say("main", "hello").Text("message.content.0.text"), "Fine.")
		}
	}
}

func perform(phone *Node, model *strictModel, act, id, photo string) {
	params, isInvoke := send("main", id, act), func(f Object) bool { return f["type"] == "invoke" }
	switch act {
	case "note":
		phone.Call("chat.inject", Object{"sessionKey": "main", "message": "A note."})
		return
	case "photo":
		params["attachments"] = []Object{{"type": "image", "mimeType": "image/jpeg", "content": photo}}
	case "long":
		params["message"] = strings.Repeat("x", 3000)
	case "huge":
		params["message"] = strings.Repeat("x", 15_000)
	}
	phone.Call("chat.send", params)
	switch act {
	case "snap":
		phone.Answer(phone.Await("an invoke", isInvoke), JSON(Object{"format": "jpg", "base64": photo}))
	case "snap and be stopped":
		phone.Await("an invoke", isInvoke)
		phone.Call("chat.abort", Object{"sessionKey": "main"})
	case "stall", "speak and stall":
		select {
		case <-model.stalls:
		case <-time.After(Patience):
			phone.T.Fatalf("the turn never reached the model: %v", phone.Drain())
		}
		phone.Call("chat.abort", Object{"sessionKey": "main"})
	}
	phone.AwaitEnd()
}
