// Package client is the Go library for nodes. A [Node] pairs, pins the
// gateway's certificate, reconnects by itself, and runs what it is asked to.
package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/nodegate/nodegate/frames"
)

const (
	firstRetry = 200 * time.Millisecond
	lastRetry  = 8 * time.Second
)

// ErrOffline is the error of a Call or Emit while the node is not connected.
var ErrOffline = errors.New("not connected to the gateway")

// Credentials are what a node must keep to get in again.
type Credentials struct {
	Token string `json:"token,omitempty"`
	// Fingerprint pins the gateway's certificate. If it is empty, the first
	// gateway that lets the node in is pinned.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Address is where the gateway is, or was last found: host:port.
	Address string `json:"address,omitempty"`
	// TailnetDNS is the gateway's MagicDNS name, if it has told one.
	TailnetDNS string `json:"tailnetDns,omitempty"`
}

// Config describes a node. Only Declaration.NodeID and Address are required.
//
// Locate, Save, OnEvent and OnState are called in order and one at a time, on
// the goroutine of Run. Each may use Call, Emit and Declare. Call and Emit
// return ErrOffline before the Online state and once the connection has ended.
type Config struct {
	Declaration frames.Declaration
	Credentials
	// Plaintext connects without TLS. A node never falls back to it by itself.
	Plaintext bool
	// Invite is the secret of a join URL. It pairs without an approval.
	Invite string
	// InviteAddresses are the join URL's addresses. They are tried when Address
	// fails, but only while the node has an Invite and no Token.
	InviteAddresses []string
	// Locate yields further addresses to try when Address fails. They are used
	// only with a Fingerprint, so that the token goes to nobody else.
	Locate func(context.Context, Credentials) iter.Seq[string]

	// Save gets the Credentials whenever they have worked. If it fails, Run does.
	Save   func(Credentials) error
	Handle Handler
	// HandleStream, if set, is used in place of Handle.
	HandleStream StreamHandler
	// OnEvent gets the gateway's events, and may keep the payload. While a callback
	// runs they wait, up to 16 MiB; then the connection ends with ErrSlowCallback.
	// Those that wait are delivered before the Offline state, unless Run's ctx ends.
	OnEvent func(name string, payload []byte)
	OnState func(State)

	// WorkTime tells the gateway how long a command may take, so that callers wait
	// as long by default. It is up to the handler to keep to it.
	WorkTime time.Duration
	// FinishOffline keeps a handler's ctx alive when the connection is lost. The
	// node reconnects meanwhile, and the result is discarded.
	FinishOffline bool
	// MaxRunning bounds the handlers that run at once, across connections; 0 is no
	// bound. Up to 1,024 more invokes, or 32 MiB, wait and start in order. One whose
	// caller or connection has gone never starts.
	MaxRunning int
	// Unqueued are quick commands that MaxRunning neither counts nor holds up.
	Unqueued []string
	// MaxStreams, if above 0, offers streamed invokes, which reach HandleStream with
	// an [Invocation.Stream]. That many run at once, in places and a queue of their own.
	MaxStreams int
}

// Phase is how far a node has come.
type Phase int

// The phases.
const (
	Offline Phase = iota
	AwaitingApproval
	Online
)

// State is a change in the connection, to show to a person.
type State struct {
	Phase   Phase
	Address string
	// Fingerprint is that of the certificate that the gateway presented.
	Fingerprint string
	ServerName  string // when Online
	Err         error  // when Offline
}

// Node is one node, safe for concurrent use.
type Node struct {
	config          Config // Its Credentials and Invite belong to Run.
	scheduler       *scheduler
	streamScheduler *scheduler
	reporter        *reporter

	mu          sync.Mutex
	declaration frames.Declaration
	session     *session // nil unless online
}

// New returns a Node, which does nothing until Run.
func New(config Config) *Node {
	n := &Node{config: config, declaration: config.Declaration, reporter: newReporter()}
	n.scheduler = newScheduler(config.MaxRunning, n.run)
	n.streamScheduler = newScheduler(config.MaxStreams, n.run)
	return n
}

func (n *Node) streams() bool { return n.config.MaxStreams > 0 && n.config.HandleStream != nil }

// permanent marks a failure that trying again cannot mend.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Run keeps the node connected, and returns nil once ctx has ended and every
// Handler and callback has returned. It fails only where trying again is of no
// use: a refused invite, a wrong certificate before pairing, or a failed Save.
func (n *Node) Run(ctx context.Context) error {
	defer n.scheduler.wait()
	defer n.streamScheduler.wait()
	ctx, stopHandlers := context.WithCancel(ctx)
	defer stopHandlers()
	for retry := firstRetry; ; retry = min(2*retry, lastRetry) {
		s, err := n.connect(ctx)
		if err == nil {
			began := time.Now()
			err = n.serve(ctx, s)
			if s.welcomed && time.Since(began) > lastRetry {
				retry = firstRetry
			}
		}
		if ctx.Err() != nil {
			return nil
		}
		if _, final := errors.AsType[permanent](err); final {
			return err
		}
		n.report(State{Phase: Offline, Address: n.config.Address, Err: err})
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(retry/2 + rand.N(retry/2)): //nolint:gosec // It only spreads out a storm.
		}
	}
}

// connect returns the first of the gateway's addresses that works.
func (n *Node) connect(ctx context.Context) (*session, error) {
	tried := []string{n.config.Address}
	s, err := dial(ctx, n.config.Address, n.config.Fingerprint, n.config.Plaintext)
	if err == nil {
		return s, nil
	}
	for address := range n.otherAddresses(ctx) {
		if slices.Contains(tried, address) {
			continue
		}
		tried = append(tried, address)
		found, otherErr := dial(ctx, address, n.config.Fingerprint, n.config.Plaintext)
		if otherErr == nil {
			return found, nil
		}
		if errors.Is(otherErr, ErrWrongCertificate) {
			n.report(State{Phase: Offline, Address: address, Err: otherErr})
			err = otherErr
		}
	}
	if errors.Is(err, ErrWrongCertificate) && n.config.Token == "" {
		return nil, permanent{err}
	}
	return nil, err
}

// otherAddresses yields where else the node may go without risk to its token.
func (n *Node) otherAddresses(ctx context.Context) iter.Seq[string] {
	return func(yield func(string) bool) {
		if n.config.Invite != "" && n.config.Token == "" {
			for _, address := range n.config.InviteAddresses {
				if !yield(address) {
					return
				}
			}
		}
		if n.config.Locate != nil && n.config.Fingerprint != "" && !n.config.Plaintext {
			n.config.Locate(ctx, n.config.Credentials)(yield)
		}
	}
}

func (n *Node) report(state State) {
	if n.config.OnState != nil {
		n.config.OnState(state)
	}
}

func (n *Node) save(credentials Credentials) error {
	n.config.Credentials = credentials
	if n.config.Save == nil {
		return nil
	}
	if err := n.config.Save(credentials); err != nil {
		return permanent{err}
	}
	return nil
}

// Declare changes what the node says of itself, except its id. New commands
// wait for the operator's approval.
func (n *Node) Declare(declaration frames.Declaration) {
	n.mu.Lock()
	declaration.NodeID = n.declaration.NodeID
	n.declaration = declaration
	s := n.session
	n.mu.Unlock()
	if s != nil {
		n.sendDeclaration(s)
	}
}

// sendDeclaration says hello again if the declaration has changed. A gateway
// answers each hello with an event, so a Declare in OnEvent would otherwise loop.
func (n *Node) sendDeclaration(s *session) {
	s.declaring.Lock()
	defer s.declaring.Unlock()
	declaration, _ := n.current()
	text := snapshot(declaration)
	if text == s.declared {
		return
	}
	s.declared = text
	_ = s.send(n.hello(declaration, s.token)) // If this fails, the next connection says it.
}

// snapshot returns a text that is the same for equal declarations. Unlike a copy
// of the struct, it shares no slice or map that the caller may change later.
func snapshot(declaration frames.Declaration) string { return fmt.Sprintf("%#v", declaration) }

func (n *Node) current() (frames.Declaration, *session) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.declaration, n.session
}

// Emit sends an event with a JSON payload. The gateway does not acknowledge it,
// as it does a [Node.Report].
func (n *Node) Emit(name string, payload []byte) error {
	if _, s := n.current(); s != nil {
		return s.send(&frames.Frame{Type: frames.TypeEvent, Event: name, Payload: frames.PayloadOf(payload)})
	}
	return ErrOffline
}

// Call calls a method of the gateway. Params and the result are JSON. A refusal
// is a [frames.Error].
func (n *Node) Call(ctx context.Context, method string, params []byte) ([]byte, error) {
	if _, s := n.current(); s != nil {
		return s.call(ctx, method, params)
	}
	return nil, ErrOffline
}
