package fleet

import (
	"slices"
	"sync"
)

// lines keeps the commands that wait for a node in the order in which they came.
type lines struct {
	mu       sync.Mutex
	bySerial map[string][]*place
}

// place is one command's.
type place struct {
	// first is signalled when the place has come to the front.
	first chan struct{}
}

// join returns a place at the end of a node's line, and the function that leaves it.
func (l *lines) join(serial string) (own *place, leave func()) {
	own = &place{first: make(chan struct{}, 1)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bySerial[serial] = append(l.bySerial[serial], own)
	return own, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		line := slices.DeleteFunc(l.bySerial[serial], func(other *place) bool { return other == own })
		if len(line) == 0 {
			delete(l.bySerial, serial)
			return
		}
		l.bySerial[serial] = line
		select {
		case line[0].first <- struct{}{}:
		default:
		}
	}
}

func (l *lines) isFirst(serial string, own *place) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bySerial[serial][0] == own
}
