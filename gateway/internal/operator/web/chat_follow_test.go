package web_test

import (
	"context"
	"errors"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// chatSend returns the state of a turn's last result.
func chatSend(g *Gateway, params api.SendParams) (state string) {
	g.T.Helper()
	Check(g.T, api.Send.Call(g.T.Context(), g.Operator, params, func(event api.RunEvent) error {
		state = event.State
		return nil
	}))
	return state
}

func TestAMessageWithAnIdempotencyKeyIsStoredOnceEvenAcrossARestart(t *testing.T) {
	g, model, _ := start(t)
	g.Connect("phone").Call("chat.send", Object{"sessionKey": "main", "message": "hello", "idempotencyKey": "k"})
	once := api.SendParams{Message: "open the door", IdempotencyKey: "k"}
	Equal(t, "the first, whose key a node has used too", chatSend(g, once), "final")
	Equal(t, "the second", chatSend(g, once), "repeated")
	g.Restart()
	Equal(t, "the third", chatSend(g, once), "repeated")
	once.IdempotencyKey = "other"
	Equal(t, "the same words anew", chatSend(g, once), "final")
	Equal(t, "the turns", len(model.Requests()), 3)
}

func TestFollowingAChatSendsOnlyWhatTheCallerLacks(t *testing.T) {
	g, _, _ := start(t)
	chatSend(g, api.SendParams{Message: "one"})
	chatSend(g, api.SendParams{Message: "**two**"})
	first := func(params api.FollowChatParams) (messages []api.ChatMessage, view api.ChatView) {
		err := api.FollowChat.Call(t.Context(), g.Operator, params, func(update api.ChatUpdate) error {
			if update.View != nil {
				view = *update.View
				return context.Canceled
			}
			messages = append(messages, *update.Message)
			return nil
		})
		Equal(t, "the end", errors.Is(err, context.Canceled), true)
		return messages, view
	}
	messages, view := first(api.FollowChatParams{Limit: 2})
	Equal(t, "the newest", []any{len(messages), view.More, messages[0].Speaker}, []any{2, true, api.Speaker{Kind: "operator"}})
	Equal(t, "the question's Markdown", len(messages[0].Markdown), 0)
	Contains(t, JSON(messages[1].Markdown), `"tag":"strong"`)
	Lacks(t, JSON(Do(g, api.GetHistory, api.HistoryParams{})), "strong")

	older, whole := first(api.FollowChatParams{SessionID: view.SessionID, Have: view.IDs})
	Equal(t, "the rest", []any{len(older), len(whole.IDs), whole.More}, []any{2, 4, false})
	all, _ := first(api.FollowChatParams{SessionID: "an earlier one", Have: view.IDs})
	Equal(t, "after a reset", len(all), 4)

	Fails(t, api.FollowChat.Call(t.Context(), g.Operator, api.FollowChatParams{Limit: -1}, func(api.ChatUpdate) error { return nil }), "negative")
}
