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
	source := c.origin.Source()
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
	if queue.Remove(seat.place); queue.Len() == 0 {
		delete(l.bySource, seat.source)
	}
	select {
	case l.left <- struct{}{}:
	default:
	}
}

// evict closes the oldest connection of the busiest source, if that has had
// its time. One that waits for the operator is spared: the registry bounds those.
func (l *lobby) evict() bool {
	var victim *conn
	busiest := 0
	l.mu.Lock()
	for _, queue := range l.bySource {
		for place := queue.Front(); place != nil && queue.Len() > busiest; place = place.Next() {
			c := place.Value.(*conn)
			if stranger := c.stranger.Load(); stranger != nil && !stranger.pending() {
				if victim, busiest = nil, queue.Len(); time.Since(stranger.applicant.Opened) > strangerGrace {
					victim = c
				}
			}
		}
	}
	l.mu.Unlock()
	if victim != nil {
		victim.Close(endEvicted)
		l.leave(victim)
	}
	return victim != nil
}
