package discovery

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// BrowseLAN listens for gateways on the local networks, for at most wait.
func BrowseLAN(ctx context.Context, wait time.Duration) ([]Beacon, error) {
	links, err := findLinks(func(netip.Addr) bool { return true })
	if err != nil {
		return nil, err
	}
	return browseLinks(ctx, links, wait)
}

// browseLinks does not use zeroconf's browser, which merges namesakes, and
// loses a gateway whose address comes in a packet of its own.
func browseLinks(ctx context.Context, links []link, wait time.Duration) ([]Beacon, error) {
	var mu sync.Mutex
	found := records{domain: "local."}
	socket, err := listenMulticast(links, func(p packet) {
		mu.Lock()
		defer mu.Unlock()
		if p.Response {
			found.add(p.Msg, p.from.String(), p.link.Name)
		}
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	anyone := dns.Question{Name: found.service(), Qtype: dns.TypePTR, Qclass: dns.ClassINET}
	for pause := 250 * time.Millisecond; ctx.Err() == nil; pause *= 2 {
		mu.Lock()
		questions := found.missing()
		mu.Unlock()
		if !slices.Contains(questions, anyone) {
			questions = append(questions, anyone)
		}
		socket.send(&dns.Msg{Question: questions, Compress: true})
		sleep(ctx, pause)
	}
	socket.close()
	return found.beacons(), nil
}
