package unsent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"syscall"
)

// pageSize is the least that a file takes on a disk, or that a disk loses.
const pageSize = 4 << 10

// segment is a file of records of one boot. It only grows, until it is removed.
type segment struct {
	name   string
	number int64
	boot   string
}

// A segment's name has its number, its boot, and its first seq, which keeps a name from being used twice.
var segmentName = regexp.MustCompile(`^(\d{12})-(\w+)-\d+$`)

func newSegment(number int64, boot string, firstSeq int64) segment {
	return segment{fmt.Sprintf("%012d-%s-%d", number, boot, firstSeq), number, boot}
}

func (s *Spool) path(name string) string { return filepath.Join(s.Dir, name) }

// segments returns the oldest first.
func (s *Spool) segments() ([]segment, error) {
	entries, err := os.ReadDir(s.Dir)
	var segments []segment
	for _, entry := range entries {
		if parts := segmentName.FindStringSubmatch(entry.Name()); parts != nil {
			number, _ := strconv.ParseInt(parts[1], 10, 64) // It has twelve digits.
			segments = append(segments, segment{entry.Name(), number, parts[2]})
		}
	}
	return segments, err
}

func (s *Spool) sizeOf(seg segment) (int64, error) {
	info, err := os.Stat(s.path(seg.name))
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// read returns a segment from an offset on. A page that the disk has lost reads as a damaged line.
func (s *Spool) read(seg segment, offset int64) ([]byte, error) {
	size, err := s.sizeOf(seg)
	if err != nil || size <= offset {
		return nil, err
	}
	file, err := os.Open(s.path(seg.name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text := make([]byte, size-offset)
	for done := 0; done < len(text); {
		n, err := file.ReadAt(text[done:], offset+int64(done))
		done += n
		switch {
		case errors.Is(err, syscall.EIO):
			done += pageSize - int((offset+int64(done))%pageSize)
		case errors.Is(err, io.EOF):
			return text[:done], nil
		case err != nil:
			return nil, err
		}
	}
	return text, nil
}

// write adds text to a segment, and returns once that is on the disk. If it fails, nothing is added.
func (s *Spool) write(seg segment, text []byte) error {
	file, err := os.OpenFile(s.path(seg.name), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if size == 0 { // Whoever made the file may have been killed before this.
		if err := errors.Join(syncFolder(s.Dir), syncFolder(filepath.Dir(s.Dir))); err != nil {
			return err
		}
	}
	if _, err = file.Write(text); err == nil {
		err = file.Sync()
	}
	if err != nil {
		_ = file.Truncate(size) // If this fails too, a reader skips what is torn.
	}
	return err
}

func syncFolder(path string) error {
	if runtime.GOOS == "windows" { // It cannot, and flushes a file's name with the file.
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil // Some shared and FUSE folders have no such thing.
}
