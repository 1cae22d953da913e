package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/flow"
)

const (
	dialTime     = 5 * time.Second
	pingInterval = 10 * time.Second
	// silenceTime is how long a gateway may say nothing: two pings and a bit.
	silenceTime = 25 * time.Second
	// approvalTime outlasts a request at the gateway.
	approvalTime = 6 * time.Minute
)

// ErrWrongCertificate means that whoever answered is not the pinned gateway.
// Nothing was sent to it.
var ErrWrongCertificate = errors.New("the certificate is not the pinned one")

// session is one connection.
type session struct {
	net.Conn    // socket, or TLS over it
	socket      *frames.Socket
	address     string
	fingerprint string
	done        chan struct{}
	closed      atomic.Bool

	// Set by the handshake before the session is shared.
	token    string
	welcomed bool
	cancels  bool // The gateway has accepted frames.FeatureCancel.
	readings bool // The gateway has accepted frames.FeatureReadings.

	// declaring is held while a hello is sent, so that the newest is sent last.
	declaring sync.Mutex
	declared  string // the snapshot of the last hello

	// writing is held for each line. Unlike a mutex, a channel serves its waiters in order.
	writing chan struct{}
	// uploading is taken before writing, for a long line.
	uploading chan struct{}
	// uploadEnded excuses a silence: no pong can come while our ping is stuck
	// behind a long line.
	uploadEnded atomic.Int64

	mu      sync.Mutex
	lastID  int
	calls   map[frames.ID]chan<- response
	streams map[frames.ID]*Stream
}

type response struct {
	result []byte
	err    error
}

func newSession(conn net.Conn, address string) *session {
	flow.LimitUnsent(conn) // Or an answer would wait behind megabytes of a stream.
	socket := &frames.Socket{Conn: conn}
	return &session{
		Conn:      socket,
		socket:    socket,
		streams:   map[frames.ID]*Stream{},
		address:   address,
		done:      make(chan struct{}),
		uploading: make(chan struct{}, 1),
		writing:   make(chan struct{}, 1),
		calls:     map[frames.ID]chan<- response{},
	}
}

func dial(ctx context.Context, address, pin string, plaintext bool) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	s := newSession(socket, address)
	if plaintext {
		return s, nil
	}
	stream := tls.Client(s.socket, Pinned(address, pin, func(seen string) { s.fingerprint = seen }))
	if err := stream.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			err = fmt.Errorf("%s hung up on TLS: if that gateway has TLS switched off, connect in plaintext", address)
		}
		return nil, err
	}
	s.Conn = stream
	return s, nil
}

// Pinned returns TLS settings that accept only the certificate with that
// fingerprint, or any if it is empty. They call saw with the one presented.
func Pinned(address, pin string, saw func(fingerprint string)) *tls.Config {
	return &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // The pin takes the place of a chain.
		VerifyConnection: func(state tls.ConnectionState) error {
			seen := frames.Fingerprint(state.PeerCertificates[0].Raw)
			saw(seen)
			if pin != "" && pin != seen {
				return fmt.Errorf("%w: %s has %s, not %s", ErrWrongCertificate, address, seen, pin)
			}
			return nil
		},
	}
}

// ParseFingerprint accepts a pin in either case, with or without colons.
func ParseFingerprint(text string) (string, error) {
	pin := strings.NewReplacer("sha256", "", ":", "", " ", "", "-", "").Replace(strings.ToLower(strings.TrimSpace(text)))
	if len(pin) != 64 || strings.Trim(pin, "0123456789abcdef") != "" {
		return "", fmt.Errorf("%q is not a fingerprint, which has 64 hex digits", text)
	}
	return pin, nil
}

// Close ends the connection. Invokes of it that are queued never start.
func (s *session) Close() error {
	s.closed.Store(true)
	return s.Conn.Close()
}

func (s *session) call(ctx context.Context, method string, params []byte) ([]byte, error) {
	answer := make(chan response, 1)
	s.mu.Lock()
	s.lastID++
	id := frames.ID(strconv.Itoa(s.lastID))
	s.calls[id] = answer
	s.mu.Unlock()
	defer s.settle(id, response{})

	if err := s.send(&frames.Frame{Type: frames.TypeRequest, ID: id, Method: method, Params: frames.PayloadOf(params)}); err != nil {
		return nil, err
	}
	select {
	case r := <-answer:
		return r.result, r.err
	case <-s.done:
		return nil, ErrOffline
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *session) answered(f *frames.Frame) {
	if f.OK {
		s.settle(f.ID, response{result: f.Payload.Take()})
	} else {
		s.settle(f.ID, response{err: cmp.Or(f.Error, frames.Errorf(frames.CodeUnavailable, "the gateway gave no reason"))})
	}
}

func (s *session) settle(id frames.ID, r response) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if answer := s.calls[id]; answer != nil {
		delete(s.calls, id)
		answer <- r
	}
}

func (s *session) keepAlive(ctx context.Context) {
	tick := time.NewTicker(pingInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			_ = s.send(&frames.Frame{Type: frames.TypePing, ID: "keepalive"}) // The reader reports a failure.
		}
	}
}
