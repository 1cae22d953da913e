package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

const (
	// A lane fires at most maxRate times in any rateWindow.
	maxRate    = 60
	rateWindow = time.Minute
	// maxWidth is the most firings of one rule at once. Each rule has workers of its own,
	// so it never waits for another.
	maxWidth = 256
)

// offer makes a trigger the one that waits in its lane. The caller holds mu.
func (r *runner) offer(l *lane, t *trigger) {
	if r.isCooling(l) {
		r.dropInCooldown(l)
		return
	}
	if l.mark.Unfired {
		l.mark.Unfired = false
		r.save(l)
	}
	if l.waiting != nil {
		r.counts.Superseded++
	}
	l.waiting = t
	r.advance(l)
}

// dropInCooldown counts a trigger that came too soon. An edge is kept for the next reading.
func (r *runner) dropInCooldown(l *lane) {
	r.counts.InCooldown++
	if r.edge && !l.mark.Since.IsZero() && !l.mark.Unfired {
		l.mark.Unfired = true
		r.save(l)
	}
}

// advance sends a lane's waiting trigger on its way, if nothing is before it. The caller holds mu.
func (r *runner) advance(l *lane) {
	if l.busy || l.waiting == nil || r.retired.Load() {
		return
	}
	l.busy = true
	l.forgetOldStarts()
	if len(l.starts) >= maxRate {
		r.pause(l)
		return
	}
	r.ready = append(r.ready, l)
	if r.workers < r.width {
		r.workers++
		r.engine.workers.Go(r.work)
	}
}

func (l *lane) forgetOldStarts() {
	l.starts = slices.DeleteFunc(l.starts, func(start time.Time) bool { return time.Since(start) >= rateWindow })
}

// pause keeps a lane that is past its rate until it may fire again.
func (r *runner) pause(l *lane) {
	r.slowedAt, r.slowedNodeID = time.Now(), l.waiting.NodeID
	if !l.slowed {
		l.slowed = true
		r.warn(l.waiting.NodeID, "rule-rate", slowedWarning(l.waiting.NodeID))
	}
	time.AfterFunc(rateWindow-time.Since(l.starts[0]), func() { r.finish(l, nil) })
}

func slowedWarning(nodeID string) string {
	return fmt.Sprintf("it has fired %d times in a minute for %.80q, and is slowed: see that it does not trigger itself, or give it a cooldown",
		maxRate, nodeID)
}

// warn puts a warning about the rule in the trail and the log.
func (r *runner) warn(nodeID, reason, message string) {
	r.engine.options.Trail.Record(audit.Event{
		Kind: audit.KindWarning, Actor: r.who.Key(), NodeID: nodeID, Reason: reason, Via: audit.ViaRule,
		Message: fmt.Sprintf("%s: %s", r.who, message),
	})
}

func (r *runner) work() {
	for {
		l, t := r.start()
		if l == nil {
			return
		}
		// Only a firing that a restart could repeat waits for the journal.
		if r.source != fromReading || r.edge || r.hold > 0 || r.cooldown > 0 {
			r.engine.journal.writeAhead()
		}
		r.finish(l, r.fire(r.engine.firings, *t, ""))
	}
}

// start returns the next lane to fire, with its trigger. If there is none, the worker has ended.
func (r *runner) start() (*lane, *trigger) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.ready) > 0 && !r.retired.Load() {
		l := r.ready[0]
		t := l.waiting
		r.ready, l.waiting = r.ready[1:], nil
		if r.isCooling(l) {
			r.dropInCooldown(l)
			l.busy = false
			continue
		}
		now := time.Now()
		l.starts = append(l.starts, now)
		if r.cooldown > 0 || r.source == fromClock {
			l.mark.FiredAt = now
			r.save(l)
		}
		return l, t
	}
	r.ready = nil
	r.workers--
	return nil, nil
}

// finish frees a busy lane. The outcome is nil if nothing has fired.
func (r *runner) finish(l *lane, outcome *api.RuleOutcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if outcome != nil {
		r.last = outcome
		r.counts.Fired++
		if outcome.Status == api.RuleFailed {
			r.counts.Failed++
		}
	}
	l.busy = false
	r.advance(l)
}
