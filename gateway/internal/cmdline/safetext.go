package cmdline

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// steers reports whether a terminal would obey r instead of showing it.
func steers(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Safe returns text as one line that a terminal shows as it is.
func Safe(text string) string { return escapeWhere(text, steers) }

// SafeLines is Safe for text that may have lines and tabs.
func SafeLines(text string) string {
	return escapeWhere(text, func(r rune) bool { return r != '\n' && r != '\t' && steers(r) })
}

func escapeWhere(text string, needed func(rune) bool) string {
	if isPlainASCII(text) {
		return text
	}
	var escaped strings.Builder
	escaped.Grow(len(text))
	for _, r := range text {
		if needed(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

func isPlainASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// safeJSONWriter escapes the steering characters that JSON lets through. Each
// write must hold whole characters.
type safeJSONWriter struct{ io.Writer }

func (w safeJSONWriter) Write(text []byte) (int, error) {
	_, err := w.Writer.Write(AppendSafeJSON(nil, text))
	return len(text), err
}

// AppendSafeJSON appends JSON text, with an escape for each character that steers a terminal.
func AppendSafeJSON(dst, text []byte) []byte {
	text = ReplaceByte(text, 0x7f, `\u007f`)
	text = ReplaceByte(text, '\r', " ") // In JSON a bare CR can only be white space.
	return peerjson.Escape(dst, text, steers)
}

// ReplaceByte copies text only if it has that byte.
func ReplaceByte(text []byte, old byte, replacement string) []byte {
	if bytes.IndexByte(text, old) < 0 {
		return text
	}
	return bytes.ReplaceAll(text, []byte{old}, []byte(replacement))
}
