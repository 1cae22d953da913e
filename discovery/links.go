package discovery

import (
	"errors"
	"net"
	"net/netip"
	"regexp"
	"slices"
)

// virtualLink matches the interfaces behind which there are only containers,
// virtual machines or a tunnel.
var virtualLink = regexp.MustCompile(`^(docker|br-[0-9a-f]{12}$|virbr|lx[cd]br|incusbr|cni|podman|flannel|cali|vmnet|vboxnet|tailscale|utun|awdl|llw|vEthernet \((WSL|Default))`)

var errNoLink = errors.New("no network interface with multicast has an address that can be used")

// link is a network on which mDNS is spoken.
type link struct {
	net.Interface
	addrs []netip.Addr
	// partial is set if the interface has further addresses, not to be offered.
	partial bool
}

// LocalAddresses returns one usable address of each real network, IPv4 if it
// has one.
func LocalAddresses(usable func(netip.Addr) bool) (addrs []netip.Addr) {
	links, _ := linksWith(net.FlagUp|net.FlagRunning, net.FlagLoopback, usable) // No links, no addresses.
	for _, l := range links {
		addrs = append(addrs, slices.MinFunc(l.addrs, netip.Addr.Compare))
	}
	return addrs
}

// findLinks returns the real networks that have multicast, each with its
// usable addresses.
func findLinks(usable func(netip.Addr) bool) ([]link, error) {
	return linksWith(net.FlagUp|net.FlagRunning|net.FlagMulticast, net.FlagLoopback|net.FlagPointToPoint, usable)
}

func linksWith(wanted, unwanted net.Flags, usable func(netip.Addr) bool) ([]link, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var links []link
	for _, candidate := range interfaces {
		if candidate.Flags&(wanted|unwanted) != wanted || virtualLink.MatchString(candidate.Name) {
			continue
		}
		l := link{Interface: candidate}
		addrs, _ := candidate.Addrs() // An interface that just went away has none.
		for _, addr := range addrs {
			switch prefix, err := netip.ParsePrefix(addr.String()); {
			case err != nil:
			case !usable(prefix.Addr()):
				l.partial = true
			// Every port of a bridge has a link-local IPv6 address, and is no network.
			case prefix.Addr().Is4() || !prefix.Addr().IsLinkLocalUnicast():
				l.addrs = append(l.addrs, prefix.Addr())
			}
		}
		if l.addrs != nil {
			links = append(links, l)
		}
	}
	if links == nil {
		return nil, errNoLink
	}
	return links, nil
}

func sameLinks(a, b []link) bool {
	return slices.EqualFunc(a, b, func(a, b link) bool {
		return a.Index == b.Index && a.partial == b.partial && slices.Equal(a.addrs, b.addrs)
	})
}
