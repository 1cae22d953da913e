package frames

import (
	"encoding/binary"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Append appends f as one line. The line is pure ASCII, because one client
// corrupts a character that is split between packets. The fields that a type
// requires are always there, because others hang up without them.
func (f *Frame) Append(dst []byte) []byte {
	dst = appendString(append(dst, `{"type":`...), f.Type)
	switch f.Type {
	case TypeHello, TypePairRequest:
		dst = appendMembers(dst, struct {
			Declaration
			Token  string `json:"token,omitempty"`
			Invite string `json:"invite,omitempty"`
		}{f.Declaration, f.Token, f.Invite})
	case TypeHelloOK:
		dst = appendMembers(dst, f.Welcome)
	case TypePairOK:
		dst = appendString(append(dst, `,"token":`...), f.Token)
	case TypeError:
		dst = appendMembers(dst, Error{Code: f.Code, Message: f.Message})
	case TypeEvent:
		dst = appendString(append(dst, `,"event":`...), f.Event)
		dst = f.Payload.appendAs(dst, `,"payloadJSON":`)
	case TypePing, TypePong:
		dst = f.appendID(dst)
	case TypeRequest:
		dst = appendString(append(f.appendID(dst), `,"method":`...), f.Method)
		dst = f.Params.appendAs(dst, `,"paramsJSON":`)
	case TypeInvoke:
		dst = appendString(append(f.appendID(dst), `,"command":`...), f.Command)
		dst = f.Params.appendAs(dst, `,"paramsJSON":`)
	case TypeResponse, TypeInvokeRes:
		dst = strconv.AppendBool(append(f.appendID(dst), `,"ok":`...), f.OK)
		dst = f.Payload.appendAs(dst, `,"payloadJSON":`)
		if f.Error != nil {
			dst = Escape(append(dst, `,"error":`...), marshal(*f.Error), always)
		}
	}
	return append(dst, "}\n"...)
}

// Line returns f as one line in new memory.
func (f *Frame) Line() []byte { return f.Append(nil) }

// Event returns the line of an event. Encode it once for all its receivers.
func Event(name string, payload Payload) []byte {
	return (&Frame{Type: TypeEvent, Event: name, Payload: payload}).Line()
}

func (f *Frame) appendID(dst []byte) []byte { return appendString(append(dst, `,"id":`...), f.ID) }

func (p Payload) appendAs(dst []byte, member string) []byte {
	switch {
	case len(p.raw) == 0:
		return dst
	case !p.quoted:
		return appendString(append(dst, member...), p.raw)
	case p.inLine:
		return Escape(append(dst, member...), p.raw, always)
	default:
		return append(append(dst, member...), p.raw...)
	}
}

// appendMembers appends the members of a struct that has at least one.
func appendMembers(dst []byte, value any) []byte {
	object := marshal(value)
	return Escape(append(dst, ','), object[1:len(object)-1], always)
}

func marshal(value any) []byte {
	text, err := json.Marshal(value, Lenient)
	if err != nil {
		panic("frames: " + err.Error())
	}
	return text
}

func appendString[T ~string | ~[]byte](dst []byte, s T) []byte {
	start := len(dst)
	dst, _ = jsontext.AppendQuote(dst, s) // Broken UTF-8 becomes U+FFFD.
	if ascii := start + asciiPrefix(dst[start:]); ascii < len(dst) {
		rest := append([]byte(nil), dst[ascii:]...)
		return Escape(dst[:ascii], rest, always)
	}
	return dst
}

func always(rune) bool { return true }

// Escape appends text, with each character beyond ASCII for which needed is
// true written as \uXXXX. If text is JSON, its meaning stays the same.
func Escape(dst, text []byte, needed func(rune) bool) []byte {
	for len(text) > 0 {
		n := asciiPrefix(text)
		dst, text = append(dst, text[:n]...), text[n:]
		for len(text) > 0 && text[0] >= utf8.RuneSelf {
			r, size := utf8.DecodeRune(text)
			switch {
			case !needed(r):
				dst = utf8.AppendRune(dst, r)
			case r > 0xFFFF:
				high, low := utf16.EncodeRune(r)
				dst = appendCodeUnit(appendCodeUnit(dst, high), low)
			default:
				dst = appendCodeUnit(dst, r)
			}
			text = text[size:]
		}
	}
	return dst
}

func appendCodeUnit(dst []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	return append(dst, '\\', 'u', hex[r>>12&15], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}

// asciiPrefix returns the length of text's leading ASCII.
func asciiPrefix(text []byte) int {
	n := 0
	for len(text)-n >= 8 && binary.LittleEndian.Uint64(text[n:])&0x8080808080808080 == 0 {
		n += 8
	}
	for n < len(text) && text[n] < utf8.RuneSelf {
		n++
	}
	return n
}

// AppendQuoted appends text as a JSON string, in ASCII.
func AppendQuoted(dst, text []byte) []byte { return appendString(dst, text) }
