package discovery

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
)

// watchInterval is how often the networks are looked at. It also keeps
// registrations apart: zeroconf is still announcing one for about this long.
const watchInterval = 3 * time.Second

// Advertiser keeps a gateway's mDNS advert true as networks come and go. Its
// failures never reach the caller: they are logged once, shown by Status, and
// tried again.
type Advertiser struct {
	advert  func() Advert
	listens func(netip.Addr) bool
	log     *zap.Logger

	mu     sync.Mutex
	detail string
	err    error
}

// NewAdvertiser returns an Advertiser that offers only the addresses for which
// listens is true. It asks for the advert again from time to time.
func NewAdvertiser(advert func() Advert, listens func(netip.Addr) bool, log *zap.Logger) *Advertiser {
	return &Advertiser{advert: advert, listens: listens, log: log, detail: "starting"}
}

// Run advertises until ctx ends, and then says goodbye.
func (a *Advertiser) Run(ctx context.Context) {
	var current *registration
	defer func() { current.withdraw() }()
	for ctx.Err() == nil {
		advert := a.advert()
		links, err := findLinks(a.listens)
		if err != nil || current == nil || current.advert != advert || !sameLinks(current.links, links) || current.rival() != "" {
			current.withdraw()
			// Of two that took one name at once, the first in order keeps it.
			if current != nil && current.rival() != "" && current.rival() < current.target() {
				sleep(ctx, 2*watchInterval)
			}
			if current = nil; err == nil {
				current, err = register(ctx, advert, links)
			}
			a.report(current, err)
		}
		sleep(ctx, watchInterval)
	}
}

func (a *Advertiser) report(current *registration, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case errors.Is(err, context.Canceled):
	case err != nil:
		if err = fmt.Errorf("not advertised, and trying again: %w", err); a.err == nil {
			a.log.Warn("mDNS: " + err.Error() + "; nodes can still connect by address")
		}
		a.err = err
	default:
		var names []string
		for _, l := range current.links {
			names = append(names, fmt.Sprintf("%s (%s)", l.Name, l.addrs[0]))
		}
		a.detail, a.err = fmt.Sprintf("advertised as %q on %s", current.name(), strings.Join(names, ", ")), nil
		a.log.Info("mDNS: " + a.detail)
	}
}

// Status says what is advertised, or why nothing is.
func (a *Advertiser) Status() (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.detail, a.err
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
