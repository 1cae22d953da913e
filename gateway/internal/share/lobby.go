package share

import (
	"container/list"
	"net/netip"
	"sync"
	"time"
)

const (
	// grace is how long a guest keeps its seat whatever happens.
	grace = time.Second
	// evictInterval is how often a full Lobby looks for a guest past its grace.
	evictInterval = 10 * time.Millisecond
)

// Guest is a connection in a Lobby.
type Guest interface {
	// Evictable reports whether it may lose its seat.
	Evictable() bool
	// Evict closes it. It must not wait.
	Evict()
}

// Lobby bounds the connections of a port that have not authenticated. When it is
// full, newcomers wait: an honest storm drains it in moments, and only those who
// linger are thrown out. It is safe for concurrent use.
type Lobby struct {
	capacity int
	left     chan struct{} // signalled when a seat comes free
	turn     chan struct{} // held by the first of those who wait for one

	mu       sync.Mutex
	bySource map[netip.Prefix]*list.List // of *seat, oldest first
	seats    map[Guest]*list.Element
}

type seat struct {
	guest  Guest
	source netip.Prefix
	since  time.Time
}

// NewLobby returns a Lobby with that many seats.
func NewLobby(capacity int) *Lobby {
	return &Lobby{
		capacity: capacity, left: make(chan struct{}, 1), turn: make(chan struct{}, 1),
		bySource: map[netip.Prefix]*list.List{}, seats: map[Guest]*list.Element{},
	}
}

// Enter waits in line for a seat, and reports whether the guest got one. It gives up only
// once gone is closed, which may be nil.
func (l *Lobby) Enter(guest Guest, source netip.Prefix, gone <-chan struct{}) bool {
	if len(l.turn) == 0 && l.seat(guest, source, false) {
		return true
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-gone:
		return false
	}
	for !l.seat(guest, source, false) {
		if l.Evict() {
			continue
		}
		select {
		case <-l.left:
		case <-time.After(evictInterval):
		case <-gone:
			return false
		}
	}
	return true
}

// Return seats a guest that has left before, even if the Lobby is full.
func (l *Lobby) Return(guest Guest, source netip.Prefix) { l.seat(guest, source, true) }

func (l *Lobby) seat(guest Guest, source netip.Prefix, always bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.seats) >= l.capacity && !always {
		return false
	}
	if l.bySource[source] == nil {
		l.bySource[source] = list.New()
	}
	l.seats[guest] = l.bySource[source].PushBack(&seat{guest, source, time.Now()})
	return true
}

// Leave frees a guest's seat, if it has one.
func (l *Lobby) Leave(guest Guest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	place := l.seats[guest]
	if place == nil {
		return
	}
	delete(l.seats, guest)
	source := place.Value.(*seat).source
	l.bySource[source].Remove(place)
	if l.bySource[source].Len() == 0 {
		delete(l.bySource, source)
	}
	select {
	case l.left <- struct{}{}:
	default:
	}
}

// Evict throws out the oldest guest of the busiest source, if that has had its
// time, and reports whether it did.
func (l *Lobby) Evict() bool {
	victim := l.oldestOfBusiest()
	if victim == nil || time.Since(victim.since) <= grace {
		return false
	}
	victim.guest.Evict()
	l.Leave(victim.guest)
	return true
}

func (l *Lobby) oldestOfBusiest() (oldest *seat) {
	l.mu.Lock()
	defer l.mu.Unlock()
	busiest := 0
	for _, queue := range l.bySource {
		if queue.Len() <= busiest {
			continue
		}
		if first := firstEvictable(queue); first != nil {
			oldest, busiest = first, queue.Len()
		}
	}
	return oldest
}

func firstEvictable(queue *list.List) *seat {
	for place := queue.Front(); place != nil; place = place.Next() {
		if seat := place.Value.(*seat); seat.guest.Evictable() {
			return seat
		}
	}
	return nil
}
