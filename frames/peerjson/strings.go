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
	return unquoteByPieces(quoted)
}

// appendUnquoted needs a string that the parser has accepted. The only error
// left is broken Unicode, which has become U+FFFD.
func appendUnquoted(dst, quoted []byte) []byte {
	dst, _ = jsontext.AppendUnquote(dst, quoted)
	return dst
}

// unquoteByPieces unquotes piece by piece, since the library's source and
// destination must not overlap.
func unquoteByPieces(quoted []byte) []byte {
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
	for n := pieceSize; n < len(content)-escape; n++ {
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
