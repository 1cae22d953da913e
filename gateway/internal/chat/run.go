package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
)

const (
	// throttle is the least time between two Progress events. Each repeats the
	// whole reply, so one for every token would cost its square.
	throttle = 150 * time.Millisecond
	// The most history that is read for the agent, which trims it further.
	promptMessages = 400
	promptSize     = 24 << 20
)

// Run is one turn on its way to an answer.
type Run struct {
	// Fixed once it is submitted.
	chat      *Chat
	key       string
	turn      Turn
	question  agent.Message // of a standalone turn
	record    transcript.OpenRun
	verbose   bool
	submitted time.Time
	cancel    context.CancelCauseFunc
	done      chan struct{} // closed when it has ended

	// Guarded by the Chat's mu.
	decided bool // it can no longer be aborted
	over    bool

	// mu also keeps the run's events in order.
	mu       sync.Mutex
	seq      int
	text     strings.Builder
	told     int // how much of text has been in a Progress event
	kept     int // and how much is stored
	stored   int // how many messages of its turn are
	started  bool
	tools    []ToolUse // those that are not stored yet
	lastTold time.Time
	flush    *time.Timer // due while text waits for the throttle
	end      *Event
	changed  chan struct{} // closed and replaced when text or end changes
}

// ID returns the run's id.
func (r *Run) ID() string { return r.record.RunID }

// Told returns the reply as far as its Progress events have given it.
func (r *Run) Told() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.present(r.text.String()[:r.told])
}

// InFlight returns the runs of a canonical key whose last event is still to come, oldest first.
func (c *Chat) InFlight(key string) []*Run {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.queues[key]), func(r *Run) bool { return r.over })
}

func (r *Run) run(ctx context.Context, ahead []*Run) {
	defer r.cancel(nil)
	r.emit(&Event{Phase: Queued, Text: r.turn.Text})
	for _, earlier := range ahead {
		select {
		case <-earlier.done:
		case <-ctx.Done():
		}
	}
	reply, usage, err := r.answer(ctx)

	c := r.chat
	c.mu.Lock()
	r.decided = true
	if stopped, ok := errors.AsType[abortion](context.Cause(ctx)); ok {
		err = stopped // Whoever aborted it has been told so.
	}
	c.mu.Unlock()
	end := r.ending(reply, usage, err)
	select {
	case <-time.After(r.turn.Hold - time.Since(r.submitted)):
	case <-c.runs.Done():
	}

	c.mu.Lock()
	r.over = true
	c.totals.Runs[string(end.Phase)]++
	c.totals.TokensIn += uint64(max(usage.Input+usage.CacheRead+usage.CacheWrite, 0))
	c.totals.TokensOut += uint64(max(usage.Output, 0))
	c.recent.add(r.record.NodeID, r.key, r.ID(), end.Err)
	c.queued[r.turn.Speaker.Key()]--
	if c.queued[r.turn.Speaker.Key()] == 0 {
		delete(c.queued, r.turn.Speaker.Key())
	}
	if end.Phase == Final {
		c.lastFailure = nil
	}
	c.mu.Unlock()
	r.emit(end)
	c.mu.Lock()
	c.queues[r.key] = slices.DeleteFunc(c.queues[r.key], func(other *Run) bool { return other == r })
	if len(c.queues[r.key]) == 0 {
		delete(c.queues, r.key)
	}
	c.mu.Unlock()
	close(r.done)
}

func (r *Run) answer(ctx context.Context) (agent.Message, agent.Usage, error) {
	answerer := r.chat.agent.Load()
	if _, err := admit(r.turn, answerer); err != nil { // It may have waited behind other runs.
		return agent.Message{}, agent.Usage{}, err
	}
	history, err := r.history(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return agent.Message{}, agent.Usage{}, err
	}
	sessionID := r.record.SessionID
	if r.turn.Standalone { // OpenClaw keeps a history of its own under this id.
		sessionID = r.ID()
	}
	r.emit(&Event{Phase: Started})
	return answerer.Run(ctx, agent.Turn{
		SessionKey: r.key, SessionID: sessionID, History: history,
		Speaker: r.turn.Speaker.NodeID(), Voice: r.turn.Voice, Temperature: r.turn.Temperature, Tools: r.turn.Tools,
		OnText: r.addText, Keep: r.keep,
		OnTool: func(call agent.Part, result *agent.Message) {
			r.emit(&Event{Phase: Tool, Call: call, Result: result, Verbose: r.verbose})
		},
	})
}

// history returns the transcript up to the run's question. A long one counts against
// the speaker's share of memory until the run ends.
func (r *Run) history(ctx context.Context) ([]agent.Message, error) {
	if r.turn.Standalone {
		return []agent.Message{r.question}, nil
	}
	query := transcript.Query{SessionID: r.record.SessionID, LastTurn: r.record.Turn, Limit: promptMessages, Size: promptSize}
	stored, err := r.chat.read(ctx, r.chat.prompts, r.turn.Speaker, query)
	if err != nil {
		return nil, err
	}
	if len(stored) == 0 {
		return nil, errors.New("the session was emptied before this turn ran")
	}
	history := make([]agent.Message, len(stored))
	for i, text := range stored {
		if err := peerjson.Unmarshal(text, &history[i]); err != nil {
			return nil, err
		}
	}
	return history, nil
}

func (r *Run) keep(messages []agent.Message) error {
	entries := newEntries(r.turn.Speaker, r.record.Turn, messages...)
	err := r.chat.store.UpdateChat(func(tx transcript.Tx) error {
		return r.chat.appendWithinShare(tx, r.turn.Speaker, r.record.SessionID, entries)
	})
	if err == nil {
		r.mu.Lock()
		r.kept, r.stored, r.tools = r.text.Len(), r.stored+len(messages), nil
		r.mu.Unlock()
	}
	return err
}

// ending stores how the run ended, and returns the event that says so. What the
// model had said before a failure is kept.
func (r *Run) ending(reply agent.Message, usage agent.Usage, err error) *Event {
	r.mu.Lock()
	whole, kept := r.text.String(), r.kept
	r.mu.Unlock()
	end := &Event{Phase: Final, RunID: r.ID(), SessionID: r.record.SessionID, Seq: 1, At: time.Now(), Text: r.present(whole), Usage: usage}
	last := agent.NewMessage(agent.RoleAssistant, r.present(whole[kept:]))
	last.Provider, last.Model, last.Usage, last.StopReason = reply.Provider, reply.Model, reply.Usage, reply.StopReason
	if stopped, ok := errors.AsType[abortion](err); ok {
		end.Phase, end.StopReason, last.StopReason = Aborted, stopped.reason, agent.StopAborted
	} else if err != nil {
		end.Phase, end.Err, last.StopReason, last.ErrorMessage = Failed, err, agent.StopError, err.Error()
	}

	entries := newEntries(r.turn.Speaker, r.record.Turn, last) // A turn that was taken on gets its end, whatever the limits.
	if err := r.chat.store.UpdateChat(func(tx transcript.Tx) error {
		session, err := tx.Session(r.key)
		if session != nil && session.ID == r.record.SessionID {
			session.UpdatedAt, session.AbortedLastRun = last.Timestamp, end.Phase == Aborted
			if end.Phase == Final {
				session.InputTokens, session.OutputTokens, session.TotalTokens = usage.Input, usage.Output, usage.TotalTokens
			}
			err = tx.Save(session)
		}
		return cmp.Or(err, tx.Append(r.record.SessionID, entries...), tx.EndRun(r.record))
	}); err != nil && end.Phase == Final {
		end.Phase, end.Err = Failed, fmt.Errorf("the reply could not be stored: %w", err)
	}
	if end.Phase == Failed {
		r.chat.reportFailure(Turn{Key: r.key, Voice: r.turn.Voice, Speaker: r.turn.Speaker}, r.record.NodeID, end.Err)
	}
	return end
}

func (r *Run) present(text string) string {
	text = agent.WithoutThinking(text)
	if r.turn.Voice {
		return speakable(text)
	}
	return strings.TrimSpace(text)
}

// addText passes the first text on at once, and later text as throttle allows.
func (r *Run) addText(delta string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.text.WriteString(delta)
	r.wakeFollowers()
	if wait := throttle - time.Since(r.lastTold); wait <= 0 {
		r.tellProgress()
	} else if r.flush == nil {
		r.flush = time.AfterFunc(wait, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.tellProgress()
		})
	}
}

func (r *Run) tellProgress() {
	if r.flush != nil {
		r.flush.Stop()
		r.flush = nil
	}
	if text := r.text.String(); r.told < len(text) && r.end == nil {
		r.emitLocked(&Event{Phase: Progress, Text: r.present(text), Delta: text[r.told:], raw: text})
		r.told, r.lastTold = len(text), time.Now()
	}
}

func (r *Run) emit(event *Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note(event)
	if event.Ends() {
		event.Delta, r.end = r.text.String()[r.told:], event
		r.wakeFollowers()
	}
	r.emitLocked(event)
}

func (r *Run) emitLocked(event *Event) {
	r.seq++
	event.RunID, event.Key, event.SessionID, event.Seq, event.At = r.ID(), r.key, r.record.SessionID, r.seq, time.Now()
	r.chat.publish(event, r.turn.Starter)
}

func (r *Run) wakeFollowers() {
	close(r.changed)
	r.changed = make(chan struct{})
}

// Follow calls each with the reply's text as fast as it comes, and returns the
// run's last event. Leaving does not end the run.
func (r *Run) Follow(ctx context.Context, each func(delta string) error) (*Event, error) {
	for passed := 0; ; {
		r.mu.Lock()
		text, end, changed := r.text.String(), r.end, r.changed
		r.mu.Unlock()
		if passed < len(text) {
			if err := each(text[passed:]); err != nil {
				return nil, err
			}
			passed = len(text)
		}
		if end != nil {
			return end, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
