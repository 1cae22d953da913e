package bridge

import (
	"context"
	"sync"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

// taskQueue is a connection's slow work. Its worker exists while it has some.
type taskQueue struct {
	mu      sync.Mutex
	waiting []queuedTask  // the first is running
	emptied chan struct{} // nil unless the reader waits for that
	// Each kind has maxTasks places, so that events that wait get no request refused.
	requests, events int32
}

type queuedTask struct {
	link *fleet.Link
	id   frames.ID // empty for an event
	run  Task
}

// countOf returns the count of a task's kind. The caller holds mu.
func (q *taskQueue) countOf(task queuedTask) *int32 {
	if task.id == "" {
		return &q.events
	}
	return &q.requests
}

func (q *taskQueue) idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) == 0
}

// wait returns when the queue is empty.
func (q *taskQueue) wait() {
	q.mu.Lock()
	if len(q.waiting) == 0 {
		q.mu.Unlock()
		return
	}
	emptied := make(chan struct{})
	q.emptied = emptied
	q.mu.Unlock()
	<-emptied
}

// enqueue adds a task unless the queue is full.
func (c *conn) enqueue(link *fleet.Link, id frames.ID, run Task) bool {
	q := &c.tasks
	q.mu.Lock()
	defer q.mu.Unlock()
	task := queuedTask{link, id, run}
	count := q.countOf(task)
	if *count >= maxTasks {
		return false
	}
	*count++
	q.waiting = append(q.waiting, task)
	if len(q.waiting) == 1 {
		c.server.running.Go(func() { c.work(task) })
	}
	return true
}

// work runs tasks until there are none. Each but the first waits for the node to
// read the earlier answers, which may be megabytes, and to keep to its rate.
func (c *conn) work(task queuedTask) {
	for {
		c.runTask(task)
		next, more := c.tasks.next()
		if !more {
			return
		}
		task = next
		c.waitUntil(func() bool { return !c.outbox.isBehind() })
		if pause := task.link.Pause(); pause > 0 {
			c.sleep(pause)
		}
	}
}

func (c *conn) runTask(task queuedTask) {
	if why := c.ending.Load(); why != nil && *why == endNotReading {
		return
	}
	ctx, done := context.WithCancel(c.server.tasks)
	defer done()
	answer, err := task.run(ctx)
	if task.id != "" {
		c.respond(task.id, answer, err)
	}
}

func (q *taskQueue) next() (task queuedTask, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	*q.countOf(q.waiting[0])--
	q.waiting[0] = queuedTask{}
	q.waiting = q.waiting[1:]
	if len(q.waiting) > 0 {
		return q.waiting[0], true
	}
	q.waiting = nil
	if q.emptied != nil {
		close(q.emptied)
		q.emptied = nil
	}
	return task, false
}
