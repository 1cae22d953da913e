package api

import "github.com/go-json-experiment/json/jsontext"

// EventsParams selects the newest events.
type EventsParams struct {
	Node string `json:"node,omitempty"`
	// Kinds, unless empty, are the only ones wanted. An unknown one is refused.
	Kinds   []string `json:"kinds,omitempty"`
	SinceMs int64    `json:"sinceMs,omitzero"`
	// UntilMs, unless 0, leaves out later events.
	UntilMs int64 `json:"untilMs,omitzero"`
	Limit   *int  `json:"limit,omitempty"` // 50 by default, or 10,000 with SinceMs
}

// Events is a part of the audit trail, oldest first.
type Events struct {
	Events []Event `json:"events"`
	// More says that the limit has left out older ones.
	More bool `json:"more,omitzero"`
}

// Event is one thing that happened.
type Event struct {
	TS     int64  `json:"ts"`
	Kind   string `json:"kind"`
	NodeID string `json:"nodeId,omitempty"`
	// Node is the name that the node has now, or else its id. It is never a claim.
	Node    string `json:"node,omitempty"`
	Address string `json:"address,omitempty"`
	// Reason is one of a fixed set of words, for programs.
	Reason string `json:"reason,omitempty"`
	// Message is a sentence for people.
	Message string `json:"message"`

	// Via is the interface that asked for an invoke: cli, http, websocket, mcp or agent.
	Via string `json:"via,omitempty"`
	// Program and ExitCode are those of a system.run.
	Program  string `json:"program,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`

	// Name and Payload are what a node has reported, for the kind "node-event".
	Name    string         `json:"event,omitempty"`
	Payload jsontext.Value `json:"payload,omitzero"`
}

// Activity is the last hour, a minute at a time.
type Activity struct {
	Minutes []Minute `json:"minutes"`
}

// Minute is how much happened in one minute.
type Minute struct {
	TS          int64 `json:"ts"`
	Connections int   `json:"connections"`
	Invokes     int   `json:"invokes"`
}
