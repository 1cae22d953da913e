package discovery

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/miekg/dns"
)

func TestInstanceNames(t *testing.T) {
	for _, c := range []struct {
		name   string
		number int
		want   string
	}{
		{" Living  Room ", 1, "Living Room (Clawdbot)"},
		{"my clawdbot.", 1, "my clawdbot"},
		{"pi", 2, "pi (Clawdbot) (2)"},
		{"x" + strings.Repeat("ü", 100), 1, "x" + strings.Repeat("ü", 25) + " (Clawdbot)"},
	} {
		got := Advert{Name: c.name}.instance(clawdbot, c.number)
		if got != c.want || len(got) > maxLabel || !utf8.ValidString(got) || unescape(escapeLabel(got)) != got {
			t.Errorf("instance of %q = %q, want %q", c.name, got, c.want)
		}
	}
}

func TestWideAreaFromResponderToBrowser(t *testing.T) {
	packets, err := net.ListenPacket("udp", "127.0.0.1:0")
	listener, tcpErr := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(err, tcpErr); err != nil {
		t.Fatal(err)
	}
	advert := Advert{Name: `B"üro C:\new\123`, ID: "abc", Port: 18790, Fingerprint: strings.Repeat("ab", 32), OpenClaw: true}
	addrs := []netip.Addr{netip.MustParseAddr("100.64.0.1"), netip.MustParseAddr("fd7a:115c:a1e0::1")}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		done <- ServeZone(ctx, packets, listener, func() Zone { return NewZone(advert, addrs, time.Now()) })
	}()
	defer func() { cancel(); <-done }() //nolint:errcheck // The test has checked what it did.

	beacons, err := BrowseWideArea(ctx, packets.LocalAddr().String(), 30*time.Second)
	if err != nil || len(beacons) != 1 {
		t.Fatalf("got %v, %v; want one beacon", beacons, err)
	}
	if b := beacons[0]; b.Name() != advert.Name || b.Fingerprint() != advert.Fingerprint || b.Port != advert.Port || !reflect.DeepEqual(b.Addrs, addrs) {
		t.Errorf("got %+v", b)
	}
	for name, want := range map[string]int{
		"example.com.": dns.RcodeRefused, "notclawdbot.internal.": dns.RcodeRefused,
		"nobody.clawdbot.internal.": dns.RcodeNameError, "_TCP.Clawdbot.internal.": dns.RcodeSuccess,
	} {
		reply, err := dns.Exchange(new(dns.Msg).SetQuestion(name, dns.TypeA), packets.LocalAddr().String())
		if err != nil || reply.Rcode != want || reply.RecursionAvailable {
			t.Errorf("%s: got %v, %v; want %s", name, reply, err, dns.RcodeToString[want])
		}
	}
}

func TestTheZoneOffersOpenClawOnlyIfThatIsOn(t *testing.T) {
	for _, on := range []bool{true, false} {
		zone := NewZone(Advert{Name: "home", Port: 18790, Fingerprint: "ab", OpenClaw: on}, nil, time.Now()).String()
		for _, part := range []string{"-gateway._openclaw-gw._tcp." + Domain, `"gatewayPort=18790"`, `"gatewayTlsSha256=ab"`} {
			if strings.Contains(zone, part) != on {
				t.Errorf("with OpenClaw %t, %s is wrong in:\n%s", on, part, zone)
			}
		}
	}
}

func FuzzJoinURL(f *testing.F) {
	secret := strings.Repeat("0a", 16)
	f.Add("nodegate://192.168.1.5:18790,[fd00::1]:1/" + secret + secret + "/" + secret)
	f.Add(" nodegate://pi.local:1/plaintext/" + secret + "\n")
	f.Add("nodegate://pi/plaintext/" + secret)
	f.Add("nodegate://pi:1//" + secret)
	f.Fuzz(func(t *testing.T, text string) {
		j, err := ParseJoinURL(text)
		if err != nil {
			return
		}
		if j.String() != strings.TrimSpace(text) || len(j.Secret) != 32 || (j.Fingerprint == "") != strings.Contains(text, "/plaintext/") {
			t.Errorf("%q was read as %+v", text, j)
		}
	})
}
