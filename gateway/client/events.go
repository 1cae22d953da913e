package client

import (
	"errors"
	"sync"
)

const (
	// maxQueuedBytes is room for two of the longest events that a gateway sends.
	maxQueuedBytes = 16 << 20
	// eventOverhead is counted for each event, so that empty ones are bounded too.
	eventOverhead = 128
)

// ErrSlowCallback is the State.Err of a connection that the node ended because
// 16 MiB of events were waiting for OnState or OnEvent to return.
var ErrSlowCallback = errors.New("too many events are waiting for OnState or OnEvent to return")

type event struct {
	name    string
	payload []byte
}

func (e event) size() int { return eventOverhead + len(e.name) + len(e.payload) }

// eventQueue carries one connection's events from its reader to OnEvent.
type eventQueue struct {
	changed *sync.Cond

	mu     sync.Mutex
	events []event
	bytes  int
	closed bool
}

func newEventQueue() *eventQueue {
	q := new(eventQueue)
	q.changed = sync.NewCond(&q.mu)
	return q
}

// push fails rather than wait for room: the callback that would make room may
// be in a Call, whose answer only the reader can bring.
func (q *eventQueue) push(e event) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes+e.size() > maxQueuedBytes {
		return ErrSlowCallback
	}
	q.events = append(q.events, e)
	q.bytes += e.size()
	q.changed.Signal()
	return nil
}

// pop waits for an event. It returns false once the queue is closed and empty.
func (q *eventQueue) pop() (event, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.events) == 0 {
		if q.closed {
			return event{}, false
		}
		q.changed.Wait()
	}
	e := q.events[0]
	q.events[0] = event{} // The array must not keep the payload alive.
	q.events = q.events[1:]
	q.bytes -= e.size()
	return e, true
}

func (q *eventQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Signal()
}
