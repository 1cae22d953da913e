package fleet

import (
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// Message is an event for nodes, or the answer to a request. It never changes,
// so each transport encodes it once, however many nodes get it.
type Message struct {
	// Event is the event's name, and empty for an answer.
	Event   string
	Payload jsontext.Value
	Kind    Kind

	encodings atomic.Pointer[encoding]
}

// Kind says what a node that is behind in its reading loses without an event.
type Kind int

// The kinds of event.
const (
	// News is skipped only for a node that is very far behind.
	News Kind = iota
	// State is made worthless by the next event of its name, but the last must arrive.
	State
	// Progress is repeated by a later event.
	Progress
)

// As sets the Kind of a new event, and returns that.
func (m *Message) As(kind Kind) *Message {
	m.Kind = kind
	return m
}

// NewEvent returns an event. The payload's type must have a JSON form.
func NewEvent(name string, payload any) *Message {
	return &Message{Event: name, Payload: peerjson.MustMarshal(payload)}
}

// NewAnswer returns an answer. The payload's type must have a JSON form.
func NewAnswer(payload any) *Message { return NewEvent("", payload) }

// encoding is one entry of a Message's list of wire forms.
type encoding struct {
	form any
	next *encoding
}

// Encoded returns the wire form of type T, and calls encode if there is none
// yet. Each transport has a type of its own for that.
func Encoded[T any](m *Message, encode func(*Message) *T) *T {
	first := m.encodings.Load()
	for known := first; known != nil; known = known.next {
		if form, ok := known.form.(*T); ok {
			return form
		}
	}
	form := encode(m)
	m.encodings.CompareAndSwap(first, &encoding{form, first}) // After a lost race it is encoded again.
	return form
}
