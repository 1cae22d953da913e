package bridge

import (
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/audit"
	"github.com/nodegate/nodegate/gateway/fleet"
	"github.com/nodegate/nodegate/gateway/hint"
	"github.com/nodegate/nodegate/pairing"
)

// stranger is the state of a connection that has not authenticated.
type stranger struct {
	applicant pairing.Applicant
	opened    int64
	deadline  atomic.Int64 // never while a request is pending
	held      atomic.Bool  // a refusal is due after holdSilence
}

const never = math.MaxInt64

func newStranger(c *conn) *stranger {
	s := &stranger{opened: c.server.now()}
	s.applicant = pairing.Applicant{Opened: time.Now(), Approved: c.admit, Refused: c.refused}
	s.deadline.Store(s.opened + int64(firstFrameTime))
	return s
}

func (s *stranger) pending() bool { return s.deadline.Load() == never }

// spoke gives a stranger its full time, now that it has sent a valid frame.
func (c *conn) spoke() {
	if s := c.stranger.Load(); s != nil {
		s.deadline.CompareAndSwap(s.opened+int64(firstFrameTime), s.opened+int64(strangerTime))
	}
}

// hello may come again on a live connection. If it fails then, the connection
// stays who it was.
func (c *conn) hello(f *frames.Frame) {
	c.spoke()
	claim := pairing.Declaration(f.Declaration)
	node, err := c.server.Registry.Hello(claim, f.Token, c.origin)
	if err == nil {
		c.admit(node, "")
		return
	}
	if s := c.stranger.Load(); s != nil && errors.Is(err, pairing.ErrTokenUnknown) {
		err = c.server.Registry.OfferToken(&s.applicant, claim, f.Token)
	}

	id := strings.TrimSpace(claim.NodeID)
	switch {
	case errors.Is(err, pairing.ErrNoNodeID):
		c.malformed(err.Error())
	case errors.Is(err, pairing.ErrNotPaired): // The usual first step of pairing.
		c.sendError(frames.CodeNotPaired, "pairing required")
	case errors.Is(err, pairing.ErrTokenMissing):
		c.refuse(id, "no-token", "%.80q: %v", id, err)
		c.sendError(frames.CodeUnauthorized, "pairing required")
	case errors.Is(err, pairing.ErrTLSRequired):
		c.refuse(id, "tls-required", "%.80q: %v; to allow that, run: %s", id, err, hint.Command("nodes grant --plaintext", id))
		c.dismiss(endExplained, frames.CodeTLSRequired, "this node paired over TLS and must connect with TLS")
	case errors.Is(err, pairing.ErrTokenUnknown):
		c.refuse(id, "bad-token", "%.80q: %v", id, err)
		c.sendError(frames.CodeUnauthorized, "invalid token")
	default:
		c.refuseBlocked(id, err)
		c.sendError(frames.CodeUnauthorized, "invalid token")
	}
}

func (c *conn) refuseBlocked(id string, err error) {
	c.refuse(id, "blocked", "%.80q: %v; to let it ask again, run: %s", id, err, hint.Command("nodes unblock", id))
}

func (c *conn) pairRequest(f *frames.Frame) {
	c.spoke()
	s, claim := c.stranger.Load(), pairing.Declaration(f.Declaration)
	if s == nil {
		c.malformed("this connection is already authenticated")
		return
	}
	if f.Invite != "" {
		c.redeem(s, f.Invite, claim)
		return
	}
	// The deadline goes first, since the answer may come before Ask returns.
	deadline := s.deadline.Swap(never)
	err := c.server.Registry.Ask(&s.applicant, claim)
	switch {
	case err == nil:
		// No ping may precede the answer, so TCP must notice a vanished peer.
		if tcp, ok := c.socket.(*net.TCPConn); ok {
			_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true})
		}
	case errors.Is(err, pairing.ErrHeld):
		c.refuseBlocked(strings.TrimSpace(claim.NodeID), err)
		c.hold(s)
	default:
		s.deadline.Store(deadline)
		c.malformed(err.Error())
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
				if c.link.Load() == nil && !s.pending() {
					c.sendError(frames.CodeUnauthorized, pairing.ErrRejected.Error())
				}
			}
		})
	}
}

func (c *conn) redeem(s *stranger, secret string, claim pairing.Declaration) {
	node, token, err := c.server.Registry.Redeem(&s.applicant, secret, claim)
	if err == nil {
		c.server.Trail.Record(audit.Event{
			Kind: audit.KindApproved, NodeID: node.NodeID, Address: c.origin.Addr.String(), Reason: "invite",
			Message: fmt.Sprintf("%.80q paired by invite from %s, with %q", node.Name(), c.origin.Addr, node.Granted),
		})
		c.admit(node, token)
		return
	}
	c.refuse(strings.TrimSpace(claim.NodeID), "invite", "%.80q: %v", claim.NodeID, err)
	code := frames.CodeUnavailable
	if _, invalid := errors.AsType[*pairing.InvalidError](err); invalid || errors.Is(err, pairing.ErrInviteUnknown) || errors.Is(err, pairing.ErrNoNodeID) {
		code = frames.CodeForbidden
	}
	c.dismiss(endExplained, code, err.Error())
}

func (c *conn) refused(reason error) {
	if s := c.stranger.Load(); s != nil {
		s.deadline.Store(c.server.now() + int64(strangerTime))
	}
	if errors.Is(reason, pairing.ErrCrowdedOut) {
		c.dismiss(fleet.Ending{Reason: "crowded-out", Text: reason.Error()}, frames.CodeUnavailable, reason.Error())
	} else {
		c.sendError(frames.CodeUnauthorized, reason.Error())
	}
}

// Welcome implements [fleet.Conn].
func (c *conn) Welcome(node *pairing.Node) frames.Welcome {
	return c.server.Welcome(node, c.socket.LocalAddr())
}

// admit lets the connection in as node, handing over its token if that is new.
func (c *conn) admit(node *pairing.Node, newToken string) {
	c.identity.Lock()
	defer c.identity.Unlock()
	if c.ending.Load() != nil {
		return
	}
	var greeting []byte
	if newToken != "" {
		greeting = (&frames.Frame{Type: frames.TypePairOK, Token: newToken}).Line()
	}
	greeting = (&frames.Frame{Type: frames.TypeHelloOK, Welcome: c.Welcome(node)}).Append(greeting)

	link := c.link.Load()
	if link != nil && link.NodeID == node.NodeID && link.Node() != nil {
		c.Send(greeting)
		c.server.Handler.Greet(link)
		return
	}
	if link != nil {
		c.detach(link, endSwitched)
	}
	link, err := c.server.Fleet.Attach(node, c.origin, c, func(link *fleet.Link) {
		c.link.Store(link)
		c.liveness.lastRead.Store(c.server.now())
		c.Send(greeting)
	})
	if err != nil {
		c.dismiss(fleet.Revoked, frames.CodeUnauthorized, "invalid token")
		return
	}
	if s := c.stranger.Swap(nil); s != nil {
		c.server.Registry.Leave(&s.applicant)
		c.server.lobby.leave(c)
	}
	c.server.Handler.Greet(link)
}
