// Package tailnet is the gateway's place in a Tailscale network: either that of
// the host's tailscaled, or a node of its own through tsnet.
package tailnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"tailscale.com/client/local"
	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/tsnet"
)

const (
	// How often the state is asked for while the tailnet is down, and up.
	waitInterval   = 250 * time.Millisecond
	steadyInterval = 3 * time.Second
	askTime        = time.Second
)

// State is where a gateway stands in a tailnet.
type State struct {
	Addrs   []netip.Addr
	DNSName string // empty without MagicDNS
	// Problem says why there are no Addrs.
	Problem string
}

// Identity is what Tailscale vouches for about a peer.
type Identity struct {
	Machine string
	User    string
}

// Tailnet follows one tailnet, and is safe for concurrent use. It has no
// addresses until Run has seen some.
type Tailnet struct {
	name string
	log  *zap.Logger
	// optional is set if nothing depends on it, so that its absence is no news.
	optional bool
	embedded *tsnet.Server // nil for the host's

	mu       sync.Mutex
	client   *local.Client
	state    State
	changed  chan struct{} // closed and replaced when state changes
	failures map[string]error
}

func newTailnet(name string, log *zap.Logger) *Tailnet {
	return &Tailnet{name: name, log: log, state: State{Problem: "starting"}, changed: make(chan struct{}), failures: map[string]error{}}
}

// Name returns the word for it in a bind.
func (t *Tailnet) Name() string { return t.name }

// Run keeps the State up to date until ctx ends.
func (t *Tailnet) Run(ctx context.Context) {
	if t.embedded != nil {
		if err := t.startEmbedded(); err != nil {
			t.update(State{Problem: fmt.Sprintf("cannot start (%v); mend that and restart", err)})
			return
		}
		defer t.embedded.Close()
	}
	for pause := waitInterval; ; pause = min(pause*3/2, steadyInterval) {
		state := t.Look(ctx)
		if ctx.Err() != nil {
			return
		}
		t.update(state)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// Look asks for the state once. An embedded node must be running for that.
func (t *Tailnet) Look(ctx context.Context) State {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	if t.embedded != nil {
		return t.lookAtEmbedded(ctx)
	}
	return t.lookAtHost(ctx)
}

func stateOf(status *ipnstate.Status) State {
	switch {
	case status.AuthURL != "" && status.BackendState != ipn.Running.String():
		return State{Problem: "waiting for a login at " + status.AuthURL}
	case status.BackendState != ipn.Running.String(): // It goes on reporting its addresses.
		return State{Problem: strings.Join(append([]string{"waiting for Tailscale, whose state is " + status.BackendState}, status.Health...), "; ")}
	}
	state := State{Addrs: slices.SortedFunc(slices.Values(status.TailscaleIPs), netip.Addr.Compare)}
	if status.Self != nil && status.CurrentTailnet != nil && status.CurrentTailnet.MagicDNSEnabled {
		state.DNSName = strings.TrimSuffix(status.Self.DNSName, ".")
	}
	return state
}

func (t *Tailnet) update(state State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if state.DNSName == t.state.DNSName && state.Problem == t.state.Problem && slices.Equal(state.Addrs, t.state.Addrs) {
		return
	}
	t.state = state
	close(t.changed)
	t.changed = make(chan struct{})
	if state.Problem == "" {
		t.log.Info(t.name + ": " + state.summary())
	} else if !t.optional {
		t.log.Warn(t.name + ": " + state.Problem)
	}
}

func (s State) summary() string {
	return strings.TrimSpace(fmt.Sprintf("up at %v %s", s.Addrs, s.DNSName))
}

// State returns the latest state.
func (t *Tailnet) State() State {
	state, _ := t.watch()
	return state
}

func (t *Tailnet) watch() (State, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state, t.changed
}

// Status says where the gateway is in the tailnet, or what is in the way. It
// says nothing of a tailnet that is neither there nor needed.
func (t *Tailnet) Status() (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.state.Problem != "" && t.optional:
		return "", nil
	case t.state.Problem != "":
		return "", errors.New(t.state.Problem)
	case len(t.failures) > 0:
		return "", fmt.Errorf("%s, but %w", t.state.summary(), t.failures[slices.Sorted(maps.Keys(t.failures))[0]])
	}
	return t.state.summary(), nil
}

// WhoIs returns who has an address in the tailnet, or nil.
func (t *Tailnet) WhoIs(ctx context.Context, addr netip.Addr) *Identity {
	t.mu.Lock()
	client, up := t.client, t.state.Problem == ""
	t.mu.Unlock()
	if !up {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	who, err := client.WhoIs(ctx, addr.String())
	if err != nil || who.Node == nil || who.UserProfile == nil {
		return nil
	}
	return &Identity{Machine: strings.TrimSuffix(who.Node.Name, "."), User: cmp.Or(strings.Join(who.Node.Tags, ","), who.UserProfile.LoginName)}
}

// Listen listens on one of the tailnet's addresses. Config applies only to the
// host's, where the sockets are the kernel's.
func (t *Tailnet) Listen(config net.ListenConfig, address netip.AddrPort) (net.Listener, error) {
	if t.embedded != nil {
		return t.embedded.Listen("tcp", address.String())
	}
	return config.Listen(context.Background(), "tcp", address.String())
}

// ListenPacket listens for UDP on one of the tailnet's addresses.
func (t *Tailnet) ListenPacket(address netip.AddrPort) (net.PacketConn, error) {
	if t.embedded != nil {
		return t.embedded.ListenPacket("udp", address.String())
	}
	return net.ListenPacket("udp", address.String())
}
