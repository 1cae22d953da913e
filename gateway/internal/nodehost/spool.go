package nodehost

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"sync"

	"github.com/nodegate/nodegate/gateway/internal/unlinked"
)

const (
	// maxOutput still fits a line once it is base64.
	maxOutput = 140 << 20
	// headSize is how much of each script's output stays in memory.
	headSize = 256 << 10
	// These bound the rest, for all scripts together. Memory takes only what the disk refuses.
	maxSpoolDisk   = 1 << 30
	maxSpoolMemory = 64 << 20

	blockSize = 64 << 10
)

// budget is a number of bytes that several spools share.
type budget struct {
	limit int64

	mu   sync.Mutex
	used int64
}

func (b *budget) take(n int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used+n > b.limit {
		return false
	}
	b.used += n
	return true
}

func (b *budget) giveBack(n int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= n
}

// spoolSpace is where the output of all scripts waits to be sent.
type spoolSpace struct {
	dir          string
	disk, memory budget
}

func newSpoolSpace(dir string) *spoolSpace {
	return &spoolSpace{dir: dir, disk: budget{limit: maxSpoolDisk}, memory: budget{limit: maxSpoolMemory}}
}

// spool keeps one script's output: the head, then a file without a name, then
// blocks of memory if the disk has failed. It is written first, and read after.
type spool struct {
	space *spoolSpace
	size  int64

	head     []byte
	file     *os.File
	fileSize int64
	diskErr  error
	blocks   [][]byte // All but the last hold blockSize bytes.
}

// Write keeps all of p, or fails. After a failure the spool can only be closed.
func (s *spool) Write(p []byte) (int, error) {
	if s.size+int64(len(p)) > maxOutput {
		return 0, fmt.Errorf("it printed more than %d MiB", maxOutput>>20)
	}
	n := min(len(p), headSize-len(s.head))
	s.head = append(s.head, p[:n]...)
	rest := p[n:]
	if len(rest) > 0 && s.diskErr == nil {
		if !s.space.disk.take(int64(len(rest))) {
			return 0, fmt.Errorf("the node's scripts printed more than %d MiB together; try again later", s.space.disk.limit>>20)
		}
		n, s.diskErr = s.writeFile(rest)
		s.fileSize += int64(n)
		rest = rest[n:]
		s.space.disk.giveBack(int64(len(rest)))
	}
	if err := s.writeBlocks(rest); err != nil {
		return 0, err
	}
	s.size += int64(len(p))
	return len(p), nil
}

func (s *spool) writeFile(p []byte) (int, error) {
	if s.file == nil {
		file, err := unlinked.Create(s.space.dir)
		if err != nil {
			return 0, err
		}
		s.file = file
	}
	return s.file.Write(p)
}

func (s *spool) writeBlocks(p []byte) error {
	for len(p) > 0 {
		if len(s.blocks) == 0 || len(s.blocks[len(s.blocks)-1]) == blockSize {
			if !s.space.memory.take(blockSize) {
				return fmt.Errorf("its output fits neither the node's disk (%w) nor the %d MiB of memory that scripts share",
					s.diskErr, s.space.memory.limit>>20)
			}
			s.blocks = append(s.blocks, make([]byte, 0, blockSize))
		}
		last := &s.blocks[len(s.blocks)-1]
		n := min(len(p), blockSize-len(*last))
		*last = append(*last, p[:n]...)
		p = p[n:]
	}
	return nil
}

// ReadAt implements [io.ReaderAt].
func (s *spool) ReadAt(p []byte, offset int64) (int, error) {
	read := 0
	for read < len(p) {
		n, err := s.readPart(p[read:], offset+int64(read))
		read += n
		if err != nil {
			return read, err
		}
	}
	return read, nil
}

// readPart reads no further than the end of the head, the file or a block.
func (s *spool) readPart(p []byte, offset int64) (int, error) {
	inFile := offset - int64(len(s.head))
	inBlocks := inFile - s.fileSize
	switch {
	case offset >= s.size:
		return 0, io.EOF
	case inFile < 0:
		return copy(p, s.head[offset:]), nil
	case inBlocks < 0:
		return s.file.ReadAt(p[:min(int64(len(p)), s.fileSize-inFile)], inFile)
	default:
		return copy(p, s.blocks[inBlocks/blockSize][inBlocks%blockSize:]), nil
	}
}

// section returns a new reader of the bytes from start to end.
func (s *spool) section(start, end int64) *io.SectionReader {
	return io.NewSectionReader(s, start, end-start)
}

// Close gives back the spool's room. It may be called again.
func (s *spool) Close() error {
	file, fileSize, memory := s.file, s.fileSize, int64(len(s.blocks))*blockSize
	*s = spool{space: s.space}
	if memory > 0 {
		debug.FreeOSMemory() // Otherwise the next script's blocks would come on top of these.
		s.space.memory.giveBack(memory)
	}
	if file == nil {
		return nil
	}
	s.space.disk.giveBack(fileSize)
	return file.Close()
}
