package methods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/gateway/internal/chat"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

// talkHold keeps a run's end behind the answer to chat.send. Talk mode only
// begins to listen then, and waits two minutes for an end that it missed.
const talkHold = 300 * time.Millisecond

var stopWords = []string{"/stop", "stop", "esc", "abort", "wait", "exit", "interrupt"}

// isStopWord allows for the capital and the full stop that dictation adds.
func isStopWord(text string) bool {
	return slices.Contains(stopWords, strings.ToLower(strings.TrimRight(strings.TrimSpace(text), ".!")))
}

// turn returns a Turn of the node's.
func (t *Table) turn(link *fleet.Link, key, text string) chat.Turn {
	return chat.Turn{Key: key, Text: text, Speaker: link.Who, Tools: t.Fleet.ToolsFor(link.Who), Starter: t.listener(link, key)}
}

type historyParams struct {
	SessionKey string `json:"sessionKey" check:"required"`
	Limit      *int   `json:"limit" check:"min=1,max=1000"`
}

type history struct {
	SessionKey    string           `json:"sessionKey"`
	SessionID     string           `json:"sessionId,omitempty"`
	Messages      []jsontext.Value `json:"messages"`
	ThinkingLevel string           `json:"thinkingLevel"`
}

func (t *Table) history(ctx context.Context, link *fleet.Link, p historyParams) (history, error) {
	session, messages, err := t.Chat.History(ctx, link.Who, p.SessionKey, *cmp.Or(p.Limit, new(200)))
	session = cmp.Or(session, new(transcript.Session))
	return history{p.SessionKey, session.ID, messages, cmp.Or(session.Options["thinkingLevel"], "off")}, err
}

type sendParams struct {
	SessionKey     string       `json:"sessionKey" check:"required"`
	Message        string       `json:"message" check:"required"`
	IdempotencyKey string       `json:"idempotencyKey" check:"required"`
	Attachments    []attachment `json:"attachments"`
	// Voice asks for a reply such as voice.transcript gets. Only the node host sends it.
	Voice bool `json:"voice"`
	// These are accepted and have no effect.
	Thinking  string `json:"thinking"`
	Deliver   bool   `json:"deliver"`
	TimeoutMs *int   `json:"timeoutMs" check:"min=0"`
}

type sent struct {
	RunID  string `json:"runId"`
	Status string `json:"status"`
	*aborted
}

func (t *Table) send(_ context.Context, link *fleet.Link, p sendParams) (sent, error) {
	turn := t.turn(link, p.SessionKey, p.Message)
	turn.RunID, turn.Hold, turn.Voice = p.IdempotencyKey, talkHold, p.Voice
	if link.IsCompanion { // The apps count a message as delivered once history shows this.
		turn.Receipt = p.IdempotencyKey + ":user"
	}
	var err error
	if turn.Images, err = t.images(link, p.Attachments); err != nil {
		return sent{}, err
	}
	if isStopWord(p.Message) {
		stopped, err := t.abortRuns(link, p.SessionKey, "", "stop")
		if err == nil { // Phones wait for the end of whatever they have sent.
			time.AfterFunc(talkHold, func() { turn.Starter.Notify(&chat.Event{Phase: chat.Aborted, RunID: turn.RunID, StopReason: "stop"}) })
		}
		return sent{turn.RunID, "ok", &stopped}, err
	}
	switch _, err := t.Chat.Submit(turn); {
	case errors.Is(err, chat.ErrInFlight):
		return sent{RunID: turn.RunID, Status: "in_flight"}, nil
	case errors.Is(err, chat.ErrFinished):
		return sent{RunID: turn.RunID, Status: "ok"}, nil
	default:
		return sent{RunID: turn.RunID, Status: "started"}, err
	}
}

type abortParams struct {
	SessionKey string `json:"sessionKey" check:"required"`
	RunID      string `json:"runId"`
}

type aborted struct {
	OK      bool     `json:"ok"`
	Aborted bool     `json:"aborted"`
	RunIDs  []string `json:"runIds"`
}

func (t *Table) abort(_ context.Context, link *fleet.Link, p abortParams) (aborted, error) {
	return t.abortRuns(link, p.SessionKey, p.RunID, "rpc")
}

func (t *Table) abortRuns(link *fleet.Link, key, runID, reason string) (aborted, error) {
	runs, err := t.Chat.Abort(link.Who, key, runID, reason)
	result := aborted{OK: true, Aborted: runs != nil}
	for _, run := range runs {
		result.RunIDs = append(result.RunIDs, run.ID())
	}
	return result, err
}

type injectParams struct {
	SessionKey string `json:"sessionKey" check:"required"`
	Message    string `json:"message" check:"required"`
	Label      string `json:"label" check:"max=100"`
}

func (t *Table) inject(_ context.Context, link *fleet.Link, p injectParams) (object, error) {
	if p.Label != "" {
		p.Message = fmt.Sprintf("[%s]\n\n%s", p.Label, p.Message)
	}
	id, err := t.Chat.Inject(link.Who, p.SessionKey, p.Message)
	return object{"ok": true, "messageId": id}, err
}
