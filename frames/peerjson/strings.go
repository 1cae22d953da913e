package peerjson

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// pieceSize is how much of a long text one step of the work takes.
const pieceSize = 32 << 10

// Content returns the text of a valid JSON string. It may point into quoted.
func Content(quoted []byte) []byte {
	if text := quoted[1 : len(quoted)-1]; bytes.IndexByte(text, '\\') < 0 && asciiPrefix(text) == len(text) {
		return text
	}
	return appendUnquoted(nil, quoted)
}

// Unquote returns the text of a valid JSON string, in new memory.
func Unquote(quoted []byte) []byte { return appendUnquoted(nil, quoted) }

// UnquoteInPlace returns the text of a valid JSON string, and overwrites quoted
// with it, so that a video is never in memory twice.
func UnquoteInPlace(quoted []byte) []byte {
	if !utf8.Valid(quoted) { // Repairing UTF-8 would lengthen the text.
		return Unquote(quoted)
	}
	text := bytes.NewBuffer(quoted[:0])
	_ = CopyUnquoted(text, NewStream(bytes.NewReader(quoted[1:]))) // It is valid, and its text never overtakes it.
	return text.Bytes()
}

// appendUnquoted needs a string that the parser has accepted. The only error
// left is broken Unicode, which has become U+FFFD.
func appendUnquoted(dst, quoted []byte) []byte {
	dst, _ = jsontext.AppendUnquote(dst, quoted)
	return dst
}
