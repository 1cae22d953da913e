package api

import "github.com/go-json-experiment/json/jsontext"

// WatchState sends what the gateway has, and from then on whatever changes. A client
// that applies each StateChange in order has what a new one would get.
const WatchState Stream[None, StateChange] = "state.watch"

// StateChange has only what has changed. One that is empty comes every few seconds, to
// show that the gateway is there.
type StateChange struct {
	// Nodes are new or changed. They lack what changes all the time or can be large: the
	// round trip, the LastSeen of one that is connected, and CommandInfo.
	Nodes []Node `json:"nodes,omitempty"`
	// Gone are the ids of nodes that are paired no longer.
	Gone     []string       `json:"gone,omitempty"`
	Readings []NodeReadings `json:"readings,omitempty"`
	// Erased says that stored readings may have gone, so that a history is out of date.
	Erased bool `json:"erased,omitzero"`

	// Each of these is the whole result of the operation that lists it.
	Status  jsontext.Value `json:"status,omitzero"`
	Pending jsontext.Value `json:"pending,omitzero"`
	Invites jsontext.Value `json:"invites,omitzero"`
	Blocks  jsontext.Value `json:"blocks,omitzero"`
	Devices jsontext.Value `json:"devices,omitzero"`
	Rules   jsontext.Value `json:"rules,omitzero"`

	// Whole marks the end of the first changes, which together are the state at the start.
	Whole bool `json:"whole,omitzero"`
}

// NodeReadings replaces all of a node's latest readings.
type NodeReadings struct {
	NodeID string          `json:"nodeId"`
	Latest []LatestReading `json:"latest"`
}

// LatestReading is the last that a node has reported under a name.
type LatestReading struct {
	Name  string         `json:"name"`
	AtMs  int64          `json:"atMs"`
	Value jsontext.Value `json:"value"`
	// Cut says that the value is over 1 KiB, and that Value is its start as a string.
	Cut bool `json:"cut,omitzero"`
}
