package client

import (
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/flow"
)

const (
	// uploadStallTime allows for waiting behind other nodes' videos.
	uploadStallTime = 10 * time.Minute
	// writeChunk is the most that one write takes, and the longest line that counts as short.
	writeChunk = 256 << 10
)

// send writes a frame whole. If it cannot, the connection ends.
func (s *session) send(f *frames.Frame) error { return s.sendLine(f.Line()) }

func (s *session) sendLine(line []byte) error {
	write := func(w io.Writer) error {
		_, err := w.Write(line)
		return err
	}
	if len(line) > writeChunk {
		return s.sendLong(write)
	}
	return s.writeInTurn(write)
}

func (s *session) sendData(id frames.ID, piece flow.Piece) error {
	return s.writeInTurn(func(w io.Writer) error { return s.socket.WriteData(w, id, piece) })
}

// sendLong lets long lines take turns among themselves first, so that a short
// one never waits for more than one of them.
func (s *session) sendLong(write func(io.Writer) error) error {
	s.uploading <- struct{}{}
	defer func() { <-s.uploading }()
	return s.writeInTurn(func(w io.Writer) error {
		s.uploadEnded.Store(math.MaxInt64)
		defer func() { s.uploadEnded.Store(time.Now().UnixNano()) }()
		return write(w)
	})
}

func (s *session) writeInTurn(write func(io.Writer) error) error {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	if err := write(chunkWriter{s}); err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
}

// chunkWriter gives each chunk a deadline of its own, so that a slow link may take any time.
type chunkWriter struct{ session *session }

func (w chunkWriter) Write(p []byte) (int, error) {
	written := 0
	for chunk := range slices.Chunk(p, writeChunk) {
		_ = w.session.SetWriteDeadline(time.Now().Add(uploadStallTime)) // The write reports a closed connection.
		n, err := w.session.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
