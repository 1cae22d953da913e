// Package audit is the trail of what happened. Each event is told once, and
// goes from here to the log, the database and whoever is watching.
package audit

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Event is one thing that happened. It never holds a token, nor more of a
// command's params and result than Program and ExitCode.
type Event struct {
	TS      int64  `json:"ts"` // milliseconds since 1970
	Kind    Kind   `json:"kind"`
	NodeID  string `json:"nodeId,omitempty"`
	Address string `json:"address,omitempty"`
	// Reason is one of a fixed set of words, for programs.
	Reason string `json:"reason,omitempty"`
	// Message is a sentence for people. Text from a peer is quoted in it.
	Message string `json:"message"`

	// Via is the interface that asked, where that is known.
	Via Via `json:"via,omitempty"`
	// Program and ExitCode are those of a system.run.
	Program  string `json:"program,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`
	// FanOut marks one of many invokes that one request has caused.
	FanOut bool `json:"-"`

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

// byRule reports whether a rule caused e, itself or through its agent.
func (e Event) byRule() bool { return strings.HasPrefix(e.Actor, "rule:") }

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
	KindFired        Kind = "fired"
	KindNodeEvent    Kind = "node-event" // for watchers only
)

// Kinds returns all kinds.
func Kinds() []Kind {
	return []Kind{
		KindRequested, KindApproved, KindRejected, KindAdded, KindChanged, KindRevoked,
		KindConnected, KindDisconnected, KindRefused, KindWarning,
		KindInvoked, KindExecStarted, KindExecFinished, KindExecDenied, KindTurnFailed, KindFired, KindNodeEvent,
	}
}

// Topic groups the events that compete for room.
type Topic string

const (
	topicDecisions   Topic = "decisions"
	topicConnections Topic = "connections"
	topicStrangers   Topic = "strangers" // anyone on the network can cause these
	topicActivity    Topic = "activity"
	topicFanOuts     Topic = "fan-outs"
	topicRules       Topic = "rules"
)

// Topics returns all topics.
func Topics() []Topic {
	return []Topic{topicDecisions, topicConnections, topicStrangers, topicActivity, topicFanOuts, topicRules}
}

// Topic returns the topic that e counts against.
func (e Event) Topic() Topic {
	if e.byRule() {
		return topicRules
	}
	if e.FanOut {
		return topicFanOuts
	}
	switch e.Kind {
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
	Kinds  []Kind // empty: all
	Since  int64  // the earliest TS
	Until  int64  // the latest TS, or 0
	Limit  int
}

// Matches reports whether the filter selects e, given a high enough Limit.
func (f Filter) Matches(e Event) bool {
	return (f.NodeID == "" || clip(f.NodeID) == e.NodeID) && (len(f.Kinds) == 0 || slices.Contains(f.Kinds, e.Kind)) &&
		e.TS >= f.Since && (f.Until == 0 || e.TS <= f.Until)
}

// clip bounds text that a peer had a hand in.
func clip(text string) string {
	const limit = 600
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
