package peerjson

import (
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MustMarshal encodes a value. It panics if the value's type has no JSON form.
func MustMarshal(value any) jsontext.Value {
	text, err := json.Marshal(value, Lenient)
	if err != nil {
		panic("peerjson: " + err.Error())
	}
	return text
}

// AppendQuoted appends text as a JSON string, in ASCII.
func AppendQuoted[T ~string | ~[]byte](dst []byte, s T) []byte {
	start := len(dst)
	dst, _ = jsontext.AppendQuote(dst, s) // Broken UTF-8 becomes U+FFFD.
	if ascii := start + asciiPrefix(dst[start:]); ascii < len(dst) {
		rest := append([]byte(nil), dst[ascii:]...)
		return AppendASCII(dst[:ascii], rest)
	}
	return dst
}

// AppendASCII appends JSON text with all that is not ASCII escaped.
func AppendASCII(dst, text []byte) []byte { return Escape(dst, text, func(rune) bool { return true }) }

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

// QuotedSize returns how many bytes AppendQuoted makes of text.
func QuotedSize(text []byte) int {
	return len(AppendQuoted(make([]byte, 0, len(text)+len(text)/8+2), text))
}
