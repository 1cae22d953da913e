package network

import (
	"net/netip"
	"sync"
	"time"
)

// addressAge is how long a list of the machine's addresses is used.
const addressAge = time.Second

// recentAddresses spares the kernel a listing of all interfaces for each of many
// nodes that connect at once. Its zero value is ready.
type recentAddresses struct {
	mu     sync.Mutex
	listed time.Time
	addrs  []netip.Addr
}

// get returns what list has returned within addressAge. Callers must not change it.
func (r *recentAddresses) get(list func() []netip.Addr) []netip.Addr {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.listed) > addressAge {
		r.addrs, r.listed = list(), time.Now()
	}
	return r.addrs
}
