package bridge

import (
	"errors"
	"math"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/pairing"
)

// stranger is the state of a connection that has not authenticated.
type stranger struct {
	opened   int64
	deadline atomic.Int64 // never while a request is pending
	fillers  atomic.Int32 // see Wire.Filler
	held     atomic.Bool  // a refusal is due after holdSilence
}

const never = math.MaxInt64

func newStranger(c *conn) *stranger {
	s := &stranger{opened: c.server.now()}
	s.deadline.Store(s.opened + int64(firstFrameTime))
	return s
}

func (s *stranger) pending() bool { return s.deadline.Load() == never }

// extendDeadline gives a stranger its full time, now that it has sent a valid frame.
func (c *conn) extendDeadline() {
	if s := c.stranger.Load(); s != nil {
		s.deadline.CompareAndSwap(s.opened+int64(firstFrameTime), s.opened+int64(strangerTime))
	}
}

// offer is what a node has offered beyond the original protocol.
type offer struct {
	cancel   bool
	stream   bool
	readings bool
	workTime time.Duration
}

func (c *conn) noteOffer(f *frames.Frame) {
	if f.Features == nil && f.WorkTimeMs == 0 {
		c.offer.Store(nil)
		return
	}
	cancel := slices.Contains(f.Features, frames.FeatureCancel)
	c.offer.Store(&offer{
		cancel:   cancel,
		stream:   cancel && slices.Contains(f.Features, frames.FeatureStream),
		readings: slices.Contains(f.Features, frames.FeatureReadings),
		workTime: time.Duration(f.WorkTimeMs) * time.Millisecond,
	})
}

func (c *conn) offered() offer {
	if offer := c.offer.Load(); offer != nil {
		return *offer
	}
	return offer{}
}

func (c *conn) hello(f *frames.Frame) {
	c.extendDeadline()
	c.noteOffer(f)
	switch err := c.visitor.Hello(pairing.Declaration(f.Declaration), f.Token); {
	case err == nil, c.Ending():
	case errors.Is(err, pairing.ErrNoNodeID):
		c.malformed(err.Error(), 0)
	case errors.Is(err, pairing.ErrKeyedID):
		c.dismiss(endExplained, frames.CodeForbidden, err.Error())
	case errors.Is(err, pairing.ErrNotPaired):
		c.sendError(frames.CodeNotPaired, "pairing required")
	case errors.Is(err, pairing.ErrTokenMissing):
		c.sendError(frames.CodeUnauthorized, "pairing required")
	case errors.Is(err, pairing.ErrTLSRequired):
		c.dismiss(endExplained, frames.CodeTLSRequired, "this node paired over TLS and must connect with TLS")
	default:
		c.sendError(frames.CodeUnauthorized, "invalid token")
	}
}

func (c *conn) pairRequest(f *frames.Frame) {
	c.extendDeadline()
	s, claim := c.stranger.Load(), pairing.Declaration(f.Declaration)
	if s == nil {
		c.malformed("this connection is already authenticated", 0)
		return
	}
	c.noteOffer(f)
	if f.Invite != "" {
		c.redeem(claim, f.Invite)
		return
	}
	// The deadline goes first, since the answer may come before Ask returns.
	deadline := s.deadline.Swap(never)
	err := c.visitor.Ask(claim)
	switch {
	case err == nil:
		// No ping may precede the answer, so TCP must notice a vanished peer.
		if tcp, ok := c.socket.(*net.TCPConn); ok {
			_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true})
		}
	case errors.Is(err, pairing.ErrKeyedID):
		c.dismiss(endExplained, frames.CodeForbidden, err.Error())
	case errors.Is(err, pairing.ErrHeld):
		c.hold(s)
	default:
		s.deadline.Store(deadline)
		c.malformed(err.Error(), 0)
	}
}

// hold refuses after a silence, so that a client that asks again at once
// neither spins nor prompts.
func (c *conn) hold(s *stranger) {
	s.deadline.Store(min(c.server.now(), s.opened+int64(strangerTime)) + int64(holdSilence+lingerTime))
	if s.held.CompareAndSwap(false, true) {
		c.server.running.Go(func() {
			select {
			case <-c.done:
			case <-time.After(holdSilence):
				s.held.Store(false)
				if c.visitor.Link() == nil && !s.pending() {
					c.sendError(frames.CodeUnauthorized, pairing.ErrRejected.Error())
				}
			}
		})
	}
}

func (c *conn) redeem(claim pairing.Declaration, secret string) {
	err := c.visitor.Redeem(claim, secret)
	_, invalid := errors.AsType[*pairing.InvalidError](err)
	switch {
	case err == nil:
	case invalid, errors.Is(err, pairing.ErrInviteUnknown), errors.Is(err, pairing.ErrNoNodeID):
		c.dismiss(endExplained, frames.CodeForbidden, err.Error())
	default:
		c.dismiss(endExplained, frames.CodeUnavailable, err.Error())
	}
}

// Refuse implements [admit.Peer].
func (c *conn) Refuse(reason error) {
	if s := c.stranger.Load(); s != nil {
		s.deadline.Store(c.server.now() + int64(strangerTime))
	}
	if errors.Is(reason, pairing.ErrCrowdedOut) {
		c.dismiss(fleet.Ending{Reason: "crowded-out", Text: reason.Error()}, frames.CodeUnavailable, reason.Error())
	} else {
		c.sendError(frames.CodeUnauthorized, reason.Error())
	}
}

// Welcome implements [admit.Peer].
func (c *conn) Welcome(node *pairing.Node, newToken string) (send func()) {
	welcome := frames.Welcome{ServerName: c.server.Name, TailnetDNS: c.server.Places.TailnetName(), CanvasHostURL: c.CanvasURL(node)}
	if welcome.CanvasHostURL != "" {
		welcome.Surfaces = map[string]string{"canvas": welcome.CanvasHostURL}
	}
	var lines []byte
	if newToken != "" {
		lines = (&frames.Frame{Type: frames.TypePairOK, Token: newToken}).Line()
	}
	helloOK := frames.Frame{Type: frames.TypeHelloOK, Welcome: welcome}
	if c.offered().cancel {
		helloOK.Features = []string{frames.FeatureCancel}
	}
	if c.offered().stream {
		helloOK.Features = append(helloOK.Features, frames.FeatureStream)
	}
	if c.offered().readings {
		helloOK.Features = append(helloOK.Features, frames.FeatureReadings)
	}
	lines = helloOK.Append(lines)
	return func() { c.welcome(lines) }
}

func (c *conn) welcome(lines []byte) {
	c.liveness.lastRead.Store(c.server.now())
	if c.stranger.Swap(nil) != nil {
		c.server.lobby.Leave(c)
	}
	c.send(lines)
}
