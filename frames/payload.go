package frames

import (
	"bytes"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// Payload is the JSON that a frame carries in paramsJSON or payloadJSON. It
// stays as it is on the wire until someone asks for it, so an answer that
// never changes is encoded once. The zero value is no payload.
type Payload struct {
	raw    []byte
	quoted bool // raw is a JSON string whose content is the JSON
	inLine bool // raw points into a Reader's line
}

// PayloadOf wraps JSON text. It does not retain text.
func PayloadOf(text []byte) Payload {
	if len(text) == 0 {
		return Payload{}
	}
	return Payload{raw: peerjson.AppendQuoted(make([]byte, 0, len(text)+len(text)/8+2), text), quoted: true}
}

func payloadFrom(text, value peerjson.Borrowed) Payload {
	if text != nil {
		return Payload{raw: text, quoted: text[0] == '"', inLine: true}
	}
	return Payload{raw: value, inLine: true}
}

// Size returns the bytes that the payload takes on the wire.
func (p Payload) Size() int { return len(p.raw) }

// Take returns the JSON text, unchecked, in memory that the caller owns. It is
// empty if there is no payload.
//
// Call it before the Reader's next line, and only once: a long payload is
// unquoted where it lies, so that a video is never in memory twice.
func (p Payload) Take() []byte {
	ownsLine := p.inLine && len(p.raw) > SharedBufferSize
	switch {
	case !p.quoted && ownsLine:
		return p.raw
	case !p.quoted:
		return bytes.Clone(p.raw)
	case ownsLine:
		return bytes.TrimSpace(peerjson.UnquoteInPlace(p.raw))
	default:
		return bytes.TrimSpace(peerjson.Unquote(p.raw))
	}
}
