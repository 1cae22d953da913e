package filecopy

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/cespare/xxhash/v2"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// readFlags keep a FIFO that has just taken a file's place from blocking the open.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK

var errChanged = errors.New("the file changed while it was read, or has no fixed size: try again once nothing writes to it, or copy a copy")

// Open opens a regular file of this machine for sending.
func Open(path string) (*os.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, bare(err)
	}
	if err := needRegular(info); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, readFlags, 0)
	return file, bare(err)
}

// Send writes a file's stream to w, and returns the file's size.
func Send(w io.Writer, file *os.File) (int64, error) {
	sender, err := NewSender(file)
	if err != nil {
		return 0, err
	}
	_, err = sender.WriteTo(w)
	return sender.Size(), err
}

// Sender reads a file as a stream. If the file changes meanwhile, it fails
// before the hash, so that no receiver keeps a mixture.
type Sender struct {
	file   *os.File
	before fs.FileInfo
	hash   *xxhash.Digest
	sent   atomic.Int64 // of the content
	// pending is what is left of the header or of the trailer.
	pending []byte
	ended   bool
}

// NewSender returns a Sender of an open file, which several may share.
func NewSender(file *os.File) (*Sender, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, bare(err)
	}
	if err := needRegular(info); err != nil {
		return nil, err
	}
	mode := info.Mode().Perm()
	if runtime.GOOS == "windows" { // It has no such bits, and Go makes up that all may write.
		mode &^= 0o022
	}
	line := append(peerjson.MustMarshal(header{Size: info.Size(), Mode: uint32(mode)}), '\n')
	return &Sender{file: file, before: info, hash: xxhash.New(), pending: line}, nil
}

// Size returns the size of the file.
func (s *Sender) Size() int64 { return s.before.Size() }

// Progress returns how much of the content has been read, and its size. Any
// goroutine may ask.
func (s *Sender) Progress() (done, size int64) { return s.sent.Load(), s.Size() }

func (s *Sender) Read(p []byte) (int, error) {
	if len(s.pending) == 0 {
		switch {
		case s.ended:
			return 0, io.EOF
		case s.sent.Load() < s.Size():
			return s.readContent(p)
		}
		if err := s.checkUnchanged(); err != nil {
			return 0, err
		}
		s.pending, s.ended = binary.BigEndian.AppendUint64(nil, s.hash.Sum64()), true
	}
	n := copy(p, s.pending)
	s.pending = s.pending[n:]
	return n, nil
}

func (s *Sender) readContent(p []byte) (int, error) {
	offset := s.sent.Load()
	n, err := s.file.ReadAt(p[:min(int64(len(p)), s.Size()-offset)], offset)
	if errors.Is(err, io.EOF) {
		return 0, errChanged
	}
	if err != nil {
		return 0, bare(err)
	}
	_, _ = s.hash.Write(p[:n]) // A hash takes everything.
	s.sent.Add(int64(n))
	return n, nil
}

func (s *Sender) checkUnchanged() error {
	now, err := s.file.Stat()
	if err != nil {
		return bare(err)
	}
	// A file of /proc has more than its size says.
	beyond, _ := s.file.ReadAt(make([]byte, 1), s.Size())
	if beyond > 0 || now.Size() != s.Size() || !now.ModTime().Equal(s.before.ModTime()) {
		return errChanged
	}
	return nil
}

// WriteTo writes the stream in large pieces.
func (s *Sender) WriteTo(w io.Writer) (int64, error) {
	piece := make([]byte, min(pieceSize, s.Size()+maxHeader))
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{s}, piece)
}
