package api

import "github.com/go-json-experiment/json/jsontext"

// EventsParams selects the newest events.
type EventsParams struct {
	Node  string `json:"node,omitempty"`
	Limit *int   `json:"limit,omitempty"` // 50 by default
}

// Events is a part of the audit trail, oldest first.
type Events struct {
	Events []Event `json:"events"`
}

// Event is one thing that happened.
type Event struct {
	TS      int64  `json:"ts"`
	Kind    string `json:"kind"`
	NodeID  string `json:"nodeId,omitempty"`
	Address string `json:"address,omitempty"`
	// Reason is one of a fixed set of words, for programs.
	Reason string `json:"reason,omitempty"`
	// Message is a sentence for people.
	Message string `json:"message"`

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
