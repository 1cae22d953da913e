// Package flow is the flow control of streamed invokes, for both ends of a link.
//
// A sender needs one credit from the receiver for each data frame. The receiver thus
// always has room for what arrives, its connection's reader never waits for a
// consumer, and a stream that stalls holds up nothing else on that connection. The
// receiver also gives no more credit than the link needs to stay busy, since the rest
// would wait in some router's queue, ahead of every other frame.
package flow

import (
	"context"
	"errors"
	"sync"
)

// MaxPiece is the most bytes in a Piece.
const MaxPiece = 64 << 10

// FD says which of a command's streams a Piece belongs to.
type FD int

// The streams. The gateway sends the first, and the node the others.
const (
	Stdin FD = iota
	Stdout
	Stderr
)

// A stream's window is how many pieces may be on their way or waiting. It starts
// narrow, since most programs say little. For one that carries bulk it follows the
// link, up to WideWindow.
const (
	NarrowWindow = 3
	WideWindow   = 32
	// bulkPiece is the size from which a piece suggests that more are behind it.
	bulkPiece = 16 << 10
	// maxCredit bounds what a peer can make a Window count.
	maxCredit = 1024
)

// ErrNoCredit means that a peer sent a piece for which it had no credit.
var ErrNoCredit = errors.New("it sent data for which it had no credit")

var buffers = sync.Pool{New: func() any { return new([MaxPiece]byte) }}

// Piece is the bytes of one data frame.
type Piece struct {
	FD   FD
	Data []byte

	buffer *[MaxPiece]byte // nil unless Data is borrowed
}

// NewPiece returns a Piece with room for size bytes, at most MaxPiece.
func NewPiece(fd FD, size int) Piece {
	if size < bulkPiece {
		return Piece{FD: fd, Data: make([]byte, size)}
	}
	buffer := buffers.Get().(*[MaxPiece]byte)
	return Piece{FD: fd, Data: buffer[:size], buffer: buffer}
}

// Release lets another Piece have the memory. It must be called at most once.
func (p Piece) Release() {
	if p.buffer != nil {
		buffers.Put(p.buffer)
	}
}

// Window is a sender's credit. It is safe for concurrent use.
type Window struct{ credit chan struct{} }

// NewWindow returns a Window without credit.
func NewWindow() Window { return Window{make(chan struct{}, maxCredit)} }

// Grant adds the credit that the receiver has given. It never waits.
func (w Window) Grant(credit int) {
	for range credit {
		select {
		case w.credit <- struct{}{}:
		default:
			return
		}
	}
}

// Take waits for the credit to send one piece.
func (w Window) Take(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case <-w.credit:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
