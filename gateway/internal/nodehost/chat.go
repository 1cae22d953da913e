package nodehost

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/internal/hint"
)

// These operations of [Ask] have the params and results of the control plane's
// operations of the same names.
const (
	ChatSend  = "chat.send"
	ChatAbort = "chat.abort"
)

// chats are the turns that local callers put to the agent, as this node.
type chats struct {
	node   *client.Node
	nodeID string

	mu sync.Mutex
	// waiting holds the newest event of each run. Each has the whole reply so
	// far, so a slow caller can skip some, and holds up nothing.
	waiting map[string]chan chatEvent
}

// chatEvent is the gateway's event "chat".
type chatEvent struct {
	RunID   string `json:"runId"`
	State   string `json:"state"`
	Error   string `json:"errorMessage"`
	Message struct {
		Content []struct {
			Text string `json:"text"`
		} `json:"content"`
	} `json:"message"`
}

func (e chatEvent) text() string {
	var text strings.Builder
	for _, part := range e.Message.Content {
		text.WriteString(part.Text)
	}
	return text.String()
}

// chatStep is a result of ChatSend.
type chatStep struct {
	State string `json:"state"`
	RunID string `json:"runId"`
	Delta string `json:"delta,omitempty"`
	Text  string `json:"text,omitempty"`
	Error string `json:"errorMessage,omitempty"`
}

func newChats(node *client.Node, nodeID string) *chats {
	c := &chats{node: node, nodeID: nodeID, waiting: map[string]chan chatEvent{}}
	node.Observe(c.hear, c.noteState)
	return c
}

func (c *chats) hear(name string, payload []byte) {
	var event chatEvent
	if name != "chat" || peerjson.Unmarshal(payload, &event) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pass(event)
}

func (c *chats) noteState(state client.State) {
	if state.Phase == client.Online {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for runID := range c.waiting {
		c.pass(chatEvent{RunID: runID, State: "error", Error: "the node lost its connection to the gateway before the reply was complete"})
	}
}

// pass never waits. The caller holds mu.
func (c *chats) pass(event chatEvent) {
	newest := c.waiting[event.RunID]
	if newest == nil {
		return
	}
	select {
	case <-newest:
	default:
	}
	newest <- event
	if event.State != "delta" { // Nothing may take the place of the end.
		delete(c.waiting, event.RunID)
	}
}

func (c *chats) expect(runID string) (events <-chan chatEvent, forget func()) {
	newest := make(chan chatEvent, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting[runID] = newest
	return newest, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, runID)
	}
}

func (c *chats) send(ctx context.Context, params []byte, reply func(any) error) error {
	var turn struct {
		SessionKey string `json:"sessionKey"`
		Message    string `json:"message"`
		Voice      bool   `json:"voice,omitzero"`
		RunID      string `json:"idempotencyKey"`
	}
	if err := peerjson.Unmarshal(params, &turn); err != nil {
		return err
	}
	turn.RunID = rand.Text()
	events, forget := c.expect(turn.RunID)
	defer forget()
	if err := c.call(ctx, ChatSend, peerjson.MustMarshal(turn)); err != nil {
		return err
	}
	step, shown := chatStep{State: "queued", RunID: turn.RunID}, ""
	for {
		if err := reply(step); err != nil || step.State != "queued" && step.State != "delta" {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.New("the node host is stopping") // A caller that has left hears nothing.
		case event := <-events:
			step = chatStep{State: event.State, RunID: turn.RunID, Error: event.Error}
			text := event.text()
			if event.State == "final" {
				step.Text = text
			}
			// What is spoken cannot be taken back, so it waits for the final text.
			if event.State == "final" || event.State == "delta" && !turn.Voice {
				step.Delta, shown = unshown(shown, text), text
			}
		}
	}
}

// unshown returns what to print after shown, so that the output ends with text. A
// reply can lose its start, once that has turned out to be reasoning.
func unshown(shown, text string) string {
	if rest, grew := strings.CutPrefix(text, shown); grew {
		return rest
	}
	if strings.HasSuffix(strings.TrimSpace(shown), text) {
		return ""
	}
	return "\n" + text
}

func (c *chats) abort(ctx context.Context, params []byte, _ func(any) error) error {
	return c.call(ctx, ChatAbort, params)
}

func (c *chats) call(ctx context.Context, method string, params []byte) error {
	_, err := c.node.Call(ctx, method, params)
	if errors.Is(err, client.ErrOffline) {
		return fmt.Errorf("the node host is running, but %w: its log says why, such as a request that waits for approval", err)
	}
	if refusal, ok := errors.AsType[*frames.Error](err); ok && refusal.Code == frames.CodeForbidden {
		return fmt.Errorf("the gateway refuses this node: %s\nTo give it the scope for chat, run on the gateway: %s --scope write",
			refusal.Message, hint.Command("nodes grant", c.nodeID))
	}
	return err
}
