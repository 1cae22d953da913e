package discovery

import (
	"context"
	"errors"
	"fmt"
	"net"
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

// BrowseWideArea asks a DNS server (host:port) for the gateways in Domain. With
// none given it asks the system's, which needs split DNS for Domain.
func BrowseWideArea(ctx context.Context, server string, wait time.Duration) ([]Beacon, error) {
	if server == "" {
		system, err := dns.ClientConfigFromFile("/etc/resolv.conf")
		if err != nil || len(system.Servers) == 0 {
			return nil, errors.New("this system names no DNS server in /etc/resolv.conf")
		}
		server = net.JoinHostPort(system.Servers[0], system.Port)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	found := records{domain: Domain}
	for range 3 { // PTR, then SRV and TXT, then addresses.
		for _, q := range found.missing() {
			reply, err := dns.ExchangeContext(ctx, new(dns.Msg).SetQuestion(q.Name, q.Qtype).SetEdns0(1232, false), server)
			if err != nil {
				return found.beacons(), fmt.Errorf("asking %s: %w", server, err)
			}
			if found.add(reply, server, ""); found.heard == nil {
				return nil, nil
			}
		}
	}
	return found.beacons(), nil
}

// Probe returns for each beacon the first of its addresses that accepts a
// connection, or "". An advert outlives a crashed gateway by up to an hour.
func Probe(ctx context.Context, beacons []Beacon) []string {
	const most = 64 // Anyone can advertise, and must not get a port scan out of it.
	answering := make([]string, len(beacons))
	var probing sync.WaitGroup
	for i, beacon := range beacons[:min(len(beacons), most)] {
		probing.Go(func() {
			addresses := beacon.Addresses()
			for _, address := range addresses[:min(len(addresses), 4)] {
				if Answers(ctx, address) {
					answering[i] = address
					return
				}
			}
		})
	}
	probing.Wait()
	return answering
}

// Answers reports whether an address accepts a connection within a second.
func Answers(ctx context.Context, address string) bool {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", address)
	return err == nil && conn.Close() == nil
}
