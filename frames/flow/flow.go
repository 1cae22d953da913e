// Package flow is the flow control of streamed invokes, for both ends of a link.
//
// A sender needs one credit from the receiver for each data frame. The receiver thus
// always has room for what arrives, its connection's reader never waits for a
// consumer, and a stream that stalls holds up nothing else on that connection.
package flow

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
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
// narrow, since most programs say little, and widens for one that carries bulk.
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

// Inbox carries pieces from a connection's reader to one consumer, and gives the
// sender credit as they are consumed.
type Inbox struct {
	grant    func(credit int)
	mayWiden func() bool
	pieces   chan Piece
	// outstanding is the credit that the sender has not used.
	outstanding atomic.Int32
	ended       context.Context //nolint:containedctx // It only keeps the first cause.
	end         context.CancelCauseFunc

	// Owned by the consumer.
	window    int
	ungranted int // free places that the sender has not heard of
}

// NewInbox returns an Inbox, which gives no credit before the first Next. That calls
// grant to send credit, and mayWiden to ask for the memory of a WideWindow.
func NewInbox(grant func(credit int), mayWiden func() bool) *Inbox {
	in := &Inbox{grant: grant, mayWiden: mayWiden, pieces: make(chan Piece, WideWindow)}
	in.window, in.ungranted = NarrowWindow, NarrowWindow
	in.ended, in.end = context.WithCancelCause(context.Background())
	return in
}

// Put takes over a piece that has arrived. It never waits.
func (in *Inbox) Put(piece Piece) error {
	if in.outstanding.Add(-1) < 0 {
		in.outstanding.Add(1)
		piece.Release()
		return ErrNoCredit
	}
	in.pieces <- piece
	return nil
}

// End makes Next return cause, after the pieces that are there. Only the first
// cause counts. That of a complete stream is io.EOF.
func (in *Inbox) End(cause error) { in.end(cause) }

// Next waits for a piece. The caller must be done with the one before.
func (in *Inbox) Next() (Piece, error) {
	// Credit goes back for several pieces at a time, so a program that writes once costs none.
	if in.ungranted > max(1, in.window/4) && in.ended.Err() == nil {
		in.outstanding.Add(int32(in.ungranted)) //nolint:gosec // It is at most WideWindow.
		in.grant(in.ungranted)
		in.ungranted = 0
	}
	var piece Piece
	select {
	case piece = <-in.pieces:
	case <-in.ended.Done():
		if len(in.pieces) == 0 {
			return Piece{}, context.Cause(in.ended)
		}
		piece = <-in.pieces
	}
	in.ungranted++
	if in.window == NarrowWindow && len(piece.Data) >= bulkPiece && in.mayWiden() {
		in.window = WideWindow
		in.ungranted += WideWindow - NarrowWindow
	}
	return piece, nil
}

// Each passes every piece to consume, which must not retain it, until the stream
// ends. It returns nil if the stream was complete.
func (in *Inbox) Each(consume func(Piece) error) error {
	for {
		piece, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		err = consume(piece)
		piece.Release()
		if err != nil {
			return err
		}
	}
}
