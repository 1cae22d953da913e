package control

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/chat"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/operator/markdown"
)

const (
	// sessionRecheck is how soon a follower sees a change that no run tells of, such as a
	// reset, or the archiving that comes with a revocation.
	sessionRecheck = time.Second
	maxFollowed    = 10_000
)

// alarm is a subscriber that only notes that something has happened.
type alarm chan struct{}

func (a alarm) Notify(*chat.Event) {
	select {
	case a <- struct{}{}:
	default:
	}
}

// repeatLook calls look now, after each alarm, and every sessionRecheck, until it fails or ctx
// ends. It rests as long as a look has taken. What a look holds ends with it.
func repeatLook(ctx context.Context, woken alarm, look func(context.Context) error) error {
	for {
		start := time.Now()
		lookCtx, done := context.WithCancel(ctx)
		err := look(lookCtx)
		done()
		if err != nil {
			return err
		}
		select {
		case <-time.After(min(time.Since(start), sessionRecheck)):
		case <-ctx.Done():
		}
		select {
		case <-woken:
		case <-time.After(sessionRecheck):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (c *Control) watchSessions(ctx context.Context, caller access.Principal, params api.SessionsParams, each func(api.Sessions) error) error {
	params.Limit = min(cmp.Or(max(params.Limit, 0), maxFollowed), maxFollowed)
	var sent *api.Sessions
	return repeatLook(ctx, nil, func(ctx context.Context) error {
		now, err := c.listSessions(ctx, caller, params)
		if err != nil || sent != nil && slices.Equal(sent.Sessions, now.Sessions) {
			return err
		}
		sent = &now
		return each(now)
	})
}

// chatFollower is one caller of followChat.
type chatFollower struct {
	*Control
	caller access.Principal
	each   func(api.ChatUpdate) error

	sent *chat.View
	// have holds the messages of sessionID that the caller has.
	sessionID string
	have      map[int64]bool
	speakers  map[string]api.Speaker // by a principal's Key
}

func (c *Control) followChat(ctx context.Context, caller access.Principal, params api.FollowChatParams, each func(api.ChatUpdate) error) error {
	if params.Limit < 0 || params.Limit > maxFollowed || len(params.Have) > maxFollowed {
		return fault.Invalid(`at most %d messages can be followed, and the limit must not be negative: "chat.history" gives more`, maxFollowed)
	}
	key, err := caller.OpenSession(keyOf(params.SessionParams), access.Read)
	if err != nil {
		return err
	}
	f := &chatFollower{Control: c, caller: caller, each: each, speakers: map[string]api.Speaker{}}
	f.setHave(params.SessionID, params.Have)
	woken := make(alarm, 1)
	defer c.Chat.Subscribe(key, woken)()
	return repeatLook(ctx, woken, func(ctx context.Context) error {
		view, err := c.Chat.View(caller, key, cmp.Or(params.Limit, 50))
		if err != nil || reflect.DeepEqual(f.sent, &view) {
			return err
		}
		return f.sendView(ctx, view)
	})
}

func (f *chatFollower) setHave(sessionID string, ids []int64) {
	f.sessionID, f.have = sessionID, map[int64]bool{}
	for _, id := range ids {
		f.have[id] = true
	}
}

func (f *chatFollower) sendView(ctx context.Context, view chat.View) error {
	result := api.ChatView{SessionID: view.SessionID, More: view.More}
	for _, place := range view.Places {
		if view.SessionID != f.sessionID || !f.have[place.ID] {
			found, err := f.sendMessage(ctx, view, place)
			if !found || err != nil { // The next look sees why it has gone.
				return err
			}
		}
		result.IDs = append(result.IDs, place.ID)
	}
	for _, run := range view.Runs {
		result.Runs = append(result.Runs, f.runView(run))
	}
	f.sent = &view
	f.setHave(view.SessionID, result.IDs)
	return f.each(api.ChatUpdate{View: &result})
}

func (f *chatFollower) sendMessage(ctx context.Context, view chat.View, place transcript.Place) (found bool, _ error) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	entry, err := f.Chat.Entry(ctx, f.caller, view, place)
	if entry == nil {
		return false, err
	}
	var message agent.Message
	if err := peerjson.Unmarshal(entry.Body, &message); err != nil {
		return false, err
	}
	return true, f.each(api.ChatUpdate{Message: &api.ChatMessage{
		ID: place.ID, Turn: place.Turn, Speaker: f.speaker(entry.Author), Body: entry.Body, Markdown: markdownOf(message),
	}})
}

func markdownOf(message agent.Message) []api.Element {
	if message.Role != agent.RoleAssistant {
		return nil
	}
	return markdown.Parse(agent.WithoutThinking(message.Text()))
}

// runView gives what a run has not stored the shape that it will have.
func (f *chatFollower) runView(run chat.RunView) api.ChatRun {
	view := api.ChatRun{RunID: run.ID, Turn: run.Turn, Speaker: f.speaker(run.Speaker), Started: run.Started}
	messages := []agent.Message{agent.NewMessage(agent.RoleAssistant, run.Text)}
	for _, use := range run.Tools {
		messages[0].Content = append(messages[0].Content, use.Call)
		if use.Result != nil {
			result := *use.Result
			result.Content = []agent.Part{{Type: agent.PartText, Text: result.Text()}}
			messages = append(messages, result)
		}
	}
	for _, message := range messages {
		view.Messages = append(view.Messages, api.ChatMessage{
			Turn: run.Turn, Speaker: view.Speaker, Body: chat.NewEntry(run.Turn, message).Body, Markdown: markdownOf(message),
		})
	}
	return view
}

// speaker says whose a principal's Key is. That of a node is its serial.
func (f *chatFollower) speaker(key string) api.Speaker {
	if kind, id, prefixed := strings.Cut(key, ":"); prefixed || key == "" || key == "operator" {
		return api.Speaker{Kind: kind, ID: id}
	}
	speaker, known := f.speakers[key]
	if !known {
		speaker.Kind = "node"
		for _, node := range f.Registry.Nodes() {
			if node.Serial == key {
				speaker.ID = node.NodeID
			}
		}
		f.speakers[key] = speaker
	}
	return speaker
}
