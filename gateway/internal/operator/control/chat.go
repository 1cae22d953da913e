package control

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/chat"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

func keyOf(params api.SessionParams) string { return cmp.Or(strings.TrimSpace(params.Key), "main") }

func (c *Control) send(ctx context.Context, caller access.Principal, params api.SendParams, each func(api.RunEvent) error) error {
	turn, err := turnOf(params)
	if err != nil {
		return err
	}
	turn.Speaker, turn.Tools = caller, c.Fleet.ToolsFor(caller)
	run, err := c.Chat.Submit(turn)
	if errors.Is(err, chat.ErrReceived) {
		return each(api.RunEvent{State: "repeated", SessionKey: transcript.Canonical(turn.Key)})
	}
	if err != nil {
		return err
	}
	if err := each(api.RunEvent{State: string(chat.Queued), RunID: run.ID(), SessionKey: transcript.Canonical(turn.Key)}); err != nil {
		return err
	}
	end, err := run.Follow(ctx, func(delta string) error {
		if params.Voice { // Only the whole reply can be made speakable.
			return nil
		}
		return each(api.RunEvent{State: string(chat.Progress), RunID: run.ID(), Delta: delta})
	})
	if err != nil {
		return err
	}
	last := runEvent(end)
	last.Delta = "" // Follow has passed on all text.
	if params.Voice {
		last.Delta = last.Text
	}
	return each(last)
}

func turnOf(params api.SendParams) (chat.Turn, error) {
	turn := chat.Turn{Key: keyOf(params.SessionParams), Temperature: params.Temperature, Voice: params.Voice}
	if t := params.Temperature; t != nil && (*t < 0 || *t > 2) {
		return turn, fault.Invalid("temperature must be from 0 to 2")
	}
	if len(params.IdempotencyKey) > transcript.MaxKey {
		return turn, fault.Invalid("an idempotencyKey may have %d bytes", transcript.MaxKey)
	}
	turn.Receipt, turn.Once = params.IdempotencyKey, params.IdempotencyKey != ""
	messages := params.Messages
	if params.Message != "" {
		messages = append(messages, api.Message{Role: string(agent.RoleUser), Content: params.Message})
	}
	var trailing []string
	for _, m := range messages {
		switch role := agent.Role(m.Role); {
		case len(m.Content) > agent.MaxText:
			return turn, fault.Invalid("a message may have %d bytes of text", agent.MaxText)
		case role == agent.RoleUser:
			trailing = append(trailing, m.Content)
		case role == agent.RoleAssistant:
			for _, text := range trailing {
				turn.Seed = append(turn.Seed, agent.NewMessage(agent.RoleUser, text))
			}
			turn.Seed, trailing = append(turn.Seed, agent.NewMessage(role, m.Content)), nil
		case role != "system": // The system prompt is the operator's.
			return turn, fault.Invalid("a message's role must be user, assistant or system, not %.20q", m.Role)
		}
	}
	if turn.Text = strings.Join(trailing, "\n\n"); strings.TrimSpace(turn.Text) == "" {
		return turn, fault.Invalid("the messages must end with one of the user that is not empty")
	}
	turn.Seed = turn.Seed[max(0, len(turn.Seed)-1000):]
	return turn, nil
}

func runEvent(e *chat.Event) api.RunEvent {
	event := api.RunEvent{State: string(e.Phase), RunID: e.RunID, SessionKey: e.Key, Delta: e.Delta, Tool: e.Call.Name, TotalTokens: e.Usage.TotalTokens}
	if e.Phase == chat.Queued || e.Phase == chat.Final {
		event.Text = e.Text
	}
	if e.Err != nil {
		event.Error = e.Err.Error()
	}
	return event
}

// watcher is one caller of watch. While it is behind, a run's deltas are joined.
type watcher struct {
	ready chan struct{}
	stop  context.CancelCauseFunc

	mu    sync.Mutex
	queue []api.RunEvent
}

// maxWatcherQueue is how many steps a watcher may be behind. It shares their texts
// with the session's other watchers.
const maxWatcherQueue = 128

func (w *watcher) Notify(e *chat.Event) {
	event := runEvent(e)
	w.mu.Lock()
	defer w.mu.Unlock()
	last := len(w.queue) - 1
	switch {
	case last >= 0 && e.Phase == chat.Progress && w.queue[last].State == event.State && w.queue[last].RunID == event.RunID:
		w.queue[last].Delta = e.DeltaWithLast(len(w.queue[last].Delta))
	case len(w.queue) < maxWatcherQueue:
		w.queue = append(w.queue, event)
	default:
		w.stop(errors.New("the session's events came faster than this watcher took them"))
	}
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

func (w *watcher) take() (events []api.RunEvent) {
	w.mu.Lock()
	defer w.mu.Unlock()
	events, w.queue = w.queue, nil
	return events
}

// watch begins with the state "watching", after which no event is missed.
func (c *Control) watch(ctx context.Context, caller access.Principal, params api.SessionParams, each func(api.RunEvent) error) error {
	key, err := caller.OpenSession(keyOf(params), access.Read)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	w := &watcher{ready: make(chan struct{}, 1), stop: stop, queue: []api.RunEvent{{State: "watching", SessionKey: key}}}
	defer c.Chat.Subscribe(key, w)()
	for {
		for _, event := range w.take() {
			if err := each(event); err != nil {
				return err
			}
		}
		select {
		case <-w.ready:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (c *Control) abort(_ context.Context, caller access.Principal, params api.AbortParams) (result api.Aborted, err error) {
	runs, err := c.Chat.Abort(caller, keyOf(params.SessionParams), params.RunID, "rpc")
	for _, run := range runs {
		result.RunIDs = append(result.RunIDs, run.ID())
	}
	return result, err
}

func (c *Control) history(ctx context.Context, caller access.Principal, params api.HistoryParams) (api.History, error) {
	if params.Limit < 0 {
		return api.History{}, fault.Invalid("the limit must not be negative")
	}
	key := keyOf(params.SessionParams)
	session, messages, err := c.Chat.History(ctx, caller, key, cmp.Or(params.Limit, 200))
	return api.History{SessionKey: key, SessionID: cmp.Or(session, new(transcript.Session)).ID, Messages: messages}, err
}

func sessionView(s *transcript.Session) api.Session {
	return api.Session{Key: s.Key, SessionID: s.ID, DisplayName: s.DisplayName, Label: s.Label, UpdatedAt: s.UpdatedAt, TotalTokens: s.TotalTokens}
}

func (c *Control) listSessions(ctx context.Context, caller access.Principal, params api.SessionsParams) (result api.Sessions, err error) {
	sessions, err := c.Chat.Sessions(ctx, caller, transcript.Filter{Archived: params.Archived}, cmp.Or(max(params.Limit, 0), math.MaxInt), nil)
	result.Sessions = slices.Grow(result.Sessions, len(sessions))
	for _, session := range sessions {
		result.Sessions = append(result.Sessions, sessionView(session))
	}
	return result, err
}

func (c *Control) resetSession(ctx context.Context, caller access.Principal, params api.SessionParams) (api.Session, error) {
	exists, err := c.Chat.Exists(caller, keyOf(params))
	if !exists {
		return api.Session{}, cmp.Or(err, noSession(params))
	}
	fresh, err := c.Chat.Reset(ctx, caller, keyOf(params))
	if err != nil {
		return api.Session{}, err
	}
	c.record(caller, audit.KindChanged, "", "reset the session %.80q", fresh.Key)
	return sessionView(fresh), nil
}

func (c *Control) deleteSession(ctx context.Context, caller access.Principal, params api.DeleteParams) (api.Deleted, error) {
	deleted, archived, err := c.Chat.Delete(ctx, caller, keyOf(params.SessionParams), params.Erase)
	if !deleted || err != nil {
		return api.Deleted{}, cmp.Or(err, noSession(params.SessionParams))
	}
	c.record(caller, audit.KindChanged, "", "deleted the session %.80q", params.Key)
	return api.Deleted{Archived: archived}, nil
}

func noSession(params api.SessionParams) error {
	return fault.Invalid(`there is no session %.80q: "nodegate sessions list" shows those that exist`, keyOf(params))
}
