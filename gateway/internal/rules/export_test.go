package rules

import "time"

// Next returns the first time of a rule's schedule after a moment.
func (r *Rule) Next(after time.Time) time.Time { return r.schedule.next(after) }

// LimitPrograms shortens the time of a rule's run steps.
func (r *Rule) LimitPrograms(limit time.Duration) {
	for _, s := range r.steps {
		if p, ok := s.(*program); ok {
			p.timeLimit = limit
		}
	}
}

// Tick is a look at a clock that shows that time.
func (e *Engine) Tick(now time.Time) { e.tick(now) }

// Lanes returns how many lanes all rules keep.
func (e *Engine) Lanes() (count int) {
	for _, r := range e.active.Load().all {
		r.mu.Lock()
		count += len(r.lanes)
		r.mu.Unlock()
	}
	return count
}
