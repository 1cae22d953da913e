package bridge

import (
	"sync"

	"github.com/nodegate/nodegate/frames"
)

// taskQueue is a connection's slow work. Its worker exists while it has some.
type taskQueue struct {
	mu      sync.Mutex
	waiting []queuedTask // the first is running
}

type queuedTask struct {
	id      frames.ID // empty for an event
	run     Task
	release func()
}

func (q *taskQueue) idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) == 0
}

// enqueue adds a task unless the queue is full. The task keeps the current
// line's reservation, since it keeps what was decoded from the line.
func (c *conn) enqueue(id frames.ID, run Task) bool {
	q := &c.tasks
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) >= maxTasks {
		return false
	}
	task := queuedTask{id, run, c.reserved.handOver()}
	if q.waiting = append(q.waiting, task); len(q.waiting) == 1 {
		c.server.running.Go(func() { c.work(task) })
	}
	return true
}

func (c *conn) work(task queuedTask) {
	for more := true; more; task, more = c.tasks.next() {
		if task.id == "" {
			_, _ = task.run(c.server.tasks) // An event has no answer.
		} else {
			c.answer(task)
		}
		task.release()
	}
}

// answer runs a request when there is room for its answer, which may be megabytes.
func (c *conn) answer(task queuedTask) {
	c.waitUntil(func() bool { return c.outbox.backlog.Load() < pauseBacklog })
	memory := &c.server.memory
	memory.answering <- struct{}{}
	defer func() { <-memory.answering }()
	c.waitUntil(func() bool { return !memory.scarce() })
	if why := c.ending.Load(); why == nil || *why != endNotReading {
		answer, err := task.run(c.server.tasks)
		c.respond(task.id, answer, err)
	}
}

func (q *taskQueue) next() (task queuedTask, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting[0] = queuedTask{}
	if q.waiting = q.waiting[1:]; len(q.waiting) == 0 {
		q.waiting = nil
		return task, false
	}
	return q.waiting[0], true
}
