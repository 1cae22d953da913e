// Package audit is the trail of what happened. Each event is told once, and
// goes from here to the log, the database and whoever is watching.
package audit

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Event is one thing that happened. It never holds a token, nor the params or
// result of a command.
type Event struct {
	TS      int64  `json:"ts"` // milliseconds since 1970
	Kind    Kind   `json:"kind"`
	NodeID  string `json:"nodeId,omitempty"`
	Address string `json:"address,omitempty"`
	// Reason is one of a fixed set of words, for programs.
	Reason string `json:"reason,omitempty"`
	// Message is a sentence for people. Text from a peer is quoted in it.
	Message string `json:"message"`

	// Actor is the Key of the principal that caused it. It is empty for strangers,
	// who are told apart by Address, and for the gateway itself.
	Actor string `json:"-"`
	// Subject tells apart events that are otherwise alike, such as the command of
	// an invoke that was sent. A peer cannot make up new ones.
	Subject string `json:"-"`

	// Name and Payload are those of a KindNodeEvent.
	Name    string         `json:"event,omitempty"`
	Payload jsontext.Value `json:"payload,omitzero"`
}

// byStranger reports whether anyone on the network could have caused e.
func (e Event) byStranger() bool {
	return e.Actor == "" && (e.Kind == KindRequested || e.Kind == KindRefused)
}

// Kind says what happened.
type Kind string

// The kinds of event.
const (
	KindRequested    Kind = "requested"
	KindApproved     Kind = "approved"
	KindRejected     Kind = "rejected"
	KindAdded        Kind = "added"
	KindChanged      Kind = "changed"
	KindRevoked      Kind = "revoked"
	KindConnected    Kind = "connected"
	KindDisconnected Kind = "disconnected"
	KindRefused      Kind = "refused"
	KindWarning      Kind = "warning"
	KindInvoked      Kind = "invoked"
	KindExecStarted  Kind = "exec.started"
	KindExecFinished Kind = "exec.finished"
	KindExecDenied   Kind = "exec.denied"
	KindTurnFailed   Kind = "turn-failed"
	KindNodeEvent    Kind = "node-event" // for watchers only
)

// Topic groups the kinds that compete for room.
type Topic string

const (
	topicDecisions   Topic = "decisions"
	topicConnections Topic = "connections"
	topicStrangers   Topic = "strangers" // anyone on the network can cause these
	topicActivity    Topic = "activity"
)

// Topics returns all topics.
func Topics() []Topic {
	return []Topic{topicDecisions, topicConnections, topicStrangers, topicActivity}
}

// Topic returns the topic that events of this kind count against.
func (k Kind) Topic() Topic {
	switch k {
	case KindApproved, KindRejected, KindAdded, KindChanged, KindRevoked:
		return topicDecisions
	case KindConnected, KindDisconnected:
		return topicConnections
	case KindRequested, KindRefused, KindWarning:
		return topicStrangers
	default:
		return topicActivity
	}
}

// Filter selects the newest events.
type Filter struct {
	NodeID string // empty: all
	Limit  int
}

// Matches reports whether e is about the filter's node.
func (f Filter) Matches(e Event) bool { return f.NodeID == "" || clip(f.NodeID) == e.NodeID }

// clip bounds text that a peer had a hand in.
func clip(text string) string {
	const limit = 600
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
