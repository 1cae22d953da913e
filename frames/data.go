package frames

import (
	"errors"
	"io"
	"net"
	"sync"

	"github.com/nodegate/nodegate/frames/flow"
)

// ErrBadSize is the error of a data frame that announces more than flow.MaxPiece bytes.
var ErrBadSize = errors.New(`the "size" of a data frame must be from 0 to 65536`)

// ReadPiece reads the raw bytes that the last line has announced. After an error the
// Reader is of no more use, since nobody knows where its next line starts.
func (r *Reader) ReadPiece(fd flow.FD, size int) (flow.Piece, error) {
	if size < 0 || size > flow.MaxPiece {
		return flow.Piece{}, ErrBadSize
	}
	piece := flow.NewPiece(fd, size)
	n := copy(piece.Data, r.Buffered())
	r.start += n
	r.scanned = max(r.scanned, r.start)
	_, err := io.ReadFull(r.source, piece.Data[n:])
	return piece, err
}

var gathered = sync.Pool{New: func() any { return new([]byte) }}

// Socket is a connection that can make one system call of a whole data frame. TLS,
// which belongs on top of it, would otherwise make one for every 16 KiB.
type Socket struct {
	net.Conn

	mu   sync.Mutex
	held *[]byte // nil unless a data frame is being written
}

// Write implements io.Writer. TLS may call it from the reading goroutine too.
func (s *Socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		return s.Conn.Write(p)
	}
	*s.held = append(*s.held, p...)
	return len(p), nil
}

// WriteData writes a data frame and its bytes to stream, which is the Socket or TLS
// over it. No other frame may be written meanwhile.
func (s *Socket) WriteData(stream io.Writer, id ID, piece flow.Piece) error {
	held := gathered.Get().(*[]byte)
	defer gathered.Put(held)
	*held = (*held)[:0]
	s.mu.Lock()
	s.held = held
	s.mu.Unlock()

	_, err := stream.Write((&Frame{Type: TypeData, ID: id, FD: piece.FD, Size: len(piece.Data)}).Line())
	if err == nil {
		_, err = stream.Write(piece.Data)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = nil
	if err == nil {
		_, err = s.Conn.Write(*held)
	}
	return err
}
