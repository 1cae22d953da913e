package frames

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/nodegate/nodegate/frames/peerjson"
)

const (
	// maxEnvelope is what a long line may hold beside its params or payload.
	maxEnvelope = 256 << 10
	// maxBodies allows for each spelling of params and of payload.
	maxBodies = 4
)

// Bodies are the writers that hold the JSON text of a long frame's params and
// payload. Either is nil if the frame has none.
type Bodies struct {
	Params, Payload io.Writer
	// PayloadIsPlain is set if the payload was not inside a string. The line is
	// then malformed unless the payload is valid JSON.
	PayloadIsPlain bool
}

// DecodeLong is Decode in constant memory, for a line of any length that is no
// handshake. Params and payloads go, unchecked, to writers that it gets from open.
// Other long strings are cut short.
//
// After an error, the rest of the line may be unread.
func (f *Frame) DecodeLong(line io.Reader, open func() io.Writer) (Bodies, error) {
	s := splitter{source: peerjson.NewStream(line), open: open}
	*f = Frame{}
	if err := s.split(); err != nil {
		return Bodies{}, err
	}
	if err := f.Decode(s.envelope); err != nil {
		return Bodies{}, err
	}
	params, payload := s.body(f.Params), s.body(f.Payload)
	f.Params, f.Payload = Payload{}, Payload{}
	return Bodies{Params: params.text, Payload: payload.text, PayloadIsPlain: payload.isPlain}, nil
}

// splitter turns a line into a short one that Decode can take. In that envelope,
// each body is replaced by its number.
type splitter struct {
	source   *bufio.Reader
	open     func() io.Writer
	envelope []byte
	bodies   []body
}

type body struct {
	text    io.Writer
	isPlain bool
}

func (s *splitter) body(number Payload) body {
	i, err := strconv.Atoi(string(number.Take()))
	if err != nil {
		return body{}
	}
	return s.bodies[i]
}

func (s *splitter) split() error {
	var name []byte // the latest string
	for depth := 0; len(s.envelope) <= maxEnvelope; {
		b, err := s.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		s.envelope = append(s.envelope, b)
		switch {
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		case b == '"':
			name, err = s.keepString()
		case b == ':' && depth == 1 && name != nil:
			err = s.takeMember(string(peerjson.Content(name)))
		}
		if err != nil {
			return err
		}
	}
	return errors.New("apart from its params or payload, a frame may have 256 KiB")
}

// next returns the next byte, and one space for any run of white space.
func (s *splitter) next() (byte, error) {
	b, err := s.source.ReadByte()
	if err != nil || !isSpace(b) {
		return b, err
	}
	return ' ', s.skipSpace()
}

func isSpace(b byte) bool { return b == ' ' || b == '\t' || b == '\r' || b == '\n' }

func (s *splitter) skipSpace() error {
	for {
		b, err := s.source.ReadByte()
		if err != nil {
			return err
		}
		if !isSpace(b) {
			return s.source.UnreadByte()
		}
	}
}

// keepString adds the start of a string to the envelope, and returns that with its quotes.
func (s *splitter) keepString() ([]byte, error) {
	start := len(s.envelope) - 1
	err := peerjson.ReadString(s.source, func(piece []byte) error {
		if len(s.envelope)-start < SharedBufferSize {
			s.envelope = append(s.envelope, piece...)
		}
		return nil
	})
	s.envelope = append(s.envelope, '"')
	return s.envelope[start:], err
}

// takeMember reads the value of a member, unless that belongs in the envelope.
func (s *splitter) takeMember(name string) error {
	if slices.Contains([]string{"type", "id", "method", "command", "event", "ok", "error"}, name) {
		return nil
	}
	if err := s.skipSpace(); err != nil {
		return nil //nolint:nilerr // The next read meets the same end.
	}
	first, _ := s.source.Peek(1) // It has just been unread.
	asText := name == "paramsJSON" || name == "payloadJSON"
	switch {
	case first[0] == 'n':
		return nil
	case !asText && name != "params" && name != "payload":
		s.envelope = append(s.envelope, "null"...)
		return peerjson.CopyValue(io.Discard, s.source)
	case len(s.bodies) == maxBodies:
		return errors.New("the frame repeats its params or payload")
	}
	taken := body{text: s.open(), isPlain: !asText || first[0] != '"'}
	s.envelope = append(strconv.AppendInt(s.envelope, int64(len(s.bodies)), 10), ' ')
	s.bodies = append(s.bodies, taken)
	if taken.isPlain {
		return peerjson.CopyValue(taken.text, s.source)
	}
	_, _ = s.source.Discard(1)
	return peerjson.CopyUnquoted(taken.text, s.source)
}

// LongLine returns the line that has made Fill fail with a TooLongError, from its
// start and without its newline. Read it to its end, and the Reader goes on with
// the next line. Past limit, it fails with a TooLongError itself.
func (r *Reader) LongLine(limit int) io.Reader { return &longLine{reader: r, limit: limit} }

type longLine struct {
	reader      *Reader
	size, limit int
	err         error // io.EOF after the newline
}

func (l *longLine) Read(p []byte) (int, error) {
	r := l.reader
	if l.err == nil && r.start == r.end {
		l.err = r.Fill()
		if errors.Is(l.err, io.EOF) {
			l.err = io.ErrUnexpectedEOF
		}
	}
	if l.err != nil {
		return 0, l.err
	}
	piece := r.buffer[r.start:min(r.end, r.start+len(p))]
	piece, _, ended := bytes.Cut(piece, []byte("\n"))
	l.size += len(piece)
	r.start += len(piece)
	if ended {
		r.start++
		l.err = io.EOF
	}
	r.scanned = r.start
	if l.size >= l.limit {
		l.err = &TooLongError{Limit: l.limit}
	}
	return copy(p, piece), nil
}
