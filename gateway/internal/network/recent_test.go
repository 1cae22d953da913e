package network

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStormListsTheAddressesOnceAndAChangeShowsSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recent recentAddresses
		listings, current := 0, netip.MustParseAddr("192.0.2.1")
		list := func() []netip.Addr {
			listings++
			return []netip.Addr{current}
		}
		for range 1000 {
			recent.get(list)
		}
		if listings != 1 {
			t.Errorf("1,000 hellos listed the addresses %d times, want once", listings)
		}
		current = current.Next()
		time.Sleep(2 * addressAge)
		if got := recent.get(list)[0]; got != current {
			t.Errorf("got %v after a change, want %v", got, current)
		}
	})
}
