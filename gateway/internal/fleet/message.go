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

	encodings atomic.Pointer[encoding]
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
