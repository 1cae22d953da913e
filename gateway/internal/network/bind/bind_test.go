package bind

import (
	"net/netip"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
)

func hostWith(interfaces ...[]string) (n network) {
	for _, addrs := range interfaces {
		var prefixes []netip.Prefix
		for _, addr := range addrs {
			prefixes = append(prefixes, netip.MustParsePrefix(addr))
		}
		n.add(prefixes)
	}
	return n
}

func TestLANServesOnlyWhoIsNear(t *testing.T) {
	public, tailscale := []string{"203.0.113.5/24", "2001:db8:1::5/64"}, []string{"100.101.1.1/32", "fd7a:115c:a1e0::1/128"}
	for _, c := range []struct {
		host   network
		remote string
		want   bool
	}{
		{hostWith(public), "192.168.7.7", true},
		{hostWith(public), "fe80::1", true},
		{hostWith(public), "203.0.113.77", true},
		{hostWith(public), "2001:db8:1::77", true},
		{hostWith(public), "198.51.100.1", false},
		{hostWith(public), "2001:db8:2::1", false},
		{hostWith(public), "100.101.1.2", false},
		{hostWith(public, tailscale), "100.101.1.2", true},
	} {
		p := &Port{options: Options{Bind: config.Bind{config.BindLAN}}, network: networkCache{read: time.Now().Add(time.Hour), latest: c.host}}
		if got := p.serves(netip.MustParseAddr("203.0.113.5"), netip.MustParseAddr(c.remote)); got != c.want {
			t.Errorf("serves %s = %t", c.remote, got)
		}
	}
}

func TestCarrierNATIsNoTailnet(t *testing.T) {
	host := hostWith([]string{"100.72.0.5/24"}, []string{"100.101.1.1/32", "fd7a:115c:a1e0::1/128"})
	for local, want := range map[string]bool{"100.72.0.5": false, "100.101.1.1": true} {
		if got := host.throughTailnet(netip.MustParseAddr(local), netip.MustParseAddr("100.72.0.9")); got != want {
			t.Errorf("a connection to %s: through the tailnet = %t", local, got)
		}
	}
}
