// Package chat keeps sessions and relays their turns to the agent.
//
// The turns of one session run in order, and sessions run side by side. Every
// run ends in exactly one of Final, Failed and Aborted, which is stored before
// anyone hears of it.
package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

var (
	errStopping  = errors.New("the gateway stopped during this turn; send it again")
	errRestarted = errors.New("the gateway restarted during this turn; send it again")
)

// Chat is all sessions, safe for concurrent use. Errors that are the caller's
// doing are [fault.Error].
type Chat struct {
	store transcript.Store
	trail *audit.Trail
	disk  *share.Disk
	// answers and prompts are the memory of long transcripts, on their way to a
	// reader and to the model.
	answers, prompts *share.Pool

	agent       atomic.Pointer[agent.Agent]
	storedLimit atomic.Int64

	// runs is the parent of every run's context.
	runs    context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	// submitting keeps the order of runs that of their turns. It is taken before mu.
	submitting sync.Mutex

	mu          sync.Mutex
	queues      map[string][]*Run // by session, oldest first
	queued      map[string]int    // by speaker
	recent      recentRuns
	utterances  []utterance
	notes       map[string]*notes // system events, by session
	subscribers map[string]map[Subscriber]int
	interrupted map[string][]Interruption // by node
	refusedAt   map[string]time.Time      // by speaker, for lack of room
	lastFailure error
	totals      Totals
}

// Totals counts the runs since the start.
type Totals struct {
	Runs                map[string]uint64 // by the Phase that ended them
	TokensIn, TokensOut uint64
}

// Totals returns the counts so far.
func (c *Chat) Totals() Totals {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Totals{maps.Clone(c.totals.Runs), c.totals.TokensIn, c.totals.TokensOut}
}

// Interruption is the end of a run that the node which started it has not
// heard of, because the gateway was killed.
type Interruption struct {
	Key   string // as the node spelled it
	Event *Event
}

// Options are a Chat's collaborators.
type Options struct {
	Store transcript.Store
	Agent *agent.Agent
	Trail *audit.Trail
	// Disk is where the Store is.
	Disk *share.Disk
	// Answers is the memory of large results while they are made and sent.
	Answers *share.Pool
}

// New returns a Chat, after ending the runs that a crash left open.
func New(options Options) (*Chat, error) {
	c := &Chat{
		store: options.Store, trail: options.Trail, disk: options.Disk, answers: options.Answers, prompts: share.NewPool(promptMemory),
		queues: map[string][]*Run{}, queued: map[string]int{}, notes: map[string]*notes{}, refusedAt: map[string]time.Time{},
		subscribers: map[string]map[Subscriber]int{}, interrupted: map[string][]Interruption{},
		recent: recentRuns{byNode: map[string][]endedRun{}},
	}
	c.agent.Store(options.Agent)
	c.storedLimit.Store(math.MaxInt64)
	c.totals.Runs = map[string]uint64{string(Final): 0, string(Failed): 0, string(Aborted): 0}
	c.runs, c.stop = context.WithCancelCause(context.Background())
	open, err := c.store.OpenRuns()
	if err != nil {
		return nil, err
	}
	for _, left := range open {
		r := &Run{chat: c, record: left, key: cmp.Or(left.StoredKey, transcript.Canonical(left.Key))}
		end := r.ending(agent.Message{}, agent.Usage{}, errRestarted)
		c.recent.add(left.NodeID, r.key, left.RunID, end.Err)
		if left.NodeID != "" {
			c.interrupted[left.NodeID] = append(c.interrupted[left.NodeID], Interruption{left.Key, end})
		}
	}
	return c, nil
}

// Run waits until ctx ends. Then it ends every run, and returns when all have.
func (c *Chat) Run(ctx context.Context) {
	<-ctx.Done()
	c.submitting.Lock()
	c.mu.Lock()
	c.stop(errStopping)
	c.mu.Unlock()
	c.submitting.Unlock()
	c.running.Wait()
	c.agent.Load().Close()
}

// SetAgent has another agent answer the turns that start from now on.
func (c *Chat) SetAgent(answerer *agent.Agent) {
	c.agent.Swap(answerer).Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastFailure = nil
}

// Model returns the model that answers.
func (c *Chat) Model() agent.Model { return c.agent.Load().Model() }

// Interrupted returns, once, what a node has missed through a crash.
func (c *Chat) Interrupted(nodeID string) []Interruption {
	c.mu.Lock()
	defer c.mu.Unlock()
	missed := c.interrupted[nodeID]
	delete(c.interrupted, nodeID)
	return missed
}

// Forget drops what is kept in memory for a node's id, whose pairing has begun
// or ended. It stops that node's runs, and those in its private sessions.
func (c *Chat) Forget(nodeID string) {
	isPrivate := func(key string) bool {
		owner, private := transcript.Owner(key)
		return private && owner == nodeID
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, queue := range c.queues {
		for _, r := range queue {
			if isPrivate(key) || r.record.NodeID == nodeID {
				r.abort("revoked")
			}
		}
	}
	delete(c.interrupted, nodeID)
	maps.DeleteFunc(c.notes, func(key string, _ *notes) bool { return isPrivate(key) })
	delete(c.recent.byNode, nodeID)
}

// Status names the model, or the last failure if no turn has worked since.
func (c *Chat) Status() (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if model := c.Model(); model.ID != "" {
		return model.Provider + ", " + model.ID, c.lastFailure
	}
	return "none; set agent.provider for chat and voice", c.lastFailure
}

// reportFailure is loud, because a voice node shows no errors itself.
func (c *Chat) reportFailure(turn Turn, nodeID string, err error) {
	what := "a turn"
	if turn.Voice {
		what = "a voice turn"
	}
	if turn.Speaker.Key() != "" { // It is unknown after a restart.
		what += " of " + turn.Speaker.String()
	}
	what = fmt.Sprintf("%s in %.80q failed", what, transcript.Canonical(turn.Key))
	c.trail.Record(audit.Event{Kind: audit.KindTurnFailed, Actor: turn.Speaker.Key(), NodeID: nodeID, Message: fmt.Sprintf("%s: %q", what, err)})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastFailure = fmt.Errorf("%s at %s: %w", what, time.Now().Format(time.DateTime), err)
}
