package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

const (
	maxQueuedPerNode   = 8
	maxQueuedPerClient = 128
	maxSessionsPerNode = 1000
	// echoTime is how far apart two nodes may report one utterance.
	echoTime = 3 * time.Second
)

// Turn is a message that the agent is to answer.
type Turn struct {
	Key string
	// RunID makes sending again harmless. If it is empty, one is made up.
	RunID string
	// Receipt is stored with the message, as its IdempotencyKey.
	Receipt string
	// Once refuses the turn with ErrReceived if the transcript has its speaker's Receipt.
	// Unlike a RunID, that holds across a restart.
	Once    bool
	Speaker access.Principal
	// Tools are the agent's on the speaker's behalf, or nil.
	Tools  agent.Invoker
	Text   string
	Images []agent.Part
	// Seed is history for a session that has none yet.
	Seed        []agent.Message
	Voice       bool
	Temperature *float64
	// Starter hears the run's events, whether or not it has subscribed.
	Starter Subscriber
	// Hold is the least time until the run's last event.
	Hold time.Duration
	// Standalone keeps the turn in its session, but shows the model nothing else of
	// that. It therefore waits for no other turn.
	Standalone bool
}

// Repeats of a run, which start nothing. The repeat of one that failed gets
// that failure.
var (
	ErrInFlight = errors.New("a run with that id is in flight")
	ErrFinished = errors.New("a run with that id has finished")
	ErrReceived = errors.New("that message is stored already")
	errEcho     = errors.New("another node has reported that utterance")
)

// Submit stores the turn's message and queues its run.
func (c *Chat) Submit(turn Turn) (*Run, error) {
	key, err := admit(turn, c.agent.Load())
	if err != nil {
		return nil, err
	}
	c.submitting.Lock()
	defer c.submitting.Unlock()
	r := &Run{
		chat: c, key: key, turn: turn, submitted: time.Now(), done: make(chan struct{}), changed: make(chan struct{}),
		record: transcript.OpenRun{RunID: cmp.Or(turn.RunID, uuid.NewString()), Key: turn.Key, StoredKey: key, NodeID: turn.Speaker.NodeID()},
	}
	notes, err := c.check(r)
	if err != nil {
		return nil, err
	}
	question := agent.NewMessage(agent.RoleUser, turn.Text)
	question.IdempotencyKey = turn.Receipt
	question.Content = slices.Concat(notes, question.Content, turn.Images)
	if len(question.Content) == 0 {
		return nil, fault.Invalid("the message is empty")
	}
	if err := c.store.UpdateChat(func(tx transcript.Tx) error { return r.begin(tx, question) }); err != nil {
		return nil, err
	}
	r.turn.Images, r.turn.Seed = nil, nil

	c.mu.Lock()
	c.dropNotes(key, len(notes))
	ahead := slices.Clone(c.queues[key])
	c.queues[key] = append(c.queues[key], r)
	c.queued[turn.Speaker.Key()]++
	var ctx context.Context
	ctx, r.cancel = context.WithCancelCause(c.runs)
	c.mu.Unlock()
	if turn.Standalone {
		r.question, ahead = question, nil
	}
	c.running.Go(func() { r.run(ctx, ahead) })
	return r, nil
}

// Report is Submit for a turn that came as an event, and so has no answer in
// which to refuse it. A refusal goes to the starter as the run's failure, and to
// the audit trail. It says nothing of the agent's health.
func (c *Chat) Report(turn Turn) {
	_, err := c.Submit(turn)
	if err == nil || errors.Is(err, errEcho) {
		return
	}
	if _, refused := errors.AsType[*fault.Error](err); refused {
		c.trail.Record(audit.Event{
			Kind: audit.KindRefused, Actor: turn.Speaker.Key(), NodeID: turn.Speaker.NodeID(), Reason: "turn",
			Message: fmt.Sprintf("refused a turn of %s in %.80q: %q", turn.Speaker, transcript.Canonical(turn.Key), err),
		})
	} else {
		c.reportFailure(turn, turn.Speaker.NodeID(), err)
	}
	if turn.Starter != nil {
		turn.Starter.Notify(&Event{Phase: Failed, RunID: turn.RunID, Seq: 1, At: time.Now(), Err: err})
	}
}

// admit returns the canonical key of a turn that its speaker may put to that agent.
func admit(turn Turn, answerer *agent.Agent) (key string, err error) {
	key, err = turn.Speaker.OpenSession(turn.Key, access.Send)
	switch {
	case err != nil:
		return "", err
	case transcript.IsArchive(key):
		return "", fault.Invalid("an archived transcript takes no messages")
	case len(turn.Text) > agent.MaxText:
		return "", fault.Invalid("a message may have %d bytes of text", agent.MaxText)
	case len(turn.RunID) > transcript.MaxKey:
		return "", fault.Invalid("a run's id may have %d bytes", transcript.MaxKey)
	case answerer.Unconfined() && !turn.Speaker.MayExecuteAnything():
		return "", fault.Forbidden("OpenClaw runs a turn with all its powers, so a speaker needs the scope execute, " +
			"unless the gateway's agent.model names a restricted agent and agent.restricted is set")
	}
	return key, nil
}

// CheckForRules returns why the agent cannot answer a rule, or nil.
func (c *Chat) CheckForRules() error {
	switch answerer := c.agent.Load(); {
	case answerer.Unconfined():
		return errors.New("an unrestricted OpenClaw cannot be the agent of a rule: name a restricted agent in agent.model, and set agent.restricted")
	case answerer.Model().Provider == "":
		return errors.New("there is no agent: set agent.provider")
	}
	return nil
}

// check returns the system events that wait for the run, or why it must not be.
func (c *Chat) check(r *Run) ([]agent.Part, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	limit := maxQueuedPerNode
	if r.turn.Speaker.NodeID() == "" {
		limit = maxQueuedPerClient
	}
	ended := c.recent.find(r.record.NodeID, r.key, r.ID())
	switch {
	case c.runs.Err() != nil:
		return nil, errStopping
	case slices.ContainsFunc(c.queues[r.key], func(other *Run) bool { return other.ID() == r.ID() && !other.over }):
		return nil, ErrInFlight
	case ended != nil:
		return nil, cmp.Or(ended.failure, ErrFinished)
	case c.queued[r.turn.Speaker.Key()] >= limit:
		return nil, fault.Unavailable("%d turns are queued: wait for their replies", limit)
	case r.turn.Voice && c.heardBefore(r):
		return nil, errEcho
	case r.turn.Standalone:
		return nil, nil
	}
	return c.notes[r.key].parts(), nil
}

type utterance struct {
	key, words, nodeID string
	at                 time.Time
}

// heardBefore reports whether another node has just said the same, and notes
// the utterance if not.
func (c *Chat) heardBefore(r *Run) bool {
	words := strings.FieldsFunc(strings.ToLower(r.turn.Text), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsPunct(r) })
	said := utterance{r.key, strings.Join(words, " "), r.turn.Speaker.NodeID(), time.Now()}
	c.utterances = slices.DeleteFunc(c.utterances, func(u utterance) bool { return time.Since(u.at) > echoTime })
	if slices.ContainsFunc(c.utterances, func(u utterance) bool { return u.key == said.key && u.words == said.words && u.nodeID != said.nodeID }) {
		return true
	}
	c.utterances = append(c.utterances, said)
	return false
}

func (r *Run) begin(tx transcript.Tx, question agent.Message) error {
	if _, err := admit(r.turn, r.chat.agent.Load()); err != nil { // The wait for the database may have been long.
		return err
	}
	session, err := sessionFor(tx, r.key, r.turn.Speaker)
	if err != nil {
		return err
	}
	if r.turn.Once {
		if received, err := tx.HasReceipt(session.ID, r.turn.Speaker.Key(), r.turn.Receipt); received || err != nil {
			return cmp.Or(err, ErrReceived)
		}
	}
	last, err := tx.LastTurn(session.ID)
	if err != nil {
		return err
	}
	messages := []agent.Message{question}
	if last == 0 {
		messages = append(slices.Clone(r.turn.Seed), question)
	}
	r.record.SessionID, r.record.Turn, r.verbose = session.ID, last+1, session.Options["verboseLevel"] == "on"
	session.UpdatedAt, r.stored = question.Timestamp, len(messages)
	if err := r.chat.appendWithinShare(tx, r.turn.Speaker, session.ID, newEntries(r.turn.Speaker, r.record.Turn, messages...)); err != nil {
		return err
	}
	if err := tx.Save(session); err != nil {
		return err
	}
	return tx.BeginRun(r.record)
}

// abortion is the cause of a run that someone stopped.
type abortion struct{ reason string }

func (a abortion) Error() string { return "the run was aborted" }

// Unwrap gives the code that also stops a tool's command on its node.
func (a abortion) Unwrap() error { return fault.New(fault.CodeAborted, "%s", a.Error()) }

// abort reports whether the run could still be stopped. The caller holds the Chat's mu.
func (r *Run) abort(reason string) bool {
	if r.decided {
		return false
	}
	r.decided = true
	r.cancel(abortion{reason})
	return true
}

// Abort stops a session's run of that id, or with an empty id all its runs. It
// returns those that it stopped, each of which will end in Aborted.
func (c *Chat) Abort(who access.Principal, key, runID, reason string) (stopped []*Run, err error) {
	key, err = who.OpenSession(key, access.Send)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.queues[key] {
		if (runID == "" || r.ID() == runID) && r.abort(reason) {
			stopped = append(stopped, r)
		}
	}
	if runID == "" || stopped != nil {
		return stopped, nil
	}
	for other, queue := range c.queues {
		if other != key && who.SeesSession(other) && slices.ContainsFunc(queue, func(r *Run) bool { return r.ID() == runID }) {
			return nil, fault.Invalid("runId does not match sessionKey")
		}
	}
	return nil, nil
}
