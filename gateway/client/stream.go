package client

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/flow"
)

// ErrCallerLost is the error of a [Stream] whose caller or connection has gone.
var ErrCallerLost = errors.New("the caller or the connection has gone")

// Stream is the input and output of a streamed invoke, valid until its handler
// returns. Reading it gives the caller's input, and io.EOF only if that is complete.
//
// Each Stream has flow control of its own: a write waits while the caller does not
// read, and holds up no other invoke. One goroutine may read while others write.
type Stream struct {
	Stdout, Stderr io.Writer

	key    invokeKey
	input  *flow.Inbox
	output flow.Window
	open   context.Context //nolint:containedctx // io.Writer has no place for it.
	close  context.CancelCauseFunc
	// started is the Invocation's, since one that reads or writes has started.
	started func()

	// Owned by the reader.
	piece  flow.Piece
	unread []byte // of piece
}

// Lost is closed once nobody takes the output: the caller has cancelled or gone, or
// the connection has ended. Writes fail from then on.
func (s *Stream) Lost() <-chan struct{} { return s.open.Done() }

// CloseRead makes a Read that waits, and every later one, fail.
func (s *Stream) CloseRead() { s.input.End(io.ErrClosedPipe) }

// Read implements io.Reader.
func (s *Stream) Read(p []byte) (int, error) {
	s.started()
	if len(s.unread) == 0 {
		s.piece.Release()
		var err error
		if s.piece, err = s.input.Next(); err != nil {
			return 0, err
		}
		s.unread = s.piece.Data
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// WriteTo implements io.WriterTo, which saves io.Copy a copy.
func (s *Stream) WriteTo(w io.Writer) (written int64, err error) {
	s.started()
	write := func(piece flow.Piece) error {
		n, err := w.Write(piece.Data)
		written += int64(n)
		return err
	}
	if rest := s.unread; len(rest) > 0 {
		s.unread = nil
		if err := write(flow.Piece{Data: rest}); err != nil {
			return written, err
		}
	}
	err = s.input.Each(write)
	return written, err
}

func (s *Stream) lose(cause error) {
	s.close(cause)
	s.input.End(cause)
}

// streamWriter is Stdout or Stderr.
type streamWriter struct {
	stream *Stream
	fd     flow.FD
}

func (w streamWriter) Write(p []byte) (written int, _ error) {
	s := w.stream
	s.started()
	for data := range slices.Chunk(p, flow.MaxPiece) {
		if err := s.output.Take(s.open); err != nil {
			return written, err
		}
		if s.key.session.sendData(s.key.id, flow.Piece{FD: w.fd, Data: data}) != nil {
			return written, ErrCallerLost
		}
		written += len(data)
	}
	return written, nil
}

// openStream is called when the invoke arrives, since credit may come while it is queued.
func (s *session) openStream(id frames.ID) *Stream {
	stream := &Stream{key: invokeKey{s, id}, output: flow.NewWindow()}
	stream.Stdout, stream.Stderr = streamWriter{stream, flow.Stdout}, streamWriter{stream, flow.Stderr}
	stream.open, stream.close = context.WithCancelCause(context.Background())
	grant := func(credit int) {
		_ = s.send(&frames.Frame{Type: frames.TypeCredit, ID: id, Credit: credit}) // The reader reports a failure.
	}
	stream.input = flow.NewInbox(grant, func() bool { return true }) // MaxStreams bounds the memory.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams[id] = stream
	return stream
}

// stream returns the Stream of an invoke, or nil if it has none or that has ended.
func (s *session) stream(id frames.ID) *Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.streams[id]
}

func (s *session) closeStream(id frames.ID, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stream := s.streams[id]; stream != nil {
		delete(s.streams, id)
		stream.lose(cause)
	}
}

func (s *session) closeAllStreams() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, stream := range s.streams {
		stream.lose(ErrCallerLost)
	}
	clear(s.streams)
}

// takeData reads the bytes behind a data frame. An error ends the connection.
func (s *session) takeData(lines *frames.Reader, f *frames.Frame) error {
	piece, err := lines.ReadPiece(f.FD, f.Size)
	switch stream := s.stream(f.ID); {
	case err != nil:
		return err
	case stream == nil: // They were on their way when it ended.
		piece.Release()
	case f.Size == 0:
		stream.input.End(io.EOF)
	default:
		return stream.input.Put(piece)
	}
	return nil
}
