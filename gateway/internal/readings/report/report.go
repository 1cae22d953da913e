// Package report is what a node and the gateway agree on about readings: which names
// and values there can be, and the method that stores them exactly once.
package report

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// The limits of a reading.
const (
	MaxValue = 16 << 10 // bytes of JSON
	MaxName  = 128      // bytes
	MaxNames = 256      // of one node
)

// The events that come from the gateway alone.
const (
	NodeOnline  = "node.online"
	NodeOffline = "node.offline"
	NodePending = "node.pending"
)

// reserved are the gateway's own events, and those that the protocol defines for a node.
var reserved = []string{
	NodeOnline, NodeOffline, NodePending,
	"agent.request", "chat.subscribe", "chat.unsubscribe", "exec.denied", "exec.finished", "exec.started", "voice.transcript",
}

// CheckName returns why a reading cannot have a name, or nil.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("a reading needs a name")
	case len(name) > MaxName:
		return fmt.Errorf("a reading's name may have %d bytes, and this has %d", MaxName, len(name))
	case !utf8.ValidString(name) || strings.ContainsFunc(name, isForbidden):
		return errors.New(`a reading's name must be UTF-8 with no ":" and no control or invisible character`)
	case strings.TrimSpace(name) != name:
		return errors.New("a reading's name cannot start or end with a space")
	case slices.ContainsFunc(reserved, func(own string) bool { return len(own) == len(name) && strings.EqualFold(own, name) }):
		return fmt.Errorf("%q is an event of the protocol or the gateway, and cannot name a reading", name)
	}
	return nil
}

func isForbidden(r rune) bool {
	return r == ':' || unicode.IsControl(r) || r >= utf8.RuneSelf && unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Value returns what a node has sent as compact JSON, in new memory. Nothing becomes
// null, and text that is not JSON becomes a string.
func Value(sent []byte) (jsontext.Value, error) {
	sent = bytes.TrimSpace(sent)
	if len(sent) == 0 {
		return jsontext.Value("null"), nil
	}
	value := jsontext.Value(bytes.ToValidUTF8(sent, []byte("\uFFFD")))
	if isTooDeep(value) || value.Compact() != nil {
		value = peerjson.MustMarshal(string(value))
	}
	if len(value) > MaxValue {
		return nil, fmt.Errorf("a reading's value may have 16 KiB as JSON, and this has %d bytes", len(value))
	}
	return value, nil
}

// isTooDeep allows for the three levels that a Batch puts around a value.
func isTooDeep(value []byte) bool {
	const surelyShallow = 200 // bytes, which hold at most 100 levels
	return len(value) > surelyShallow && peerjson.CheckDepth(slices.Concat([]byte("[[["), value, []byte("]]]"))) != nil
}

// Method stores a Batch, and gives a Receipt once that is on the gateway's disk.
const Method = "readings.report"

// MaxBatch is the most readings in one Batch.
const MaxBatch = 1000

// Batch is readings in the order in which they were taken. To have each stored
// exactly once, a node sends a Batch again until it has its Receipt, and only then
// the next.
type Batch struct {
	// Sequence names a series of Seq numbers that never goes back, such as those of
	// one boot. It has at most 64 bytes. Without one, no repeat is recognised.
	Sequence string    `json:"sequence,omitempty"`
	Readings []Reading `json:"readings"`
	// More says that older readings than the present are still waiting on the node.
	More bool `json:"more,omitzero"`
	// Dropped is what the node could not keep.
	Dropped Loss `json:"dropped,omitzero"`
	// ListNames asks for the Receipt's Names.
	ListNames bool `json:"listNames,omitzero"`
}

// Loss counts dropped readings. The Count of one ID only grows, so that the gateway
// can tell what is new when a Loss is sent again.
type Loss struct {
	ID    string `json:"id"` // at most 64 bytes
	Count int64  `json:"count"`
}

// Reading is one of a Batch.
type Reading struct {
	// Seq is larger than that of every earlier reading of the Sequence.
	Seq   int64          `json:"seq"`
	Name  string         `json:"name"`
	Value jsontext.Value `json:"value,omitzero"`
	// AgeMs is how long ago it was taken, by a clock that never jumps.
	AgeMs int64 `json:"ageMs,omitzero"`
	// AtMs is its time by the node's wall clock. It is given only if the age is unknown,
	// since the gateway trusts it only between its last contact with the node and now.
	AtMs *int64 `json:"atMs,omitempty"`
}

// Receipt says that the node may forget a Batch. All of it is stored but what is Refused.
type Receipt struct {
	Refused []Refusal `json:"refused,omitempty"`
	// Names are those that count against MaxNames, if the Batch asked for them.
	Names []string `json:"names,omitempty"`
}

// Refusal is a reading that can never be stored.
type Refusal struct {
	// Index is its place in the Batch, from 0.
	Index   int    `json:"index"`
	Seq     int64  `json:"seq"`
	Message string `json:"message"`
}
