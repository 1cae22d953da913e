package peerjson

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// The JSON library keeps each token in memory whole, and one string can be a whole
// video. So this file takes strings in pieces, and leaves the rest to the library.

// NewStream returns a reader for ReadString, CopyUnquoted and CopyValue.
func NewStream(source io.Reader) *bufio.Reader { return bufio.NewReaderSize(source, pieceSize) }

// ReadString reads a string whose opening quote has been read, up to and with its
// closing one. It passes on the content as it is written, in pieces that split no
// character, escape or surrogate pair. Each must not retain a piece.
func ReadString(r *bufio.Reader, each func(piece []byte) error) error {
	for need := 1; ; {
		if _, err := r.Peek(need); err != nil {
			return unexpectedEnd(err)
		}
		window, _ := r.Peek(r.Buffered()) // The read may have brought more than was needed.
		length, closed, err := wholePrefix(window)
		if err == nil && length > 0 {
			err = each(window[:length])
		}
		if err != nil {
			return err
		}
		if closed {
			_, err = r.Discard(length + 1)
			return err
		}
		_, _ = r.Discard(length) // It is buffered.
		need = len(window) - length + 1
	}
}

func unexpectedEnd(err error) error {
	if errors.Is(err, io.EOF) {
		return errors.New("the JSON ends too early")
	}
	return err
}

// wholePrefix returns how much of a string's content is there in whole units, and
// whether the closing quote follows that.
func wholePrefix(text []byte) (length int, closed bool, err error) {
	for {
		length += plainPrefix(text[length:])
		switch {
		case length == len(text):
			return WholeCharacters(text), false, nil
		case text[length] == '"':
			return length, true, nil
		case text[length] != '\\':
			return 0, false, fmt.Errorf("a string holds the control character %q", text[length])
		}
		size, err := escapeSize(text[length:])
		if size == 0 {
			return length, false, err
		}
		length += size
	}
}

// plainPrefix returns the length of text before its first quote, backslash or
// control character. It looks at eight bytes at a time.
func plainPrefix(text []byte) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; len(text)-n >= 8; n += 8 {
		word := binary.LittleEndian.Uint64(text[n:])
		// A byte below what is subtracted from it borrows, which sets its high bit.
		special := (word - ones*' ') | ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones)
		if special&^word&highs != 0 {
			break
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

// WholeCharacters returns the length of text without an unfinished last character.
func WholeCharacters(text []byte) int {
	for i := len(text) - 1; i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if utf8.RuneStart(text[i]) {
			if utf8.FullRune(text[i:]) {
				break
			}
			return i
		}
	}
	return len(text)
}

// escapeSize returns the length of the escape, or the surrogate pair, with which
// text begins. It is 0 if more must be read to tell.
func escapeSize(text []byte) (int, error) {
	const unit = len(`\uXXXX`)
	switch {
	case len(text) < 2:
		return 0, nil
	case strings.IndexByte(`"\/bfnrt`, text[1]) >= 0:
		return 2, nil
	case text[1] == 'u' && len(text) < unit:
		return 0, nil
	case text[1] != 'u' || !isHex(text[2:unit]):
		return 0, fmt.Errorf("a string holds the invalid escape %q", text[:min(len(text), unit)])
	}
	isHigh := text[2]|0x20 == 'd' && strings.IndexByte("89abAB", text[3]) >= 0
	next := text[unit:]
	switch {
	case !isHigh || !bytes.HasPrefix([]byte(`\u`), next[:min(len(next), 2)]):
		return unit, nil
	case len(next) < unit:
		return 0, nil
	case next[2]|0x20 == 'd' && next[3]|0x20 >= 'c' && isHex(next[2:unit]):
		return 2 * unit, nil
	default:
		return unit, nil
	}
}

func isHex(digits []byte) bool {
	for _, digit := range digits {
		if (digit < '0' || digit > '9') && (digit|0x20 < 'a' || digit|0x20 > 'f') {
			return false
		}
	}
	return true
}

// CopyUnquoted is ReadString that writes the string's text. Broken Unicode becomes U+FFFD.
func CopyUnquoted(w io.Writer, r *bufio.Reader) error {
	var quoted, text []byte
	return ReadString(r, func(piece []byte) error {
		if bytes.IndexByte(piece, '\\') >= 0 || !utf8.Valid(piece) {
			quoted = append(append(append(quoted[:0], '"'), piece...), '"')
			text = appendUnquoted(text[:0], quoted)
			piece = text
		}
		_, err := w.Write(piece)
		return err
	})
}

// CopyValue copies the value of an object's member as it is written, but in valid
// UTF-8. It finds the value's end, and leaves its grammar to ValidateStream.
func CopyValue(w io.Writer, r *bufio.Reader) error {
	out := bufio.NewWriter(w) // It keeps its first error for Flush.
	copyPiece := func(piece []byte) error {
		if !utf8.Valid(piece) {
			piece = bytes.ToValidUTF8(piece, []byte("\uFFFD"))
		}
		_, err := out.Write(piece)
		return err
	}
	for depth := 0; ; {
		b, err := r.ReadByte()
		if err != nil {
			return unexpectedEnd(err)
		}
		if depth == 0 && (b == ',' || b == '}') {
			return errors.Join(r.UnreadByte(), out.Flush())
		}
		_ = out.WriteByte(b)
		switch b {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			if err := ReadString(r, copyPiece); err != nil {
				return err
			}
			_ = out.WriteByte('"')
		}
	}
}

// CopyQuoted writes text as a JSON string, in ASCII.
func CopyQuoted(w io.Writer, text io.Reader) error {
	r, out := NewStream(text), bufio.NewWriter(w) // It keeps its first error for Flush.
	var quoted []byte
	_ = out.WriteByte('"')
	for {
		piece, err := r.Peek(pieceSize)
		if err == nil {
			piece = piece[:WholeCharacters(piece)]
		}
		quoted = AppendQuoted(quoted[:0], piece)
		_, _ = out.Write(quoted[1 : len(quoted)-1])
		_, _ = r.Discard(len(piece))
		if errors.Is(err, io.EOF) {
			_ = out.WriteByte('"')
			return out.Flush()
		}
		if err != nil {
			return err
		}
	}
}

// ValidateStream is Validate in constant memory. It also refuses a number, or a run
// of white space, of over a megabyte.
func ValidateStream(source io.Reader) error {
	outline := &outline{source: NewStream(source)}
	decoder := jsontext.NewDecoder(outline, Lenient)
	for first := true; first || decoder.StackDepth() > 0; first = false {
		if _, err := decoder.ReadToken(); err != nil {
			return unexpectedEnd(err)
		}
		if decoder.StackDepth() > MaxDepth {
			return ErrTooDeep
		}
		outline.sinceToken = 0
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("something follows the JSON value")
	}
	return nil
}

// outline is JSON with each of its strings checked and emptied.
type outline struct {
	source     *bufio.Reader
	inString   bool
	sinceToken int
}

func (o *outline) Read(p []byte) (n int, err error) {
	const maxToken = 1 << 20
	if o.sinceToken > maxToken {
		return 0, errors.New("a number or a run of white space is longer than 1 MiB")
	}
	for n < len(p) {
		if o.inString {
			p[n], err = '"', ReadString(o.source, func([]byte) error { return nil })
			o.inString = false
		} else {
			p[n], err = o.source.ReadByte()
			o.inString = p[n] == '"'
		}
		if err != nil {
			break
		}
		n++
	}
	o.sinceToken += n
	if n > 0 && errors.Is(err, io.EOF) {
		return n, nil
	}
	if err != nil {
		return 0, err
	}
	return n, nil
}
