package client

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
)

const (
	// maxResult is a little under the longest line that a gateway reads.
	maxResult = 191 << 20
	// quotePiece is how much of a result is escaped in one step.
	quotePiece = 32 << 10
)

// Result is the JSON that a [StreamHandler] answers with.
type Result interface {
	// WriteJSON writes the whole result. A long one is asked for twice, to measure it
	// and to send it, and must be the same both times. Other frames wait while it is
	// sent, so it must be ready: a file, say, and not a pipe.
	WriteJSON(w io.Writer) error
	// Close is called once, whether or not the result was sent.
	Close() error
}

// ResultOf returns the Result of JSON that is in memory.
func ResultOf(text []byte) Result { return bytesResult(text) }

type bytesResult []byte

func (b bytesResult) WriteJSON(w io.Writer) error {
	_, err := w.Write(b)
	return err
}

func (bytesResult) Close() error { return nil }

// sendResult answers an invoke in constant memory. After an error the invoke is
// still unanswered. The result is measured first, since a line cannot be taken back.
func (s *session) sendResult(id frames.ID, result Result) error {
	answer := &frames.Frame{Type: frames.TypeInvokeRes, ID: id, OK: true}
	if result == nil {
		return s.send(answer)
	}
	measured := &measure{session: s}
	if err := writeEscaped(measured, result); err != nil {
		return err
	}
	if measured.size == 0 {
		return s.send(answer)
	}
	if measured.size > maxResult {
		return fmt.Errorf("the result takes %d MiB on the wire, and the limit is %d", measured.size>>20, maxResult>>20)
	}
	opening := append(bytes.TrimSuffix(answer.Line(), []byte("}\n")), `,"payloadJSON":"`...)
	closing := []byte("\"}\n")
	if measured.size <= writeChunk {
		return s.sendLine(slices.Concat(opening, measured.short, closing))
	}
	return s.sendLong(func(w io.Writer) error {
		line := bufio.NewWriterSize(w, writeChunk) // It keeps its first error for Flush.
		_, _ = line.Write(opening)
		if err := writeEscaped(line, result); err != nil {
			return err
		}
		_, _ = line.Write(closing)
		return line.Flush()
	})
}

// measure counts a result's bytes on the wire, and keeps them while they are few.
type measure struct {
	session *session
	size    int64
	short   []byte
}

func (m *measure) Write(p []byte) (int, error) {
	if m.session.closed.Load() {
		return 0, ErrOffline
	}
	m.size += int64(len(p))
	if m.size <= writeChunk {
		m.short = append(m.short, p...)
	} else {
		m.short = nil
	}
	return len(p), nil
}

// writeEscaped writes a result as the content of a JSON string, in ASCII.
func writeEscaped(w io.Writer, result Result) error {
	e := &escaper{to: w}
	if err := result.WriteJSON(e); err != nil {
		return err
	}
	return e.flush(len(e.pending))
}

// escaper holds back a character that is split between writes.
type escaper struct {
	to      io.Writer
	pending []byte
	quoted  []byte
}

func (e *escaper) Write(p []byte) (int, error) {
	for piece := range slices.Chunk(p, quotePiece) {
		e.pending = append(e.pending, piece...)
		if err := e.flush(peerjson.WholeCharacters(e.pending)); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// flush passes on the first n bytes that are pending.
func (e *escaper) flush(n int) error {
	e.quoted = peerjson.AppendQuoted(e.quoted[:0], e.pending[:n])
	e.pending = append(e.pending[:0], e.pending[n:]...)
	_, err := e.to.Write(e.quoted[1 : len(e.quoted)-1])
	return err
}
