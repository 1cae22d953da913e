package flow

import (
	"context"
	"errors"
	"io"
	"time"
)

// Inbox carries pieces from a connection's reader to one consumer, and gives the
// sender credit as they are consumed.
type Inbox struct {
	grant    func(credit int)
	mayWiden func() bool
	unused   chan trip // the sender's credit, oldest first
	arrived  chan arrival
	ended    context.Context //nolint:containedctx // It only keeps the first cause.
	end      context.CancelCauseFunc

	// Owned by the consumer.
	room   int // NarrowWindow or WideWindow: the pieces for which there is memory
	window int // at most room
	inUse  int // credit whose piece has not been consumed
	pace   pace
	isBulk bool
}

type arrival struct {
	piece Piece
	trip  trip
}

// NewInbox returns an Inbox, which gives no credit before the first Next. That calls
// grant to send credit, and mayWiden to ask for the memory of a WideWindow.
func NewInbox(grant func(credit int), mayWiden func() bool) *Inbox {
	in := &Inbox{
		grant: grant, mayWiden: mayWiden, room: NarrowWindow, window: NarrowWindow,
		unused: make(chan trip, WideWindow), arrived: make(chan arrival, WideWindow),
	}
	in.ended, in.end = context.WithCancelCause(context.Background())
	return in
}

// Put takes over a piece that has arrived. It never waits.
func (in *Inbox) Put(piece Piece) error {
	select {
	case trip := <-in.unused:
		trip.took = time.Since(trip.granted)
		in.arrived <- arrival{piece, trip}
		return nil
	default:
		piece.Release()
		return ErrNoCredit
	}
}

// End makes Next return cause, after the pieces that are there. Only the first
// cause counts. That of a complete stream is io.EOF.
func (in *Inbox) End(cause error) { in.end(cause) }

// Next waits for a piece. The caller must be done with the one before.
func (in *Inbox) Next() (Piece, error) {
	in.grantFreePlaces()
	var next arrival
	select {
	case next = <-in.arrived:
	case <-in.ended.Done():
		if len(in.arrived) == 0 {
			return Piece{}, context.Cause(in.ended)
		}
		next = <-in.arrived
	}
	in.inUse--
	if len(next.piece.Data) >= bulkPiece {
		in.isBulk = true
		if in.room == NarrowWindow && in.mayWiden() {
			in.room = WideWindow
		}
		in.window = min(in.pace.next(in.window, next.trip), in.room)
	}
	return next.piece, nil
}

// grantFreePlaces gives credit for several pieces at a time, so that a program which
// writes once costs no further frame.
func (in *Inbox) grantFreePlaces() {
	free, tooFew := in.window-in.inUse, 1
	if in.isBulk {
		tooFew = in.window / 4
	}
	if free <= tooFew || in.ended.Err() != nil {
		return
	}
	now := time.Now()
	for range free {
		in.inUse++
		in.unused <- trip{granted: now, ahead: in.inUse}
	}
	in.grant(free)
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
