package api

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"
)

// The operations on readings.
const (
	LatestReadings Operation[ReadingsParams, Readings]       = "readings.latest"
	ReadingHistory Operation[ReadingHistoryParams, Readings] = "readings.history"
	EraseReadings  Operation[EraseParams, Erased]            = "readings.erase"
)

// ReadingsParams chooses readings.
type ReadingsParams struct {
	// Node is a node or @TAG. For the latest readings it may be empty, which is all nodes.
	Node string `json:"node,omitempty"`
	// Name is that of a reading, or empty for all.
	Name string `json:"name,omitempty"`
	// Revoked asks for nodes that are paired no longer, even if another has their id now.
	Revoked bool `json:"revoked,omitzero"`
	// Limit is the most rows. In any case an answer ends at about 4 MiB.
	Limit int `json:"limit,omitzero"`
	// After is the Next of the previous page.
	After string `json:"after,omitempty"`
	// Allow, unless nil, narrows the caller's rights further to node:readings.NAME patterns.
	Allow []string `json:"allow,omitzero"`
}

// ReadingHistoryParams chooses the readings from SinceMs up to, but not including, UntilMs.
type ReadingHistoryParams struct {
	ReadingsParams
	SinceMs int64 `json:"sinceMs,omitzero"`
	UntilMs int64 `json:"untilMs,omitzero"`
	// EveryMs sums the readings up in intervals of that length.
	EveryMs int64 `json:"everyMs,omitzero"`
	// TimeZone says where intervals start. It is a name such as Europe/Berlin or an
	// offset such as +02:00, and by default the gateway's.
	TimeZone string `json:"timeZone,omitempty"`
}

// Readings is one page of readings.
type Readings struct {
	Readings []Reading `json:"readings"`
	More     bool      `json:"more"`
	// Next, as After with the same other params, gives the next page if there is More.
	Next string `json:"next,omitempty"`
}

// Reading is a value that a node has reported, or an interval of them.
type Reading struct {
	NodeID string `json:"nodeId"`
	// Node is the node's name, or else its id.
	Node string `json:"node"`
	Name string `json:"name"`
	// AtMs is, for an interval, its start.
	AtMs int64 `json:"atMs"`
	// Value has, for an interval, {min, mean, max} in place of each number, and nothing else.
	Value jsontext.Value `json:"value"`
	// Count is the number of readings in an interval.
	Count int64 `json:"count,omitzero"`
}

// EachPage calls each with every page that fetch gives, which gets the After to ask with.
func EachPage(ctx context.Context, fetch func(ctx context.Context, after string) (Readings, error), each func([]Reading) error) error {
	for after := ""; ; {
		page, err := fetch(ctx, after)
		if err != nil {
			return err
		}
		if err := each(page.Readings); err != nil || !page.More {
			return err
		}
		after = page.Next
	}
}

// EraseParams chooses readings of one node. It needs either Name or All.
type EraseParams struct {
	Node string `json:"node"`
	Name string `json:"name,omitempty"`
	All  bool   `json:"all,omitzero"`
	// BeforeMs, if it is set, spares the readings from that time on.
	BeforeMs *int64 `json:"beforeMs,omitempty"`
	// Revoked is as in ReadingsParams.
	Revoked bool `json:"revoked,omitzero"`
}

// Erased says how many readings are gone.
type Erased struct {
	NodeID string `json:"nodeId"`
	Erased int64  `json:"erased"`
}
