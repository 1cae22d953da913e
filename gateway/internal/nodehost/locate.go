package nodehost

import (
	"context"
	"fmt"
	"iter"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/client"
)

const browseTime = 1500 * time.Millisecond

// Found is a gateway that answers.
type Found struct {
	// Name is its own claim.
	Name    string
	Address string
	TLS     bool
}

// browsers are the places to look, nearest first. Their failures only mean
// that there is nothing to be found there.
var browsers = []func(context.Context) ([]discovery.Beacon, error){
	func(ctx context.Context) ([]discovery.Beacon, error) { return discovery.BrowseLAN(ctx, browseTime) },
	func(ctx context.Context) ([]discovery.Beacon, error) {
		return discovery.BrowseWideArea(ctx, "", browseTime)
	},
}

// discover waits until there is a gateway to pair with.
func (h *host) discover(ctx context.Context, choose func([]Found) (Found, error)) (string, error) {
	h.log.Info("looking for a gateway")
	for pause := time.Second; ctx.Err() == nil; pause = min(2*pause, 15*time.Second) {
		found := h.look(ctx)
		if len(found) > 1 {
			chosen, err := choose(found)
			if err != nil {
				return "", err
			}
			found = []Found{chosen}
		}
		switch {
		case found == nil && pause == time.Second:
			h.log.Warn(fmt.Sprintf(`no gateway found yet; still looking. If it is on another network, give its address: "%s node ADDRESS"`, h.program))
		case found == nil:
		case !found[0].TLS && !h.identity.Plaintext:
			return "", fmt.Errorf("the gateway %q at %s has no TLS; to use it all the same, add --plaintext", found[0].Name, found[0].Address)
		default:
			h.log.Info(fmt.Sprintf("found %q at %s", found[0].Name, found[0].Address))
			return found[0].Address, nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return "", ctx.Err()
}

func (h *host) look(ctx context.Context) (found []Found) {
	for _, browse := range browsers {
		beacons, _ := browse(ctx)
		if pin := h.identity.Fingerprint; pin != "" {
			beacons = slices.DeleteFunc(beacons, func(b discovery.Beacon) bool { return b.Fingerprint() != pin })
		}
		for i, address := range discovery.Probe(ctx, beacons) {
			if address != "" {
				found = append(found, Found{beacons[i].Name(), address, beacons[i].Fingerprint() != ""})
			}
		}
		// One on this machine may not advertise, or have no network to do it on.
		if local := discovery.WithPort("127.0.0.1", frames.DefaultPort); found == nil && discovery.Answers(ctx, local) {
			found = []Found{{"this machine", local, true}}
		}
		if found != nil {
			break
		}
	}
	return found
}

// locator returns where else the pinned gateway may be. An advert only
// suggests an address: the certificate decides.
func locator(invited []string) func(context.Context, client.Credentials) iter.Seq[string] {
	return func(ctx context.Context, known client.Credentials) iter.Seq[string] {
		return func(yield func(string) bool) {
			host, port, _ := net.SplitHostPort(known.Address) // It was dialled.
			places := []func() []string{func() []string { return invited }}
			var magicDNS []string
			if known.TailnetDNS != "" {
				magicDNS = []string{net.JoinHostPort(known.TailnetDNS, port)}
			}
			// A gateway on this machine, or behind a tunnel, does not move.
			if addr, _ := netip.ParseAddr(host); !addr.IsLoopback() && host != "localhost" {
				places = append(places,
					func() []string { return advertised(ctx, browsers[0], known.Fingerprint) },
					func() []string { return magicDNS },
					func() []string { return advertised(ctx, browsers[1], known.Fingerprint) })
			}
			for _, place := range places {
				for _, address := range place() {
					if ctx.Err() != nil || !yield(address) {
						return
					}
				}
			}
		}
	}
}

func advertised(ctx context.Context, browse func(context.Context) ([]discovery.Beacon, error), pin string) (addresses []string) {
	beacons, _ := browse(ctx)
	for _, beacon := range beacons {
		if beacon.Fingerprint() == pin {
			addresses = append(addresses, beacon.Addresses()...)
		}
	}
	return addresses
}
