// Package rules does what the operator has asked for when a node reports something,
// comes or goes, or when the clock says so.
//
// [Parse] turns the settings into Rules. An [Engine] hands each trigger to the rules that
// want it. A rule has a lane for each node, which decides whether and when a trigger
// becomes a firing, and a firing runs the rule's steps. What must outlive a restart is
// a mark in the journal.
//
// Locks are taken in this order: Engine.changing or the fleet's, presence.mu, a runner's
// mu, journal.mu. None of them is held while a step runs or the disk is written.
package rules

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/chat"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// Options are what rules work with.
type Options struct {
	Home     config.Home
	Registry *pairing.Registry
	Fleet    *fleet.Fleet
	Chat     *chat.Chat
	Trail    *audit.Trail
}

// Engine runs rules. It is safe for concurrent use, and needs Run.
type Engine struct {
	options  Options
	journal  *journal
	presence presence
	// results is the memory of large results while a step uses them.
	results *share.Pool

	// firings is the context of every firing. It ends with Stop.
	firings context.Context
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup

	// changing is held while the rules are replaced or stopped.
	changing sync.Mutex
	active   atomic.Pointer[ruleSet]
}

// ruleSet is the rules that are in effect.
type ruleSet struct {
	all []*runner
	// byNode remembers, for a *pairing.Node, the []*runner that want some reading of it.
	// A Node never changes, so a rename or a new tag makes a new entry.
	byNode sync.Map
}

// Open returns an Engine that runs those rules, and continues where the last one in
// that state folder ended.
func Open(options Options, rules []*Rule) *Engine {
	e := &Engine{options: options, journal: openJournal(options.Home.Path(journalName)), results: share.NewPool(resultMemory)}
	e.firings, e.cancel = context.WithCancelCause(context.Background())
	e.active.Store(new(ruleSet))
	e.presence.restore(e.journal.marksByRule()[presenceKey])
	e.Set(rules)
	return e
}

// Set replaces the rules. One that is unchanged goes on undisturbed, and any other
// starts no more steps.
func (e *Engine) Set(rules []*Rule) {
	e.changing.Lock()
	defer e.changing.Unlock()
	if e.firings.Err() != nil {
		return
	}
	// A node that came back between a rule and its successor would stay offline for both.
	e.presence.mu.Lock()
	defer e.presence.mu.Unlock()
	kept := map[string]*runner{}
	for _, old := range e.active.Load().all {
		if slices.ContainsFunc(rules, func(rule *Rule) bool { return rule.text == old.text }) {
			kept[old.text] = old
		} else {
			old.retire()
		}
	}
	next, keys, marks := new(ruleSet), map[string]bool{presenceKey: true}, e.journal.marksByRule()
	for _, rule := range rules {
		r := kept[rule.text]
		if r == nil {
			r = newRunner(e, rule, marks[rule.markKey])
		}
		next.all = append(next.all, r)
		keys[rule.markKey] = true
	}
	e.active.Store(next)
	e.journal.forget(func(key markKey) bool { return !keys[key.Rule] })
}

var errStopping = errors.New("the gateway is stopping")

// Stop ends all firings and takes no more triggers. It must come before the nodes are
// disconnected, so that none of them counts as having gone offline.
func (e *Engine) Stop() {
	e.changing.Lock()
	defer e.changing.Unlock()
	e.cancel(errStopping)
	for _, r := range e.active.Load().all {
		r.retire()
	}
}

// Run follows the clock until ctx ends, and returns when no firing is left.
func (e *Engine) Run(ctx context.Context) {
	var writer sync.WaitGroup
	writer.Go(func() { e.journal.run(ctx) })
	// Looking at the clock each second notices one that was set, as no long timer would.
	clock, sweeps := time.NewTicker(time.Second), time.NewTicker(time.Minute)
	defer clock.Stop()
	defer sweeps.Stop()
	staleness := time.NewTicker(staleInterval)
	defer staleness.Stop()
	graceOver := time.After(returnGrace)
	for {
		select {
		case <-clock.C:
			e.tick(time.Now())
		case <-graceOver:
			e.giveUpOnAbsent()
		case <-staleness.C:
			for _, r := range e.active.Load().all {
				r.recordStale()
			}
		case <-sweeps.C:
			e.sweep()
		case <-ctx.Done():
			e.Stop()
			e.workers.Wait()
			writer.Wait()
			e.journal.close()
			return
		}
	}
}

// sweep frees what is kept for nodes that are revoked, and for lanes that are idle.
func (e *Engine) sweep() {
	rules := e.active.Load()
	if len(rules.all) == 0 {
		return
	}
	paired := map[string]bool{noNode: true}
	began := time.Now()
	for _, node := range e.options.Registry.Nodes() {
		paired[node.Serial] = true
	}
	rules.byNode.Clear()
	for _, r := range rules.all {
		r.sweep(paired, began)
	}
}

// nodeOf returns the pairing with that serial as it is now, or nil if it was revoked.
// The id is the last that it is known to have had.
func (e *Engine) nodeOf(serial, id string) *pairing.Node {
	if node := e.options.Registry.Node(id); node != nil && node.Serial == serial {
		return node
	}
	for _, node := range e.options.Registry.Nodes() { // A replacement may have another id.
		if node.Serial == serial {
			return node
		}
	}
	return nil
}
