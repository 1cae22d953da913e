package agent

import (
	"fmt"
	"io"
	"net/http"
)

// What a model server can make the gateway hold. A model's longest reply, of
// 128,000 tokens, is about 500 kB.
const (
	maxHeaders   = 256 << 10
	maxErrorBody = 64 << 10
	maxEvent     = 2 << 20
	// maxEventValues is needed beside maxEvent, since a decoded value can take
	// a hundred times the bytes of its JSON.
	maxEventValues = 10_000

	// maxReplyCalls is above maxRoundCalls so that a model can be told that it
	// asked for too much.
	maxReplyCalls = 512
	maxCallName   = 1000
	// maxTurnHeld is for all that the replies of one turn consist of.
	maxTurnHeld = 4 << 20
	// entryCost is what a block or a field counts for, besides its text.
	entryCost = 128
)

// limitError is a limit that a model server has passed. Asking again would not help.
type limitError string

func (e limitError) Error() string { return string(e) }

func exceeds(format string, limit int) error { return limitError(fmt.Sprintf(format, limit)) }

var (
	errTooLong       = exceeds("the model's answer is longer than %d bytes", MaxText)
	errLongEvent     = exceeds("the model server sent an event of more than %d bytes", maxEvent)
	errCrowdedEvent  = exceeds("the model server sent an event of more than %d JSON values", maxEventValues)
	errManyCalls     = exceeds("the model asked for more than %d tool calls in one reply, so none of them ran", maxReplyCalls)
	errLongName      = exceeds("the model named a tool with more than %d bytes", maxCallName)
	errLongArguments = exceeds("the model's tool calls are longer than %d bytes in one reply, so none of them ran", MaxText)
	errLargeTurn     = exceeds("the model's reasoning, text and tool calls are longer than %d bytes in one turn", maxTurnHeld)
)

// tally counts what a model has sent.
type tally struct {
	text, held       int // bytes in this turn
	calls, callBytes int // in this reply
}

func (t *tally) hold(size int) error {
	t.held += size
	if t.held > maxTurnHeld {
		return errLargeTurn
	}
	return nil
}

func (t *tally) beginCall() error {
	t.calls++
	if t.calls > maxReplyCalls {
		return errManyCalls
	}
	return t.hold(entryCost)
}

// holdCall counts a piece of a call's id, name or arguments.
func (t *tally) holdCall(size int) error {
	t.callBytes += size
	if t.callBytes > MaxText {
		return errLongArguments
	}
	return t.hold(size)
}

// boundedTransport limits responses before any parser sees them, the SDK's included.
type boundedTransport struct {
	*http.Transport
	// joinsLines is set if the parser gathers lines up to a blank one.
	joinsLines bool
}

func (b boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body := io.LimitReader(response.Body, maxErrorBody)
	if response.StatusCode == http.StatusOK {
		body = &eventReader{source: response.Body, joinsLines: b.joinsLines}
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	return response, nil
}

// eventReader passes a stream on, and fails within an event that is too large.
type eventReader struct {
	source     io.Reader
	joinsLines bool

	size     int
	shape    jsonShape
	lineUsed bool
	err      error
}

func (e *eventReader) Read(p []byte) (int, error) {
	if e.err != nil {
		return 0, e.err
	}
	n, err := e.source.Read(p)
	for i, b := range p[:n] {
		e.err = e.count(b)
		if e.err != nil {
			return i, e.err
		}
	}
	return n, err
}

func (e *eventReader) count(b byte) error {
	e.size++
	switch {
	case b == '\n' && e.joinsLines && e.lineUsed:
		e.lineUsed, e.shape = false, jsonShape{values: e.shape.values}
	case b == '\n':
		e.lineUsed, e.shape, e.size = false, jsonShape{}, 0
	default:
		// One carriage return may end a blank line, but a second is content.
		e.lineUsed = e.lineUsed || b != '\r' || e.shape.last == '\r'
		e.shape.add(b)
	}
	switch {
	case e.size > maxEvent:
		return errLongEvent
	case e.shape.values > maxEventValues:
		return errCrowdedEvent
	}
	return nil
}

// jsonShape follows the nesting of JSON that comes in pieces, without keeping
// or validating it.
type jsonShape struct {
	depth, values     int
	inString, escaped bool
	last              byte
}

func (s *jsonShape) add(b byte) {
	s.last = b
	switch {
	case s.escaped:
		s.escaped = false
	case b == '"':
		s.inString = !s.inString
	case s.inString:
		s.escaped = b == '\\'
	case b == '{' || b == '[':
		s.depth++
		s.values++
	case b == '}' || b == ']':
		s.depth--
	case b == ',':
		s.values++
	}
}

// closed reports whether an object or array has begun and ended.
func (s *jsonShape) closed() bool { return s.values > 0 && s.depth == 0 }
