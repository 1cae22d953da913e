package frames

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"sync"
)

const (
	// idleBufferSize holds a ping or a small request, and is all that a quiet
	// Reader keeps.
	idleBufferSize = 256
	// SharedBufferSize is the size of the buffers that Readers pass among
	// themselves. A longer line gets memory of its own.
	SharedBufferSize = 32 << 10
	// LargeLine is where a line's buffer stops growing in steps and takes the
	// limit's full size: untouched pages cost nothing, and copying does.
	LargeLine = 8 << 20
)

var sharedBuffers = sync.Pool{New: func() any { return new([SharedBufferSize]byte) }}

// Limits bound a Reader's memory.
type Limits interface {
	// MaxLine returns the longest line allowed just now, with its newline.
	MaxLine() int
	// Reserve is called before the current line's buffer grows to size bytes,
	// for sizes over SharedBufferSize. It may block, which pauses reading.
	Reserve(size int) error
}

// MaxLine is the Limits that bound only a line's length.
type MaxLine int

// MaxLine returns m.
func (m MaxLine) MaxLine() int { return int(m) }

// Reserve never refuses.
func (MaxLine) Reserve(int) error { return nil }

// TooLongError reports a line that passed its limit. The stream is lost.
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
	limits Limits

	buffer []byte // idle, a shared buffer, or one long line's own
	// buffer[start:end] is unread, and buffer[start:scanned] has no newline.
	start, scanned, end int
	idle                [idleBufferSize]byte
}

// NewReader returns a Reader of source.
func NewReader(source io.Reader, limits Limits) *Reader {
	r := &Reader{limits: limits}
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
		if r.InLongLine() {
			r.moveTo(sharedBuffers.Get().(*[SharedBufferSize]byte)[:])
		}
	}
	return line, true
}

// Fill reads from the source once. Call it when Next has no more lines.
func (r *Reader) Fill() error {
	limit, unread := r.limits.MaxLine(), r.end-r.start
	if unread >= limit {
		return &TooLongError{Limit: limit}
	}
	if err := r.makeRoom(limit); err != nil {
		return err
	}
	// Never read past the limit, nor more than a shared buffer can take over.
	room := min(len(r.buffer)-r.end, limit-unread, SharedBufferSize)
	n, err := r.source.Read(r.buffer[r.end : r.end+room])
	if r.end += n; n > 0 {
		return nil // A lasting error comes again with the next read.
	}
	return err
}

func (r *Reader) makeRoom(limit int) error {
	switch full := r.end == len(r.buffer); {
	case full && len(r.buffer) == idleBufferSize:
		r.moveTo(sharedBuffers.Get().(*[SharedBufferSize]byte)[:])
	case r.start > 0:
		r.moveTo(r.buffer)
	case full:
		size := min(4*len(r.buffer), limit)
		if size > LargeLine {
			size = limit
		}
		if err := r.limits.Reserve(size); err != nil {
			return err
		}
		r.moveTo(make([]byte, size))
	}
	return nil
}

// Buffered returns the bytes that were read and are not yet part of a line.
func (r *Reader) Buffered() []byte { return r.buffer[r.start:r.end] }

// InLongLine reports whether the Reader holds memory that it had to Reserve.
func (r *Reader) InLongLine() bool { return len(r.buffer) > SharedBufferSize }

// Shrink gives back the Reader's buffer, unless a partial line needs it.
func (r *Reader) Shrink() {
	if r.start == r.end {
		r.moveTo(r.idle[:])
	}
}

// moveTo puts the unread bytes at the start of buffer, which takes over.
func (r *Reader) moveTo(buffer []byte) {
	old := r.buffer
	r.end = copyYielding(buffer, old[r.start:r.end])
	r.buffer, r.start, r.scanned = buffer, 0, r.scanned-r.start
	if len(old) == SharedBufferSize && len(buffer) != SharedBufferSize {
		sharedBuffers.Put((*[SharedBufferSize]byte)(old))
	}
}

// copyYielding is copy. That cannot be preempted, and megabytes of page faults
// would hold up a collection, and with it every connection.
func copyYielding(dst, src []byte) (n int) {
	const piece = 256 << 10
	for ; len(src)-n > piece; runtime.Gosched() {
		n += copy(dst[n:], src[n:n+piece])
	}
	return n + copy(dst[n:], src[n:])
}
