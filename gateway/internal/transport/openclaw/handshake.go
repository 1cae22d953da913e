package openclaw

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/release"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/gateway/internal/transport/bridge"
	"github.com/nodegate/nodegate/pairing"
)

// plea is what Welcome needs of a connect that has been verified.
type plea struct {
	id    frames.ID
	token string
}

// handshake takes a stranger's message. It has one chance: anything but a good connect
// ends the socket.
func (s *session) handshake(f *frames.Frame, params *spool.Buffer) {
	text, _ := params.Bytes() // A stranger's message is short, and so in memory.
	c, refused := readConnect(text, s.nonce)
	switch {
	case s.plea.id != "":
		refused = invalidConnect("this socket waits for an approval")
	case f.Type != frames.TypeRequest || f.Method != "connect" || f.ID == "":
		refused = invalidConnect("invalid handshake: the first message must be the request connect")
	}
	if refused != nil {
		s.Visitor().Refused("", "bad-connect", "OpenClaw's handshake failed: %.300q", refused.Message)
		s.dismiss(f.ID, refused)
		return
	}
	s.plea, s.nodeID, s.protocol, s.isOperator = plea{f.ID, c.token()}, c.Device.ID, c.protocol(), c.Role == roleOperator
	if s.isOperator {
		refused = s.admitOperator(c)
	} else {
		refused = s.admitNode(c)
	}
	if refused != nil && s.Visitor().Link() == nil {
		s.Visitor().Withdraw() // Before the client hears of it, so that its retry finds the request free.
		s.dismiss(f.ID, refused)
	}
}

func (s *session) dismiss(id frames.ID, r *refusal) {
	s.Dismiss(slices.Concat(s.Response(id, nil, &r.Error), closeLine(r.status, r.Details["code"].(string))))
}

// admitNode tries the token, then the setup code, and else asks the operator.
func (s *session) admitNode(c *connect) *refusal {
	switch err := s.Visitor().Hello(c.claim(), c.token()); {
	case err == nil:
		return nil
	case errors.Is(err, pairing.ErrTLSRequired):
		return tlsRequired(s.nodeID)
	case !errors.Is(err, pairing.ErrNotPaired) && !errors.Is(err, pairing.ErrTokenDead):
		return tryLater(err)
	case c.Auth.BootstrapToken != "":
		return s.redeem(c)
	case errors.Is(err, pairing.ErrTokenDead):
		return s.orUnblock(tokenIsDead())
	}
	switch err := s.Visitor().Ask(c.claim()); {
	case errors.Is(err, pairing.ErrHeld):
		return rejected(s.nodeID)
	case err != nil:
		return tryLater(err)
	case c.givesUpOnRefusal():
		s.Hold()
		return nil
	}
	return pairingRequired(s.Visitor().RequestID())
}

func (s *session) redeem(c *connect) *refusal {
	err := s.Visitor().Redeem(c.claim(), c.Auth.BootstrapToken)
	_, invalid := errors.AsType[*pairing.InvalidError](err)
	switch {
	case err == nil:
		return nil
	case invalid, errors.Is(err, pairing.ErrInviteUnknown):
		return s.orUnblock(badSetupCode(err))
	default:
		return tryLater(err)
	}
}

func (s *session) admitOperator(c *connect) *refusal {
	err := s.Visitor().Accompany(s.nodeID, func(node *pairing.Node) bool {
		return subtle.ConstantTimeCompare([]byte(c.token()), []byte(operatorToken(node))) == 1
	})
	if err == nil {
		return nil
	}
	reason := "no-operator-token"
	if errors.Is(err, pairing.ErrTLSRequired) {
		reason = "tls-required"
	} else if s.isRetired() {
		reason = "blocked"
	}
	s.Visitor().Refused(s.nodeID, reason, "the operator socket of %.12q: %v", s.nodeID, err)
	switch {
	case errors.Is(err, pairing.ErrTLSRequired):
		return tlsRequired(s.nodeID)
	case c.Auth.BootstrapToken != "": // Its node socket is redeeming that, and will get both tokens.
		return tryLater(errors.New("the node socket must use the setup code first"))
	default:
		return s.orUnblock(noOperatorToken())
	}
}

// operatorToken follows from the hash of the node's token, so it needs no storing and
// ends with that. It is of no use without the device's key.
func operatorToken(node *pairing.Node) string {
	token := sha256.Sum256(append([]byte("operator"), node.Token[:]...))
	return hex.EncodeToString(token[:16])
}

// operatorScopes are what a phone is told that it has, whatever it has asked for. They only
// make the app show chat and Talk: each request is checked against the node's own scopes.
// With operator.admin, iOS would look for OpenClaw's own dashboard.
var operatorScopes = []string{"operator.read", "operator.talk.secrets", "operator.write"}

// operatorCapabilities promise that a message which was queued offline cannot reach another
// agent than it was meant for. With one agent that always holds, and without the promise
// iOS never sends its queue.
var operatorCapabilities = []string{"chat-send-routing-contract"}

// Refuse implements [admit.Peer].
func (s *session) Refuse(reason error) {
	if errors.Is(reason, pairing.ErrRejected) {
		s.dismiss(s.plea.id, rejected(s.nodeID))
	} else {
		s.dismiss(s.plea.id, tryLater(reason))
	}
}

// maxPayload is what OpenClaw's own gateway takes in one message.
const maxPayload = 25 << 20

// Welcome implements [admit.Peer]. Apple's apps need every member here, and ESP32 needs a
// token even if it has just shown it.
func (s *session) Welcome(node *pairing.Node, newToken string) (send func()) {
	auth := object{"role": roleNode, "scopes": []string{}, "deviceToken": cmp.Or(newToken, s.plea.token)}
	features := object{"methods": nodeMethods, "events": nodeEvents}
	if s.isOperator {
		auth["role"], auth["scopes"] = roleOperator, operatorScopes
		features = object{"methods": s.transport.Phones.Methods(), "events": operatorEvents, "capabilities": operatorCapabilities}
	} else if newToken != "" {
		auth["deviceTokens"] = []object{{"role": roleOperator, "deviceToken": operatorToken(node), "scopes": operatorScopes}}
	}
	welcome := object{
		"type": "hello-ok", "protocol": s.protocol, "auth": auth, "features": features,
		"server": object{"version": "nodegate " + release.Version(), "connId": s.nonce, "host": s.transport.Name},
		"snapshot": object{
			"presence": []object{}, "health": object{"ok": true}, "stateVersion": object{"presence": 0, "health": 0},
			"uptimeMs":        time.Since(s.transport.Started).Milliseconds(),
			"sessionDefaults": object{"defaultAgentId": "main", "mainKey": "main", "mainSessionKey": "agent:main:main", "scope": "per-sender"},
		},
		"policy": object{"maxPayload": maxPayload, "maxBufferedBytes": 2 * maxPayload, "tickIntervalMs": bridge.TickInterval.Milliseconds()},
	}
	if surfaces := s.surfaces(node); len(surfaces) > 0 {
		welcome["pluginSurfaceUrls"] = surfaces
	}
	line := s.Response(s.plea.id, fleet.NewAnswer(welcome), nil)
	return func() { s.Wire.Welcome(line) }
}

func (s *session) surfaces(node *pairing.Node) object {
	if url := s.CanvasURL(node); url != "" && !s.isOperator {
		return object{"canvas": url}
	}
	return object{}
}
