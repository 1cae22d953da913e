package tailnet

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Follow calls serve for each of the tailnet's addresses as it appears, with a
// context that ends when it goes. If serve fails, Status says so and it is
// called again. Follow returns when ctx has ended and every serve has returned.
func (t *Tailnet) Follow(ctx context.Context, what string, serve func(context.Context, netip.Addr) error) {
	var running sync.WaitGroup
	defer running.Wait()
	stops := map[netip.Addr]context.CancelFunc{}
	for ctx.Err() == nil {
		state, changed := t.watch()
		for addr, stop := range stops {
			if !slices.Contains(state.Addrs, addr) {
				stop()
				delete(stops, addr)
			}
		}
		for _, addr := range state.Addrs {
			if stops[addr] == nil {
				var serving context.Context
				serving, stops[addr] = context.WithCancel(ctx)
				running.Go(func() { t.keepServing(serving, what+addr.String(), func() error { return serve(serving, addr) }) })
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (t *Tailnet) keepServing(ctx context.Context, key string, serve func() error) {
	defer t.setFailure(key, nil)
	for warned := false; ; warned = true {
		// Once an attempt has lasted a moment, the last one's failure is over.
		recovered := time.AfterFunc(askTime, func() { t.setFailure(key, nil) })
		err := serve()
		if recovered.Stop(); ctx.Err() != nil {
			return
		}
		if t.setFailure(key, err); err != nil && !warned {
			t.log.Warn(t.name + ": " + err.Error() + "; trying again")
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(steadyInterval):
		}
	}
}

func (t *Tailnet) setFailure(key string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failures[key] = err; err == nil {
		delete(t.failures, key)
	}
}
