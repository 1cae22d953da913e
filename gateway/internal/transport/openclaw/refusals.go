package openclaw

import (
	"fmt"
	"maps"

	"github.com/coder/websocket"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/hint"
)

// refusal is an answer to connect that ends the socket. The code in its details decides
// whether a client waits, retries or stops, and one that it does not know makes it retry.
type refusal struct {
	frames.Error
	status websocket.StatusCode
	// cause is the message without advice.
	cause string
}

func refuse(code frames.Code, detailCode, message string) *refusal {
	return &refusal{
		Error:  frames.Error{Code: code, Message: message, Details: object{"code": detailCode}},
		status: websocket.StatusPolicyViolation,
		cause:  message,
	}
}

func (r *refusal) with(details object) *refusal {
	maps.Copy(r.Details, details)
	return r
}

// advise adds the words that Apple's apps show. Other clients show only the message.
func (r *refusal) advise(title, advice, command string) *refusal {
	r.Message = r.cause + ": " + advice + " " + command
	return r.with(object{"title": title, "userMessage": advice + " " + command, "actionLabel": "Copy the command", "actionCommand": command})
}

const inviteCommand = "nodegate nodes invite --openclaw"

func invalidConnect(format string, args ...any) *refusal {
	return refuse(frames.CodeInvalidRequest, "INVALID_CONNECT", fmt.Sprintf(format, args...))
}

func badIdentity(code, message string) *refusal {
	return refuse(frames.CodeInvalidRequest, code, message)
}

func protocolMismatch(c *connect) *refusal {
	r := refuse(frames.CodeInvalidRequest, "PROTOCOL_MISMATCH",
		fmt.Sprintf("protocol mismatch: nodegate speaks versions %d to %d, and the client %d to %d", oldestProtocol, newestProtocol, c.MinProtocol, c.MaxProtocol))
	r.status = websocket.StatusProtocolError
	return r.with(object{"clientMinProtocol": c.MinProtocol, "clientMaxProtocol": c.MaxProtocol, "expectedProtocol": newestProtocol})
}

// pairingRequired has the hints without which a client would not come back for its approval.
func pairingRequired(requestID string) *refusal {
	return refuse(frames.CodeNotPaired, "PAIRING_REQUIRED", "pairing required").
		advise("Waiting for approval", "On the gateway, run:", hint.Command("nodes approve", requestID)).
		with(object{"reason": "not-paired", "requestId": requestID, "recommendedNextStep": "wait_then_retry", "retryable": true, "pauseReconnect": false})
}

// rejected stops a client, since the operator has said no.
func rejected(nodeID string) *refusal {
	return refuse(frames.CodeInvalidRequest, "AUTH_RATE_LIMITED", "the request to pair was rejected").
		advise("Pairing was rejected", "To let this device ask again, run on the gateway:", hint.Command("nodes unblock", nodeID)).
		with(object{"retryable": false, "pauseReconnect": true})
}

// tokenIsDead makes a host forget its token, so that it asks to pair at its next start.
func tokenIsDead() *refusal {
	return refuse(frames.CodeInvalidRequest, "AUTH_DEVICE_TOKEN_MISMATCH", "unauthorized: device token mismatch").
		advise("The token of this node has ended", "For a new setup code, run on the gateway:", inviteCommand).
		with(object{"canRetryWithDeviceToken": false, "recommendedNextStep": "update_auth_credentials"})
}

// orUnblock changes the advice for a device that was revoked, which no setup code admits
// until it has been unblocked.
func (s *session) orUnblock(r *refusal) *refusal {
	if !s.isRetired() {
		return r
	}
	return r.advise("This node was revoked or replaced", "Before a setup code can admit this node again, run on the gateway:",
		hint.Command("nodes unblock", s.nodeID))
}

func (s *session) isRetired() bool {
	return s.transport.Registry.Node(s.nodeID) == nil && s.transport.Registry.RetiredUnder(s.nodeID) != nil
}

func badSetupCode(cause error) *refusal {
	return refuse(frames.CodeInvalidRequest, "AUTH_BOOTSTRAP_TOKEN_INVALID", fmt.Sprintf("unauthorized: bootstrap token invalid (%v)", cause)).
		advise("The setup code does not work", "For a new one, run on the gateway:", inviteCommand).
		with(object{"canRetryWithDeviceToken": false, "recommendedNextStep": "update_auth_credentials"})
}

// noOperatorToken is never PAIRING_REQUIRED, which would make iOS give up its node socket too.
func noOperatorToken() *refusal {
	return refuse(frames.CodeInvalidRequest, "AUTH_TOKEN_MISSING", "unauthorized: chat needs the token that a setup code gives").
		advise("Chat needs a setup code", "For one, run on the gateway:", inviteCommand).
		with(object{"canRetryWithDeviceToken": false, "recommendedNextStep": "update_auth_configuration"})
}

func tlsRequired(nodeID string) *refusal {
	return refuse(frames.CodeInvalidRequest, "AUTH_SCOPE_MISMATCH", "this node paired over TLS and must connect with wss://").
		advise("TLS is required", "Switch TLS on or, to do without it, run on the gateway:", hint.Command("nodes grant --plaintext", nodeID)).
		with(object{"recommendedNextStep": "review_auth_configuration"})
}

func tryLater(cause error) *refusal {
	r := refuse(frames.CodeUnavailable, "UNAVAILABLE", cause.Error()).with(object{"retryable": true})
	r.status = websocket.StatusTryAgainLater
	return r
}
