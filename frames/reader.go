package frames

import (
	"bytes"
	"fmt"
	"io"
	"sync"
)

const (
	// idleBufferSize holds a ping or a small request, and is all that a quiet
	// Reader keeps.
	idleBufferSize = 256
	// SharedBufferSize is the size of the buffers that Readers pass among
	// themselves. A longer line gets memory of its own.
	SharedBufferSize = 32 << 10
)

var sharedBuffers = sync.Pool{New: func() any { return new([SharedBufferSize]byte) }}

// MaxLine is the longest line that a Reader holds in memory, with its newline.
type MaxLine int

// TooLongError reports a line that passed its limit. Only [Reader.LongLine] gets past it.
type TooLongError struct{ Limit int }

func (e *TooLongError) Error() string {
	return fmt.Sprintf("a line is longer than the limit of %d KiB", e.Limit>>10)
}

// Reader splits a stream into lines. It is not safe for concurrent use.
//
// A line of up to SharedBufferSize is valid until the Reader's next Fill or
// Shrink. A longer one belongs to the caller.
type Reader struct {
	source io.Reader
	limit  int

	buffer []byte // idle, a shared buffer, or one long line's own
	// buffer[start:end] is unread, and buffer[start:scanned] has no newline.
	start, scanned, end int
	idle                [idleBufferSize]byte
}

// NewReader returns a Reader of source.
func NewReader(source io.Reader, limit MaxLine) *Reader {
	r := &Reader{limit: int(limit)}
	r.Reset(source)
	return r
}

// Reset drops what is buffered and reads from source.
func (r *Reader) Reset(source io.Reader) {
	r.source, r.start, r.scanned = source, r.end, r.end
	r.moveTo(r.idle[:])
}

// ReadLine waits for the next line that is not blank.
func (r *Reader) ReadLine() ([]byte, error) {
	for {
		if line, ok := r.Next(); ok {
			return line, nil
		}
		if err := r.Fill(); err != nil {
			return nil, err
		}
	}
}

// Next returns the next buffered line that is not blank, without the white
// space around it. It never reads.
func (r *Reader) Next() (line []byte, ok bool) {
	for len(line) == 0 {
		n := bytes.IndexByte(r.buffer[r.scanned:r.end], '\n')
		if n < 0 {
			r.scanned = r.end
			return nil, false
		}
		line = bytes.TrimSpace(r.buffer[r.start : r.scanned+n])
		r.start = r.scanned + n + 1
		r.scanned = r.start
		if len(r.buffer) > SharedBufferSize {
			r.moveTo(sharedBuffers.Get().(*[SharedBufferSize]byte)[:])
		}
	}
	return line, true
}

// Fill reads from the source once. Call it when Next has no more lines.
func (r *Reader) Fill() error {
	limit, unread := r.limit, r.end-r.start
	if unread >= limit {
		return &TooLongError{Limit: limit}
	}
	r.makeRoom()
	// Never read past the limit, nor more than a shared buffer can take over.
	room := min(len(r.buffer)-r.end, limit-unread, SharedBufferSize)
	n, err := r.source.Read(r.buffer[r.end : r.end+room])
	r.end += n
	if n > 0 {
		return nil // A lasting error comes again with the next read.
	}
	return err
}

func (r *Reader) makeRoom() {
	switch full := r.end == len(r.buffer); {
	case full && len(r.buffer) == idleBufferSize:
		r.moveTo(sharedBuffers.Get().(*[SharedBufferSize]byte)[:])
	case r.start > 0:
		r.moveTo(r.buffer)
	case full:
		r.moveTo(make([]byte, min(4*len(r.buffer), r.limit)))
	}
}

// Buffered returns the bytes that were read and are not yet part of a line.
func (r *Reader) Buffered() []byte { return r.buffer[r.start:r.end] }

// Shrink gives back the Reader's buffer, unless a partial line needs it.
func (r *Reader) Shrink() {
	if r.start == r.end {
		r.moveTo(r.idle[:])
	}
}

// moveTo puts the unread bytes at the start of buffer, which takes over.
func (r *Reader) moveTo(buffer []byte) {
	old := r.buffer
	r.end = copy(buffer, old[r.start:r.end])
	r.buffer, r.start, r.scanned = buffer, 0, r.scanned-r.start
	if len(old) == SharedBufferSize && len(buffer) != SharedBufferSize {
		sharedBuffers.Put((*[SharedBufferSize]byte)(old))
	}
}
