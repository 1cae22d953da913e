// Package spool keeps bytes between a sender and a receiver that go at different
// speeds. It never waits for room: what does not fit a peer's share of memory goes
// to an unlinked file, and with no room on the disk to a bounded reserve of memory.
package spool

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"sync"

	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/unlinked"
)

const (
	chunkSize = 32 << 10
	// maxInMemory covers a photo, for which a file would cost more than it saves.
	maxInMemory  = 2 << 20
	sharedMemory = 32 << 20
	// fallbackMemory lets one peer pass a clip of 100 MB on a full disk.
	fallbackMemory = 200 << 20
	// diskStep is how much a file may grow before the disk is looked at again.
	diskStep = 1 << 20
)

// ErrNoRoom is the error of a write for which neither the disk nor memory has room.
var ErrNoRoom = errors.New("the gateway has no room for it in memory, nor on its disk short of limits.reserveMiB")

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// Space is where all Buffers of a gateway are. It is safe for concurrent use.
type Space struct {
	dir              string
	disk             *share.Disk
	memory, fallback *share.Pool
	files            *share.Pool // only counts: the disk is the bound
}

// New returns the Space in a folder.
func New(dir string, disk *share.Disk) *Space {
	return &Space{
		dir: dir, disk: disk,
		memory: share.NewPool(sharedMemory), fallback: share.NewWidePool(fallbackMemory), files: share.NewPool(math.MaxInt64),
	}
}

// Used returns the bytes that all Buffers have taken, in memory and on the disk.
func (s *Space) Used() int64 { return s.memory.Used() + s.fallback.Used() + s.files.Used() }

// Buffer is bytes that are written once and then read any number of times. It is
// not safe for concurrent use, and must be closed.
type Buffer struct {
	space *Space
	peer  string
	size  int64
	err   error

	// The bytes are those of head, then of file, then of tail.
	head, tail [][]byte
	file       *os.File
	fileSize   int64
	fileRoom   int64 // taken from the Space's files
	fileEnded  bool
}

// Buffer returns an empty Buffer that counts against a peer's shares.
func (s *Space) Buffer(peer string) *Buffer { return &Buffer{space: s, peer: peer} }

// Of returns a Buffer that holds text, which it retains. Nothing can be added.
func Of(text []byte) *Buffer { return &Buffer{head: [][]byte{text}, size: int64(len(text))} }

// Size returns how many bytes have been written.
func (b *Buffer) Size() int64 { return b.size }

// Err returns ErrNoRoom if a write has failed. Then all later ones do.
func (b *Buffer) Err() error { return b.err }

func (b *Buffer) Write(p []byte) (int, error) {
	rest := p
	if b.file == nil && !b.fileEnded {
		rest = b.fill(&b.head, rest, b.space.memory, maxInMemory)
	}
	if len(rest) > 0 && !b.fileEnded {
		rest = b.writeFile(rest)
	}
	if b.err == nil {
		rest = b.fill(&b.tail, rest, b.space.fallback, fallbackMemory)
	}
	b.size += int64(len(p) - len(rest))
	if len(rest) > 0 {
		b.err = ErrNoRoom
	}
	return len(p) - len(rest), b.err
}

// fill adds to a list of chunks while the pool allows, and returns what is left.
func (b *Buffer) fill(list *[][]byte, p []byte, pool *share.Pool, limit int) []byte {
	for len(p) > 0 {
		if len(*list) == 0 || len((*list)[len(*list)-1]) == chunkSize {
			if len(*list)*chunkSize >= limit || !pool.Take(b.peer, chunkSize) {
				return p
			}
			*list = append(*list, chunks.Get().(*[chunkSize]byte)[:0])
		}
		last := &(*list)[len(*list)-1]
		n := min(len(p), chunkSize-len(*last))
		*last, p = append(*last, p[:n]...), p[n:]
	}
	return nil
}

// writeFile returns what it could not write. After that the file takes no more.
func (b *Buffer) writeFile(p []byte) []byte {
	if !b.growFile(int64(len(p))) {
		b.fileEnded = true
		return p
	}
	n, err := b.file.Write(p)
	b.fileSize += int64(n)
	b.fileEnded = err != nil
	return p[n:]
}

func (b *Buffer) growFile(more int64) bool {
	if b.fileSize+more <= b.fileRoom {
		return true
	}
	s, step := b.space, max(more, diskStep)
	if !share.Allows(s.files.Held(b.peer), step, s.disk.Room()) {
		return false
	}
	if b.file == nil {
		file, err := unlinked.Create(s.dir)
		if err != nil {
			return false
		}
		b.file = file
	}
	s.files.Take(b.peer, step)
	b.fileRoom += step
	return true
}

// Reader returns the bytes from their start. It is valid until Close.
func (b *Buffer) Reader() io.Reader {
	parts := make([]io.Reader, 0, len(b.head)+1+len(b.tail))
	for _, chunk := range b.head {
		parts = append(parts, bytes.NewReader(chunk))
	}
	if b.file != nil {
		parts = append(parts, io.NewSectionReader(b.file, 0, b.fileSize))
	}
	for _, chunk := range b.tail {
		parts = append(parts, bytes.NewReader(chunk))
	}
	return io.MultiReader(parts...)
}

// Bytes returns all bytes in memory that outlives Close. The caller sees to it that they fit.
func (b *Buffer) Bytes() ([]byte, error) {
	if b.space == nil {
		return b.head[0], nil
	}
	text := make([]byte, b.size)
	_, err := io.ReadFull(b.Reader(), text)
	return text, err
}

// Close frees the Buffer's room. It may be called again.
func (b *Buffer) Close() {
	if b.space == nil {
		return
	}
	b.free(b.head, b.space.memory)
	b.free(b.tail, b.space.fallback)
	if b.file != nil {
		_ = b.file.Close() // Nothing in it is wanted.
		b.space.files.Return(b.peer, b.fileRoom)
	}
	*b = Buffer{space: b.space, peer: b.peer}
}

func (b *Buffer) free(list [][]byte, pool *share.Pool) {
	for _, chunk := range list {
		chunks.Put((*[chunkSize]byte)(chunk[:chunkSize]))
	}
	pool.Return(b.peer, int64(len(list))*chunkSize)
}
