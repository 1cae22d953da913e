package discovery

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// Domain is where apps look for a gateway beyond their own network.
const Domain = "clawdbot.internal."

const zoneTTL = 60

// Zone is the records of Domain. The SOA comes first.
type Zone []dns.RR

// NewZone returns the zone of a gateway that is reached at addrs. Its names are
// the original's, under which apps have stored their pins.
func NewZone(advert Advert, addrs []netip.Addr, changed time.Time) Zone {
	header := func(name string, rrtype uint16) dns.RR_Header {
		return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: zoneTTL}
	}
	server, host := "ns1."+Domain, machineLabel()+"."+Domain
	zone := Zone{
		&dns.SOA{
			Hdr: header(Domain, dns.TypeSOA), Ns: server, Mbox: "hostmaster." + Domain,
			Serial: uint32(changed.Unix()), Refresh: 7200, Retry: 3600, Expire: 1209600, Minttl: zoneTTL, //nolint:gosec // Serials wrap.
		},
		&dns.NS{Hdr: header(Domain, dns.TypeNS), Ns: server},
	}
	offer := func(b brand, suffix string) {
		service := b.service + "." + Domain
		instance := machineLabel() + suffix + "." + service
		zone = append(zone,
			&dns.PTR{Hdr: header(service, dns.TypePTR), Ptr: instance},
			&dns.SRV{Hdr: header(instance, dns.TypeSRV), Port: advert.Port, Target: host},
			&dns.TXT{Hdr: header(instance, dns.TypeTXT), Txt: advert.text(b, false)})
	}
	offer(clawdbot, "-bridge")
	if advert.OpenClaw {
		offer(openClaw, "-gateway")
	}
	for _, addr := range addrs {
		zone = append(zone, addressRecord(header(host, 0), addr), addressRecord(header(server, 0), addr))
	}
	return dns.Dedup(zone, nil) // The machine may be called ns1.
}

// String returns the zone as a zone file.
func (z Zone) String() string {
	text := "$ORIGIN " + Domain + "\n"
	for _, record := range z {
		text += record.String() + "\n"
	}
	return text
}

// answer answers from the zone alone, and never recurses.
func (z Zone) answer(query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	if len(query.Question) != 1 || query.Opcode != dns.OpcodeQuery {
		return reply.SetRcode(query, dns.RcodeFormatError)
	}
	q := query.Question[0]
	if !dns.IsSubDomain(Domain, q.Name) || q.Qclass != dns.ClassINET || q.Qtype == dns.TypeAXFR || q.Qtype == dns.TypeIXFR {
		return reply.SetRcode(query, dns.RcodeRefused)
	}
	reply.Authoritative, reply.Rcode = true, dns.RcodeNameError
	for _, record := range z {
		name, rrtype := record.Header().Name, record.Header().Rrtype
		if dns.IsSubDomain(q.Name, name) { // A name exists if any below it does.
			reply.Rcode = dns.RcodeSuccess
		}
		if strings.EqualFold(name, q.Name) && (rrtype == q.Qtype || q.Qtype == dns.TypeANY) {
			reply.Answer = append(reply.Answer, record)
		}
	}
	if reply.Answer == nil {
		reply.Ns = z[:1:1]
	}
	return reply
}

// ServeZone answers queries over UDP and TCP until ctx ends or a socket fails,
// and closes both. It asks for the zone at each query.
func ServeZone(ctx context.Context, packets net.PacketConn, listener net.Listener, zone func() Zone) error {
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply, size := zone().answer(query), dns.MinMsgSize
		if edns := query.IsEdns0(); edns != nil {
			size = max(size, min(int(edns.UDPSize()), 1232))
			reply.SetEdns0(1232, false)
		}
		if w.LocalAddr().Network() == "tcp" {
			size = dns.MaxMsgSize
		}
		reply.Truncate(size)
		_ = w.WriteMsg(reply) // The client asks again.
	})
	ctx, stop := context.WithCancelCause(ctx)
	var serving sync.WaitGroup
	for _, server := range []*dns.Server{{PacketConn: packets, Handler: handler}, {Listener: listener, Handler: handler}} {
		serving.Go(func() { stop(server.ActivateAndServe()) })
	}
	<-ctx.Done()
	err := errors.Join(context.Cause(ctx), packets.Close(), listener.Close())
	serving.Wait()
	stop(nil)
	return err
}

var brandSuffix = regexp.MustCompile(` \(Clawd(bot|is)\)$`)

// NameInZone returns the gateway's name from a zone file, or "".
func NameInZone(file io.Reader) string {
	parser := dns.NewZoneParser(file, Domain, "")
	for record, ok := parser.Next(); ok; record, ok = parser.Next() {
		if txt, isText := record.(*dns.TXT); isText {
			return brandSuffix.ReplaceAllString(pairsOf(txt)["displayName"], "")
		}
	}
	return ""
}
