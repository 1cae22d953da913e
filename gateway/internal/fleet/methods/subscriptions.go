package methods

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/chat"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

const (
	maxSubscriptions = 256
	tickInterval     = 30 * time.Second
)

// subscriptions belong to a link, so that an old connection's end leaves those
// of its successor alone.
type subscriptions struct {
	mu     sync.Mutex
	byLink map[*fleet.Link]map[string]func() // each key, as spelled, with its undoing
}

type subscribeParams struct {
	lenient
	SessionKey string `json:"sessionKey" check:"required"`
}

func (t *Table) subscribe(link *fleet.Link, p subscribeParams) (none, error) {
	spelling := strings.TrimSpace(p.SessionKey)
	key, err := link.Who.OpenSession(spelling, access.Read)
	s := &t.subscriptions
	s.mu.Lock()
	defer s.mu.Unlock()
	switch own := s.byLink[link]; {
	case err != nil || own[spelling] != nil:
		return none{}, err
	case len(own) >= maxSubscriptions:
		return none{}, fmt.Errorf("a node may have %d subscriptions", maxSubscriptions)
	case own == nil:
		s.byLink[link] = map[string]func(){}
	}
	s.byLink[link][spelling] = t.Chat.Subscribe(key, t.listener(link, spelling))
	return none{}, nil
}

// follow has a phone hear a session that it has just named, if it may read that. It hears
// each under the spelling that it used last, since an app takes another for another session.
// The apps never unsubscribe, but name a session again whenever they show it.
func (t *Table) follow(link *fleet.Link, spelling string) {
	spelling = strings.TrimSpace(spelling)
	key, err := link.Who.OpenSession(spelling, access.Read)
	if err != nil {
		return
	}
	t.subscriptions.mu.Lock()
	full := len(t.subscriptions.byLink[link]) >= maxSubscriptions
	t.subscriptions.mu.Unlock()
	t.drop(link, func(other string) bool {
		otherKey, _ := link.Who.OpenSession(other, access.Read) // It is empty if that fails.
		return other != spelling && (full || otherKey == key)
	})
	_, _ = t.subscribe(link, subscribeParams{SessionKey: spelling}) // It is allowed, and there is room.
}

func (t *Table) unsubscribe(link *fleet.Link, p subscribeParams) (none, error) {
	t.drop(link, func(spelling string) bool { return spelling == strings.TrimSpace(p.SessionKey) })
	return none{}, nil
}

// Gone forgets a link.
func (t *Table) Gone(link *fleet.Link) { t.drop(link, func(string) bool { return true }) }

// Vacated forgets an id's last owner.
func (t *Table) Vacated(nodeID string) { t.Chat.Forget(nodeID) }

func (t *Table) drop(link *fleet.Link, chosen func(spelling string) bool) {
	s := &t.subscriptions
	s.mu.Lock()
	defer s.mu.Unlock()
	for spelling, undo := range s.byLink[link] {
		if chosen(spelling) {
			undo()
			delete(s.byLink[link], spelling)
		}
	}
	if len(s.byLink[link]) == 0 {
		delete(s.byLink, link)
	}
}

// Greet tells a node that has just come in what it needs to know.
func (t *Table) Greet(link *fleet.Link) {
	t.wakeWords.greet(link)
	// After a reconnect Android refuses to chat until it hears of our health.
	if node := link.Who.Node(); node != nil && node.Platform == "Android" {
		link.Emit(t.healthMessage())
	}
	if link.Origin.Keyed && !link.IsCompanion { // Its chat is on its other socket.
		return
	}
	for _, missed := range t.Chat.Interrupted(link.NodeID) {
		t.listener(link, missed.Key).Notify(missed.Event)
	}
}

// Run sends tick and health to the nodes that have a subscription, until ctx ends.
func (t *Table) Run(ctx context.Context) {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for withHealth := false; ; withHealth = !withHealth {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		events := []*fleet.Message{fleet.NewEvent("tick", object{"ts": time.Now().UnixMilli()}).As(fleet.Progress)}
		if withHealth {
			events = append(events, t.healthMessage())
		}
		t.subscriptions.mu.Lock()
		links := slices.Collect(maps.Keys(t.subscriptions.byLink))
		t.subscriptions.mu.Unlock()
		for _, link := range links {
			link.Emit(events...)
		}
	}
}

// listener is a node that hears a session under one spelling of its key.
// Clients drop events that spell it otherwise. It follows the node across
// reconnects, but not to the next owner of its id.
type listener struct {
	fleet   *fleet.Fleet
	nodeID  string
	pairing string // the Key of its Principal
	view
}

// view is the form in which a listener wants events.
type view struct {
	spelling string
	// companion is set for a phone's operator socket.
	companion bool
}

func (t *Table) listener(link *fleet.Link, spelling string) listener {
	return listener{t.Fleet, link.NodeID, link.Who.Key(), view{spelling, link.IsCompanion}}
}

// Notify implements [chat.Subscriber].
func (l listener) Notify(e *chat.Event) {
	find := l.fleet.LinkUnder
	if l.companion {
		find = l.fleet.CompanionUnder
	}
	link := find(l.nodeID)
	if link == nil || link.Who.Key() != l.pairing {
		return
	}
	events := chat.Shared(e, l.view, func() []*fleet.Message { return l.runEvents(e) })
	if events != nil {
		link.Emit(events...)
	}
}

// runEvents returns the agent event and the chat event of one step.
func (v view) runEvents(e *chat.Event) (events []*fleet.Message) {
	now := e.At.UnixMilli()
	var stream string
	var data object
	state := object{"runId": e.RunID, "sessionKey": v.spelling, "seq": e.Seq, "state": e.Phase}
	reply := agent.NewMessage(agent.RoleAssistant, e.Text)
	switch e.Phase {
	case chat.Started:
		stream, data, state = "lifecycle", object{"phase": "start", "startedAt": now}, nil
	case chat.Progress:
		stream, data, state["message"] = "assistant", object{"text": e.Text, "delta": e.Delta}, reply
		if v.companion {
			if e.Text == "" { // A delta with no text makes today's apps reconnect.
				return nil
			}
			state["deltaText"] = e.Delta
		}
	case chat.Final:
		stream, data = "lifecycle", object{"phase": "end", "endedAt": now}
		if reply.StopReason = e.StopReason; e.Text != "" {
			state["message"] = reply
		}
	case chat.Failed:
		stream, data, state["errorMessage"] = "lifecycle", object{"phase": "error", "error": e.Err.Error(), "endedAt": now}, e.Err.Error()
	case chat.Aborted: // With no message, which clawgo would speak.
		stream, data, state["stopReason"] = "lifecycle", object{"phase": "end", "endedAt": now, "aborted": true}, e.StopReason
	case chat.Tool:
		if !e.Verbose {
			return nil
		}
		stream, data, state = "tool", object{"phase": "start", "name": e.Call.Name, "toolCallId": e.Call.ID, "args": e.Call.Arguments}, nil
		if e.Result != nil {
			data["phase"], data["isError"] = "result", e.Result.IsError
		}
	default:
		return nil
	}
	kind := fleet.News
	if e.Phase == chat.Progress { // Each repeats the whole reply so far.
		kind = fleet.Progress
	}
	// The Bridge's phones show live text only from a run whose id is the session's.
	streamID := e.SessionID
	if v.companion {
		streamID = e.RunID
	}
	if e.SessionID != "" && e.StopReason != agent.StopInjected {
		step := object{"runId": streamID, "stream": stream, "data": data, "seq": e.Seq, "ts": now, "sessionKey": v.spelling}
		events = append(events, fleet.NewEvent("agent", step).As(kind))
	}
	if state != nil {
		events = append(events, fleet.NewEvent("chat", state).As(kind))
	}
	// Today's Android app forgets a run at its agent event's end, and would not show the error.
	if v.companion && e.Ends() {
		slices.Reverse(events)
	}
	return events
}
