package bridge

import (
	"container/list"
	"net/netip"
	"sync"
	"time"
)

// lobby bounds the connections that have not authenticated. When it is full,
// accepting pauses: an honest storm drains it in moments, and only those who
// linger are thrown out.
type lobby struct {
	left chan struct{} // signalled when a seat comes free

	mu       sync.Mutex
	bySource map[netip.Prefix]*list.List // of *conn, oldest first
	seats    map[*conn]seat
}

type seat struct {
	source netip.Prefix
	place  *list.Element
}

func newLobby() lobby {
	return lobby{left: make(chan struct{}, 1), bySource: map[netip.Prefix]*list.List{}, seats: map[*conn]seat{}}
}

// enter waits for a seat.
func (l *lobby) enter(c *conn) {
	for !l.tryEnter(c) {
		if l.evict() {
			continue
		}
		select {
		case <-l.left:
		case <-time.After(retryInterval):
		}
	}
}

func (l *lobby) tryEnter(c *conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.seats) >= maxStrangers {
		return false
	}
	source := c.source
	if l.bySource[source] == nil {
		l.bySource[source] = list.New()
	}
	l.seats[c] = seat{source, l.bySource[source].PushBack(c)}
	return true
}

// leave frees c's seat, if it has one.
func (l *lobby) leave(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seat, seated := l.seats[c]
	if !seated {
		return
	}
	delete(l.seats, c)
	queue := l.bySource[seat.source]
	queue.Remove(seat.place)
	if queue.Len() == 0 {
		delete(l.bySource, seat.source)
	}
	select {
	case l.left <- struct{}{}:
	default:
	}
}

// evict closes the oldest connection of the busiest source, if that has had its time.
func (l *lobby) evict() bool {
	victim := l.oldestOfBusiest()
	if victim == nil || time.Since(victim.visitor.Opened()) <= strangerGrace {
		return false
	}
	victim.Close(endEvicted)
	l.leave(victim)
	return true
}

func (l *lobby) oldestOfBusiest() (oldest *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	busiest := 0
	for _, queue := range l.bySource {
		if queue.Len() <= busiest {
			continue
		}
		if c := firstEvictable(queue); c != nil {
			oldest, busiest = c, queue.Len()
		}
	}
	return oldest
}

// firstEvictable spares those who wait for the operator: the registry bounds them.
func firstEvictable(queue *list.List) *conn {
	for place := queue.Front(); place != nil; place = place.Next() {
		c := place.Value.(*conn)
		if stranger := c.stranger.Load(); stranger != nil && !stranger.pending() {
			return c
		}
	}
	return nil
}
