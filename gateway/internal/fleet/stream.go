package fleet

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/nodegate/nodegate/frames/flow"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/pairing"
)

// Streams are held in memory, at their caller's cost, since it is a slow caller that
// fills them. The wide windows have a pool of their own, so that streams which are
// stalled keep none from starting.
const (
	// narrowStream is a narrow window of output, and one piece of input.
	narrowStream = (flow.NarrowWindow + 1) * flow.MaxPiece
	narrowMemory = 64 << 20
	wideStream   = (flow.WideWindow - flow.NarrowWindow) * flow.MaxPiece
	wideMemory   = 32 << 20
)

// StreamConn is a Conn of a transport that can carry streams.
type StreamConn interface {
	// Streams reports whether this node can.
	Streams() bool
	// InvokeStream is Invoke for a command whose output the transport passes to
	// [Link.Output], and whose credit to [Link.Credit].
	InvokeStream(id, command string, params []byte) error
	// Grant lets the node send more pieces of output.
	Grant(id string, credit int)
	// SendInput takes over a piece, and waits until it is the next to be written.
	SendInput(ctx context.Context, id string, piece flow.Piece) error
	EndInput(id string)
}

// Pipes make an invoke a streamed one, which has no deadline unless one is given. A
// node that cannot stream gets a system.run without Input as a plain invoke, and
// anything else is refused.
type Pipes struct {
	// Output gets what the command writes, in order. It may wait, which slows the
	// command. It must not retain the piece.
	Output func(flow.Piece) error
	// Input is nil for a command that gets none. It is called before any Output, once
	// the command is sent, with the Stream to feed.
	Input func(*Stream) error
}

// Stream is a streamed invoke in flight.
type Stream struct {
	id     string
	conn   StreamConn
	output *flow.Inbox
	input  flow.Window
	// open ends with the invoke. Stopping it earlier ends the invoke with that cause.
	open context.Context //nolint:containedctx // The link's reader and the feeder share it.
	stop context.CancelCauseFunc
}

// streamConn returns the connection if an invoke is to be streamed over it.
func (l *Link) streamConn(node *pairing.Node, in Invocation) (StreamConn, error) {
	conn, capable := l.Conn.(StreamConn)
	switch {
	case in.Pipes != nil && capable && conn.Streams():
		return conn, nil
	case in.Pipes == nil, in.Pipes.Input == nil && in.Command == commands.Run:
		return nil, nil
	case node.SpeaksOpenClaw():
		return nil, fault.Unavailable("%q cannot stream, which input and copies need, and no OpenClaw node can: run \"nodegate node\" on that machine for those",
			node.Label()).Because("cannot-stream")
	}
	return nil, fault.Unavailable("%q cannot stream, which input and copies need: update its node host, or use a node that runs \"nodegate node\"",
		node.Label()).Because("cannot-stream")
}

// newStream needs a ctx that ends when the invoke has.
func (f *Fleet) newStream(ctx context.Context, conn StreamConn, id string, in Invocation) *Stream {
	s := &Stream{id: id, conn: conn, input: flow.NewWindow()}
	s.open, s.stop = context.WithCancelCause(ctx)
	s.output = flow.NewInbox(func(credit int) { conn.Grant(id, credit) }, func() bool {
		caller := in.Caller.Key()
		if !f.wideStreams.Take(caller, wideStream) {
			return false
		}
		context.AfterFunc(ctx, func() { f.wideStreams.Return(caller, wideStream) })
		return true
	})
	return s
}

// awaitStream is await, which returns only after the last of the output is passed on.
func (s sentCall) awaitStream(in Invocation) (*spool.Buffer, error) {
	stream := s.stream
	defer stream.stop(nil)
	if in.Pipes.Input == nil {
		stream.conn.EndInput(s.id)
	} else if err := in.Pipes.Input(stream); err != nil {
		stream.stop(err)
	}
	var passing sync.WaitGroup
	var outputErr error
	passing.Go(func() {
		outputErr = stream.output.Each(func(piece flow.Piece) error {
			if stream.open.Err() != nil {
				return context.Cause(stream.open)
			}
			return in.Pipes.Output(piece)
		})
		if outputErr != nil {
			stream.stop(outputErr)
		}
	})
	result, err := s.await(stream.open, in)
	stream.output.End(io.EOF)
	passing.Wait()
	if err == nil && outputErr != nil {
		result.Close()
		return nil, endedEarly(stream.open, "the command has ended, but some of its output is lost")
	}
	return result, err
}

// Context ends when the invoke takes no more input.
func (s *Stream) Context() context.Context { return s.open }

// Feed sends all of source to the command, at the node's pace, and then ends its
// input. It must be called at most once. If source fails, so does the invoke, and the
// command is never told that its input is complete.
func (s *Stream) Feed(source io.Reader) error {
	for {
		piece := flow.NewPiece(flow.Stdin, flow.MaxPiece)
		n, readErr := source.Read(piece.Data)
		piece.Data = piece.Data[:n]
		if n == 0 {
			piece.Release()
		} else if err := s.send(piece); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			s.conn.EndInput(s.id)
			return nil
		}
		if readErr != nil {
			s.stop(fault.Unavailable("its input broke off: %v", readErr))
			return context.Cause(s.open)
		}
	}
}

func (s *Stream) send(piece flow.Piece) error {
	if err := s.input.Take(s.open); err != nil {
		return err
	}
	return s.conn.SendInput(s.open, s.id, piece)
}

// stream returns that of a call whose caller is still there, or nil.
func (l *Link) stream(id string) *Stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.calls[id]; c != nil {
		return c.stream
	}
	return nil
}

// Output takes over a piece of a command's output, and reports whether it was asked
// for. It never waits.
func (l *Link) Output(id string, piece flow.Piece) bool {
	stream := l.stream(id)
	if stream == nil || len(piece.Data) == 0 {
		piece.Release()
		return false
	}
	err := stream.output.Put(piece)
	if err != nil {
		stream.stop(fault.Unavailable("the node broke the protocol: %v", err))
	}
	return err == nil
}

// Credit takes the node's word that it has room for more pieces of input.
func (l *Link) Credit(id string, credit int) {
	if stream := l.stream(id); stream != nil {
		stream.input.Grant(credit)
	}
}
