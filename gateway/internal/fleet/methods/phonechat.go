package methods

import (
	"context"
	"strings"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

// following is slow for a method that names a session, which the phone hears from then on.
// It begins to before the method runs, so that no reply falls between a history and its events.
func following[P interface{ sessionKey() string }, R any](t *Table, run func(context.Context, *fleet.Link, P) (R, error)) handler {
	return func(link *fleet.Link, text []byte) (*fleet.Message, Task, error) {
		params, err := decode[P](link, text)
		if err != nil {
			return nil, nil, err
		}
		t.follow(link, params.sessionKey())
		return nil, taskOf(link, params, run), nil
	}
}

// shownKey returns a stored key as a node is to see it. Android would list its own session
// twice if that had its whole id.
func shownKey(link *fleet.Link, key string) string {
	if owner, private := transcript.Owner(key); link.IsCompanion && private && owner == link.NodeID {
		return transcript.Rekey(key, owner, transcript.ShortID(owner))
	}
	return key
}

func (p historyParams) sessionKey() string { return p.SessionKey }

// phoneHistory adds what an app needs to take up a reply after a reconnect.
type phoneHistory struct {
	history
	InFlightRun *inFlightRun `json:"inFlightRun,omitzero"`
	SessionInfo struct {
		Key          string   `json:"key"`
		HasActiveRun bool     `json:"hasActiveRun"`
		ActiveRunIDs []string `json:"activeRunIds"`
	} `json:"sessionInfo"`
}

type inFlightRun struct {
	RunID string `json:"runId"`
	Text  string `json:"text"`
}

func (t *Table) phoneHistory(ctx context.Context, link *fleet.Link, p historyParams) (result phoneHistory, err error) {
	key, err := link.Who.OpenSession(p.SessionKey, access.Read)
	if err != nil {
		return result, err
	}
	if result.history, err = t.history(ctx, link, p); err != nil {
		return result, err
	}
	// The runs are read last, or the app could wait for one whose end it has heard.
	runs, info := t.Chat.InFlight(key), &result.SessionInfo
	info.Key, info.HasActiveRun = shownKey(link, key), len(runs) > 0
	for _, run := range runs {
		info.ActiveRunIDs = append(info.ActiveRunIDs, run.ID())
	}
	if info.HasActiveRun {
		result.InFlightRun = &inFlightRun{runs[0].ID(), runs[0].Told()}
	}
	return result, nil
}

// phoneSendParams allow a photo without words.
type phoneSendParams struct {
	SessionKey     string       `json:"sessionKey" check:"required"`
	Message        string       `json:"message"`
	IdempotencyKey string       `json:"idempotencyKey" check:"required"`
	Attachments    []attachment `json:"attachments"`
}

func (p phoneSendParams) sessionKey() string { return p.SessionKey }

func (t *Table) phoneSend(ctx context.Context, link *fleet.Link, p phoneSendParams) (sent, error) {
	return t.send(ctx, link, sendParams{
		SessionKey: strings.TrimSpace(p.SessionKey), Message: p.Message, IdempotencyKey: p.IdempotencyKey, Attachments: p.Attachments,
	})
}

type phoneListParams struct {
	listParams
	Search string `json:"search"`
	Offset int    `json:"offset" check:"min=0"`
	// Archived is true for those that the user has put aside, which no app can do here.
	Archived any `json:"archived"`
}

func (t *Table) listPhoneSessions(ctx context.Context, link *fleet.Link, p phoneListParams) (object, error) {
	search, matches := strings.ToLower(strings.TrimSpace(p.Search)), 0
	onlyArchived, _ := p.Archived.(bool)
	return t.listWanted(ctx, link, p.listParams, func(s *transcript.Session) bool {
		if onlyArchived || !p.wants(s) || !strings.Contains(strings.ToLower(s.Key+"\n"+s.DisplayName), search) {
			return false
		}
		matches++
		return matches > p.Offset
	})
}
