package frames

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Payload is the JSON that a frame carries in paramsJSON or payloadJSON. It
// stays as it is on the wire until someone asks for it, so an answer that
// never changes is encoded once. The zero value is no payload.
type Payload struct {
	raw    []byte
	quoted bool // raw is a JSON string whose content is the JSON
	inLine bool // raw points into a Reader's line
}

// NewPayload encodes value. It panics if value's type has no JSON form.
func NewPayload(value any) Payload { return PayloadOf(marshal(value)) }

// PayloadOf wraps JSON text. It does not retain text.
func PayloadOf(text []byte) Payload {
	if len(text) == 0 {
		return Payload{}
	}
	return Payload{raw: appendString(make([]byte, 0, len(text)+len(text)/8+2), text), quoted: true}
}

func payloadFrom(text, value borrowed) Payload {
	if text != nil {
		return Payload{raw: text, quoted: text[0] == '"', inLine: true}
	}
	return Payload{raw: value, inLine: true}
}

// UnmarshalJSONFrom borrows a value from the input of [Unmarshal], as a frame's
// payload is borrowed from its line. Of a string, Take gives the content.
func (p *Payload) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	var value borrowed
	err := value.UnmarshalJSONFrom(decoder)
	if err == nil {
		*p = payloadFrom(value, nil)
	}
	return err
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
	case ownsLine && utf8.Valid(p.raw): // Repairing UTF-8 would lengthen the text.
		return bytes.TrimSpace(unquoteInPlace(p.raw))
	default:
		return bytes.TrimSpace(appendUnquoted(nil, p.raw))
	}
}

// Decode takes the payload and parses it. No payload leaves into untouched.
func (p Payload) Decode(into any, options ...json.Options) error {
	if text := p.Take(); len(text) > 0 {
		return Unmarshal(text, into, options...)
	}
	return nil
}

// appendUnquoted needs a string that the parser has accepted. The only error
// left is broken Unicode, which has become U+FFFD.
func appendUnquoted(dst, quoted []byte) []byte {
	dst, _ = jsontext.AppendUnquote(dst, quoted)
	return dst
}

// unquoteInPlace unquotes piece by piece, since the library's source and
// destination must not overlap.
func unquoteInPlace(quoted []byte) []byte {
	var piece, plain []byte
	text := quoted[:0]
	for rest := quoted[1 : len(quoted)-1]; len(rest) > 0; {
		n := pieceLength(rest)
		if bytes.IndexByte(rest[:n], '\\') < 0 {
			text = append(text, rest[:n]...)
		} else {
			piece = append(append(append(piece[:0], '"'), rest[:n]...), '"')
			plain = appendUnquoted(plain[:0], piece)
			text = append(text, plain...)
		}
		rest = rest[n:]
	}
	return text
}

// pieceLength finds a cut in a JSON string's content that splits no character,
// escape or surrogate pair.
func pieceLength(content []byte) int {
	const escape = len(`\uXXXX`)
	for n := SharedBufferSize; n < len(content)-escape; n++ {
		if content[n] == '\\' {
			lowSurrogate := content[n+1] == 'u' && content[n+2]|0x20 == 'd' && content[n+3]|0x20 >= 'c'
			if content[n-1] != '\\' && !lowSurrogate {
				return n
			}
		} else if utf8.RuneStart(content[n]) && bytes.IndexByte(content[n-escape:n], '\\') < 0 {
			return n
		}
	}
	return len(content)
}
