package chat

import (
	"maps"
	"slices"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
)

// Phase is what an Event tells of a run.
type Phase string

// The phases. The last three end a run.
const (
	Queued   Phase = "queued" // its question is stored
	Started  Phase = "started"
	Progress Phase = "delta"
	Tool     Phase = "tool"
	Final    Phase = "final"
	Failed   Phase = "error"
	Aborted  Phase = "aborted"
)

// Event is a step of a run. Subscribers must not change it.
type Event struct {
	Phase     Phase
	RunID     string
	Key       string // canonical
	SessionID string
	// Seq counts a run's events.
	Seq int
	At  time.Time

	// Text is the whole reply so far, and Delta what Progress has added to it.
	// For Queued, Text is the question.
	Text, Delta string
	// Call and Result are those of Tool. Result is nil before the tool has run.
	Call   agent.Part
	Result *agent.Message
	// Verbose is set if the session wants its tools shown on phones.
	Verbose bool

	Usage      agent.Usage // of Final
	Err        error       // of Failed
	StopReason string

	raw   string // of Progress: the reply so far as the model wrote it, which ends in Delta
	forms map[any]any
}

// DeltaWithLast returns a Progress event's Delta with that many of the bytes before it.
func (e *Event) DeltaWithLast(bytes int) string { return e.raw[len(e.raw)-len(e.Delta)-bytes:] }

// Ends reports whether the event is its run's last.
func (e *Event) Ends() bool { return e.Phase == Final || e.Phase == Failed || e.Phase == Aborted }

// Shared calls build once for each key, so that subscribers who want the event
// in the same form share that. Use it only within Notify.
func Shared[K comparable, T any](e *Event, key K, build func() T) T {
	form, built := e.forms[key].(T)
	if !built {
		if e.forms == nil {
			e.forms = map[any]any{}
		}
		form = build()
		e.forms[key] = form
	}
	return form
}

// Subscriber hears the events of a session. Its type must be comparable, and
// equal subscribers hear each event once. Notify must not wait.
type Subscriber interface{ Notify(*Event) }

// Subscribe adds a subscriber to the session of a canonical key, until the
// returned function is called.
func (c *Chat) Subscribe(key string, subscriber Subscriber) (unsubscribe func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.subscribers[key] == nil {
		c.subscribers[key] = map[Subscriber]int{}
	}
	c.subscribers[key][subscriber]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.subscribers[key][subscriber]--
		if c.subscribers[key][subscriber] == 0 {
			delete(c.subscribers[key], subscriber)
		}
		if len(c.subscribers[key]) == 0 {
			delete(c.subscribers, key)
		}
	}
}

// publish tells the session's subscribers, and starter unless that is nil.
func (c *Chat) publish(event *Event, starter Subscriber) {
	c.mu.Lock()
	audience := slices.Collect(maps.Keys(c.subscribers[event.Key]))
	if starter != nil && c.subscribers[event.Key][starter] == 0 {
		audience = append(audience, starter)
	}
	c.mu.Unlock()
	for _, subscriber := range audience {
		subscriber.Notify(event)
	}
}
