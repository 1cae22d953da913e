package discovery

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/grandcat/zeroconf"
	"github.com/miekg/dns"
)

const (
	// probeTime is how long namesakes get to speak up.
	probeTime  = 500 * time.Millisecond
	addressTTL = 120
	// cacheFlush, in a record's class, says that it replaces older ones.
	cacheFlush = 1 << 15
)

// registration is one advert on one set of links. zeroconf answers for the
// services. It neither answers for their host nor notices a namesake, so those
// are done here.
type registration struct {
	advert Advert
	links  []link
	number int

	servers   []*zeroconf.Server
	socket    *multicast
	rivalHost atomic.Pointer[string]
}

func register(ctx context.Context, advert Advert, links []link) (*registration, error) {
	r := &registration{advert: advert, links: links, number: 1}
	others, err := browseLinks(ctx, links, probeTime)
	if err != nil || ctx.Err() != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	for slices.ContainsFunc(others, func(other Beacon) bool {
		return strings.EqualFold(other.Instance, r.name()) && other.Host+"." != r.target()
	}) {
		r.number++
	}
	if r.socket, err = listenMulticast(links, r.heard); err != nil {
		return nil, err
	}

	var interfaces []net.Interface
	var addrs []string
	for _, l := range links {
		interfaces = append(interfaces, l.Interface)
		for _, addr := range l.addrs {
			addrs = append(addrs, addr.String())
		}
	}
	// Given no addresses, zeroconf offers each link just that link's own.
	if !slices.ContainsFunc(links, func(l link) bool { return l.partial }) {
		addrs = nil
	}
	for _, b := range advert.brands() {
		server, err := zeroconf.RegisterProxy(escapeLabel(advert.instance(b, r.number)), b.service, "local.",
			int(advert.Port), advert.host(), addrs, advert.text(b, true), interfaces)
		if err != nil {
			r.withdraw()
			return nil, err
		}
		r.servers = append(r.servers, server)
	}
	return r, nil
}

func (r *registration) name() string   { return r.advert.instance(clawdbot, r.number) }
func (r *registration) target() string { return r.advert.host() + ".local." }

// rival returns the host of another gateway that has used our name, if any.
func (r *registration) rival() string { return *cmp.Or(r.rivalHost.Load(), new(string)) }

// withdraw says goodbye. It does nothing on nil.
func (r *registration) withdraw() {
	if r == nil {
		return
	}
	r.socket.close()
	for _, server := range r.servers {
		server.Shutdown()
	}
}

func (r *registration) heard(p packet) {
	if !p.Response {
		r.answerHost(p)
		return
	}
	for _, record := range slices.Concat(p.Answer, p.Extra) {
		srv, ok := record.(*dns.SRV)
		if ok && strings.EqualFold(srv.Hdr.Name, escapeLabel(r.name())+"."+clawdbot.service+".local.") && srv.Target != r.target() {
			r.rivalHost.Store(&srv.Target)
		}
	}
}

// answerHost answers a query for our host with the addresses on that link.
func (r *registration) answerHost(p packet) {
	if !slices.ContainsFunc(p.Question, func(q dns.Question) bool {
		return (q.Qtype == dns.TypeA || q.Qtype == dns.TypeAAAA || q.Qtype == dns.TypeANY) && strings.EqualFold(q.Name, r.target())
	}) {
		return
	}
	answer := &dns.Msg{MsgHdr: dns.MsgHdr{Response: true, Authoritative: true}}
	header, to := dns.RR_Header{Name: r.target(), Class: dns.ClassINET | cacheFlush, Ttl: addressTTL}, p.via.group
	if p.from.Port != mdnsPort { // A plain resolver wants a plain answer (RFC 6762, 6.7).
		answer.Id, answer.Question = p.Id, p.Question
		header.Class, header.Ttl, to = dns.ClassINET, 10, p.from
	}
	for _, addr := range p.link.addrs {
		answer.Answer = append(answer.Answer, addressRecord(header, addr))
	}
	p.via.send(answer, p.link, to)
}

func addressRecord(header dns.RR_Header, addr netip.Addr) dns.RR {
	if addr.Is4() {
		header.Rrtype = dns.TypeA
		return &dns.A{Hdr: header, A: addr.AsSlice()}
	}
	header.Rrtype = dns.TypeAAAA
	return &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()}
}
