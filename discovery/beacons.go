package discovery

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// maxRecords bounds what a noisy network can make a browser keep.
const maxRecords = 2048

// Beacon is a gateway's advert as it was heard. None of it is verified, and
// the gateway may be long gone.
type Beacon struct {
	Instance string
	Domain   string
	Host     string
	Port     uint16
	Addrs    []netip.Addr // IPv4 first
	Text     map[string]string
}

// Name returns what to call the gateway in front of a person.
func (b Beacon) Name() string { return cmp.Or(b.Text["displayName"], b.Instance) }

// Fingerprint returns the pin that the gateway claims, if any.
func (b Beacon) Fingerprint() string { return strings.ToLower(b.Text["bridgeTlsSha256"]) }

// Addresses returns where the gateway claims to listen.
func (b Beacon) Addresses() (addresses []string) {
	for _, addr := range b.Addrs {
		addresses = append(addresses, netip.AddrPortFrom(addr, b.Port).String())
	}
	return addresses
}

// records gathers DNS-SD answers, which may come in any order and grouping.
type records struct {
	domain string
	heard  []heardRecord
}

type heardRecord struct {
	dns.RR
	from string // the sender, which tells namesakes' TXT records apart
	zone string // the interface, which a link-local address needs
}

func (r *records) service() string { return clawdbot.service + "." + r.domain }

func (r *records) add(message *dns.Msg, from, zone string) {
	for _, record := range slices.Concat(message.Answer, message.Extra) {
		header := record.Header()
		header.Class &^= cacheFlush
		isAddress := header.Rrtype == dns.TypeA || header.Rrtype == dns.TypeAAAA
		if !isAddress && !dns.IsSubDomain(r.service(), header.Name) {
			continue
		}
		r.heard = slices.DeleteFunc(r.heard, func(old heardRecord) bool { return old.from == from && dns.IsDuplicate(old.RR, record) })
		if header.Ttl > 0 && len(r.heard) < maxRecords { // A TTL of zero is a goodbye.
			r.heard = append(r.heard, heardRecord{record, from, zone})
		}
	}
}

func (r *records) named(name string, types ...uint16) (found []heardRecord) {
	for _, record := range r.heard {
		if slices.Contains(types, record.Header().Rrtype) && strings.EqualFold(record.Header().Name, name) {
			found = append(found, record)
		}
	}
	return found
}

// missing returns the questions that would complete what has been heard.
func (r *records) missing() (questions []dns.Question) {
	need := func(name string, types ...uint16) {
		if r.named(name, types...) != nil {
			return
		}
		for _, qtype := range types {
			if q := (dns.Question{Name: name, Qtype: qtype, Qclass: dns.ClassINET}); !slices.Contains(questions, q) && len(questions) < 16 {
				questions = append(questions, q)
			}
		}
	}
	need(r.service(), dns.TypePTR)
	for _, record := range r.heard {
		switch record := record.RR.(type) {
		case *dns.PTR:
			need(record.Ptr, dns.TypeSRV)
			need(record.Ptr, dns.TypeTXT)
		case *dns.SRV:
			need(record.Target, dns.TypeA, dns.TypeAAAA)
		}
	}
	return questions
}

// beacons returns one Beacon for each instance and target, sorted by name.
func (r *records) beacons() (beacons []Beacon) {
	for _, record := range r.heard {
		srv, ok := record.RR.(*dns.SRV)
		if !ok {
			continue
		}
		beacon := Beacon{
			Instance: unescape(dns.SplitDomainName(srv.Hdr.Name)[0]), Domain: r.domain,
			Host: strings.TrimSuffix(srv.Target, "."), Port: srv.Port,
		}
		if !slices.ContainsFunc(beacons, func(b Beacon) bool {
			return b.Instance == beacon.Instance && b.Host == beacon.Host && b.Port == beacon.Port
		}) {
			beacon.Addrs, beacon.Text = r.addresses(srv.Target), r.text(srv.Hdr.Name, record.from)
			beacons = append(beacons, beacon)
		}
	}
	slices.SortStableFunc(beacons, func(a, b Beacon) int { return strings.Compare(a.Instance, b.Instance) })
	return beacons
}

func (r *records) addresses(host string) (addrs []netip.Addr) {
	for _, record := range r.named(host, dns.TypeA, dns.TypeAAAA) {
		if addr, err := netip.ParseAddr(dns.Field(record.RR, 1)); err == nil && addr.IsLinkLocalUnicast() {
			addrs = append(addrs, addr.WithZone(record.zone))
		} else if err == nil {
			addrs = append(addrs, addr)
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return slices.Compact(addrs)
}

func (r *records) text(instance, from string) map[string]string {
	found := r.named(instance, dns.TypeTXT)
	if len(found) == 0 {
		return nil
	}
	txt, _ := found[max(0, slices.IndexFunc(found, func(record heardRecord) bool { return record.from == from }))].RR.(*dns.TXT)
	return pairsOf(cmp.Or(txt, new(dns.TXT)))
}

func pairsOf(txt *dns.TXT) map[string]string {
	pairs := map[string]string{}
	for _, pair := range txt.Txt {
		key, value, _ := strings.Cut(unescape(pair), "=")
		pairs[key] = value
	}
	return pairs
}
