package tailnet

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"go.uber.org/zap"
	"tailscale.com/client/local"
	"tailscale.com/net/tsaddr"

	"github.com/nodegate/nodegate/gateway/config"
)

// Host returns the tailnet of this machine's tailscaled, at its usual socket
// unless one is given. If it is not required, its absence goes unremarked.
func Host(socket string, required bool, log *zap.Logger) *Tailnet {
	t := newTailnet(config.BindTailnet, log)
	t.optional, t.client = !required, &local.Client{Socket: socket, UseSocketOnly: socket != ""}
	return t
}

func (t *Tailnet) lookAtHost(ctx context.Context) State {
	var own []netip.Addr
	for _, prefixes := range InterfacePrefixes() {
		own = append(own, Addresses(prefixes)...)
	}
	if own == nil && t.optional {
		return State{Problem: "there is none"}
	}
	status, err := t.client.StatusWithoutPeers(ctx)
	switch {
	case err != nil && own != nil: // Its interface is proof enough, though it tells no names.
		return State{Addrs: own}
	case err != nil:
		return State{Problem: `waiting for tailscaled, which does not answer: start Tailscale, or use the bind "tsnet"`}
	case !status.TUN:
		return State{Problem: `tailscaled runs without a network interface, so its addresses cannot be listened on: use the bind "tsnet"`}
	}
	state := stateOf(status)
	if own != nil { // A host without IPv6 still reports such an address.
		state.Addrs = slices.DeleteFunc(state.Addrs, func(addr netip.Addr) bool { return !slices.Contains(own, addr) })
	}
	return state
}

// InterfacePrefixes returns the addresses of each of the host's interfaces.
func InterfacePrefixes() (all [][]netip.Prefix) {
	interfaces, _ := net.Interfaces() // Then nothing is known to be near.
	for _, link := range interfaces {
		var prefixes []netip.Prefix
		addrs, _ := link.Addrs() // An interface that just went away has none.
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				prefixes = append(prefixes, prefix)
			}
		}
		all = append(all, prefixes)
	}
	return all
}

// Addresses returns those of one interface's addresses that are in a tailnet.
// Carriers use Tailscale's IPv4 range too, so only its IPv6 range proves one.
func Addresses(prefixes []netip.Prefix) (addrs []netip.Addr) {
	if !slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return tsaddr.TailscaleULARange().Contains(p.Addr()) }) {
		return nil
	}
	for _, prefix := range prefixes {
		if tsaddr.IsTailscaleIP(prefix.Addr()) {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs
}
