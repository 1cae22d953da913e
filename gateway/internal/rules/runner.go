package rules

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
)

// runner is a Rule in effect. This file decides which triggers are due to fire, and
// queue.go when they do.
type runner struct {
	*Rule
	engine *Engine
	who    access.Principal
	onGlob bool
	// width is the most firings at once.
	width int
	// retired is set, with mu held, once the rule is changed or removed, or the gateway stops.
	retired atomic.Bool
	// checkedUntil is how far the schedule has been followed. It belongs to Engine.Run.
	checkedUntil time.Time

	mu    sync.Mutex
	lanes map[string]*lane // by Serial
	// ready are the lanes that wait for a worker, oldest first.
	ready                []*lane
	workers              int
	counts               api.RuleCounts
	last, conditionError *api.RuleOutcome
	// triggered is set once anything has matched "on".
	triggered bool
	// slowedAt is when a lane, that of slowedNodeID, was last past its rate.
	slowedAt     time.Time
	slowedNodeID string
	// stale has, by node id, the readings that were too old and that the trail has not heard of.
	stale map[string]staleReadings
}

// lane is what a rule keeps for one node. It is guarded by the runner's mu.
type lane struct {
	serial  string
	created time.Time
	mark    mark
	// holding is the timer of "for", while mark.Held waits for it.
	holding *time.Timer

	// waiting is the newest trigger that is due and has not started.
	waiting *trigger
	// busy is set while the lane is ready, firing, or pausing for its rate.
	busy bool
	// starts are those of its firings in the last rateWindow.
	starts []time.Time
	// slowed is set once the log has heard that the lane is past its rate.
	slowed bool
}

func newRunner(e *Engine, rule *Rule, marks map[string]mark) *runner {
	now := time.Now()
	r := &runner{
		Rule: rule, engine: e, onGlob: pattern.IsPattern(rule.onName), width: maxWidth,
		checkedUntil: now.Round(0), lanes: map[string]*lane{}, stale: map[string]staleReadings{},
	}
	r.who = access.Rule(rule.name, &r.retired)
	for _, s := range rule.steps {
		r.width = min(r.width, s.width())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for serial, stored := range marks {
		r.restore(r.laneOf(serial), stored, now)
	}
	return r
}

// restore continues from a stored mark.
func (r *runner) restore(l *lane, stored mark, now time.Time) {
	l.mark = stored
	if stored.FiredAt.After(now) { // The clock has been set back.
		r.checkedUntil, l.mark.FiredAt = stored.FiredAt, now
	}
	if stored.Held == nil {
		return
	}
	left := min(r.hold-now.Sub(stored.Since), r.hold)
	if r.source == fromOffline { // A node may be well again, and only not have found the gateway yet.
		left = max(left, min(r.hold, r.engine.presence.until.Sub(now)))
	}
	r.startHolding(l, left)
}

func (r *runner) retire() {
	defer r.recordStale()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.retired.Store(true)
	for _, l := range r.lanes {
		l.stopHolding()
	}
}

func (r *runner) laneOf(serial string) *lane {
	l := r.lanes[serial]
	if l == nil {
		l = &lane{serial: serial, created: time.Now()}
		r.lanes[serial] = l
	}
	return l
}

// confirm takes a trigger for which the condition holds.
func (r *runner) confirm(l *lane, t *trigger) {
	turnsTrue := l.mark.Since.IsZero()
	switch {
	case r.hold > 0 && turnsTrue:
		l.mark.Since, l.mark.Held = time.Now(), t
		r.save(l)
		r.startHolding(l, r.hold)
	case l.mark.Held != nil:
		l.mark.Held = t // Not worth a write: after a restart the first value serves.
	case r.edge && turnsTrue:
		l.mark.Since = time.Now()
		r.save(l)
		r.offer(l, t)
	case !r.edge || l.mark.Unfired:
		r.offer(l, t)
	}
}

// release notes that the condition is false for a node.
func (r *runner) release(serial string) {
	l := r.lanes[serial]
	if l == nil || l.mark.Since.IsZero() {
		return
	}
	l.stopHolding()
	l.mark = mark{FiredAt: l.mark.FiredAt}
	r.save(l)
}

// nodeReturned ends the wait of a rule on node.offline.
func (r *runner) nodeReturned(serial string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.release(serial)
}

func (r *runner) startHolding(l *lane, left time.Duration) {
	var timer *time.Timer
	timer = time.AfterFunc(left, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if l.holding != timer { // It was stopped too late.
			return
		}
		held := l.mark.Held
		l.holding, l.mark.Held = nil, nil
		r.save(l)
		r.offer(l, held)
	})
	l.holding = timer
}

func (l *lane) stopHolding() {
	if l.holding != nil {
		l.holding.Stop()
		l.holding = nil
	}
}

func (r *runner) isCooling(l *lane) bool {
	return r.cooldown > 0 && !l.mark.FiredAt.IsZero() && time.Since(l.mark.FiredAt) < r.cooldown
}

// save gives a lane's mark to the journal, unless a successor of the rule has taken over.
func (r *runner) save(l *lane) {
	key := markKey{r.markKey, l.serial}
	switch {
	case r.retired.Load():
	case l.mark.Since.IsZero() && l.mark.FiredAt.IsZero():
		r.engine.journal.remove(key)
	default:
		r.engine.journal.put(key, l.mark)
	}
}

// sweep drops the lanes that have nothing to remember. Paired has the Serials that there
// were at that moment.
func (r *runner) sweep(paired map[string]bool, moment time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for serial, l := range r.lanes {
		l.forgetOldStarts()
		revoked := !paired[serial] && l.created.Before(moment)
		idle := len(l.starts) == 0 && l.mark.Since.IsZero() && !r.isCooling(l) && r.source != fromClock
		if l.busy || !revoked && !idle {
			continue
		}
		l.stopHolding()
		l.mark = mark{}
		r.save(l)
		delete(r.lanes, serial)
	}
}
