package filecopy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/unlinked"
)

// writeBackSize is how much is written before the disk is told to start on it.
const writeBackSize = 8 << 20

var errNoStream = errors.New(`what arrived is not the stream of a file, as "nodegate nodes cp" sends it`)

// Receive reads a stream to its end, and puts the file into a folder with the
// permission bits that it had. It returns the file's size.
func Receive(r io.Reader, folder *os.Root, name string) (int64, error) {
	receiver, err := NewReceiver(folder, name)
	if err != nil {
		return 0, err
	}
	defer receiver.Discard()
	var piece []byte
	if _, hasOwn := r.(io.WriterTo); !hasOwn {
		piece = make([]byte, pieceSize)
	}
	if _, err := io.CopyBuffer(receiver, r, piece); err != nil {
		return 0, err
	}
	return receiver.size.Load(), receiver.Commit(receiver.mode)
}

// Write puts a file that is in memory into a folder, whole or not at all.
func Write(folder *os.Root, name string, content []byte, mode fs.FileMode) error {
	draft, err := newDraft(folder, name)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := draft.Write(content); err != nil {
		return bare(err)
	}
	return publish(draft, name, mode)
}

func newDraft(folder *os.Root, name string) (*unlinked.Draft, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	switch old, err := folder.Lstat(name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, bare(err)
	case !old.Mode().IsRegular():
		return nil, needRegular(old)
	}
	draft, err := unlinked.NewDraft(folder)
	return draft, bare(err)
}

func checkName(name string) error {
	if name == "." || !filepath.IsLocal(name) || filepath.Base(name) != name {
		return fmt.Errorf("%.100q cannot be a file's name", name)
	}
	return nil
}

func publish(draft *unlinked.Draft, name string, mode fs.FileMode) error {
	// FAT and its like have no permission bits, and say so in either way.
	if err := draft.Chmod(mode.Perm()); err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, errors.ErrUnsupported) {
		return bare(err)
	}
	return bare(draft.Publish(name))
}

// Receiver is written a stream, and makes a file of it. Nothing in the folder
// changes until Commit.
type Receiver struct {
	draft *unlinked.Draft
	name  string
	hash  *xxhash.Digest

	line        []byte // the header, as far as it has come
	begun       bool   // the header is whole
	mode        fs.FileMode
	size, done  atomic.Int64
	writtenBack int64
	trailer     []byte
}

// NewReceiver returns a Receiver for a name in a folder. The caller calls Discard.
func NewReceiver(folder *os.Root, name string) (*Receiver, error) {
	draft, err := newDraft(folder, name)
	if err != nil {
		return nil, err
	}
	return &Receiver{draft: draft, name: name, hash: xxhash.New()}, nil
}

// Progress returns how much of the content has come, and its size, which is 0 at
// first. Any goroutine may ask.
func (r *Receiver) Progress() (done, size int64) { return r.done.Load(), r.size.Load() }

func (r *Receiver) Write(p []byte) (int, error) {
	rest, err := r.takeHeader(p)
	if err != nil {
		return 0, err
	}
	n := min(int64(len(rest)), r.size.Load()-r.done.Load())
	if err := r.takeContent(rest[:n]); err != nil {
		return 0, err
	}
	if len(r.trailer)+len(rest[n:]) > trailerSize {
		return 0, errors.New("more arrived than the size that was announced")
	}
	r.trailer = append(r.trailer, rest[n:]...)
	return len(p), nil
}

// takeHeader returns what follows the header in p.
func (r *Receiver) takeHeader(p []byte) ([]byte, error) {
	if r.begun {
		return p, nil
	}
	part, rest, whole := bytes.Cut(p, []byte("\n"))
	if len(r.line)+len(part) > maxHeader {
		return nil, errNoStream
	}
	r.line = append(r.line, part...)
	if !whole {
		return nil, nil
	}
	said := header{Size: -1}
	if peerjson.Unmarshal(r.line, &said) != nil || said.Size < 0 {
		return nil, errNoStream
	}
	if err := reserve(r.draft.File, said.Size); err != nil {
		return nil, fmt.Errorf("there is no room for its %d bytes: %w", said.Size, err)
	}
	r.begun, r.mode = true, fs.FileMode(said.Mode)
	r.size.Store(said.Size)
	return rest, nil
}

func (r *Receiver) takeContent(piece []byte) error {
	if len(piece) == 0 {
		return nil
	}
	_, _ = r.hash.Write(piece) // A hash takes everything.
	if _, err := r.draft.Write(piece); err != nil {
		return bare(err)
	}
	if done := r.done.Add(int64(len(piece))); done-r.writtenBack >= writeBackSize {
		startWriteBack(r.draft.File, r.writtenBack, done-r.writtenBack)
		r.writtenBack = done
	}
	return nil
}

// Commit checks that all has come unharmed, and gives the file its name and the
// permission bits of mode.
func (r *Receiver) Commit(mode fs.FileMode) error {
	switch {
	case !r.begun:
		return errNoStream
	case len(r.trailer) < trailerSize:
		return fmt.Errorf("the copy broke off after %d of %d bytes", r.done.Load(), r.size.Load())
	case binary.BigEndian.Uint64(r.trailer) != r.hash.Sum64():
		return errors.New("the content was damaged on its way, as its hash shows: try again")
	}
	return publish(r.draft, r.name, mode)
}

// Discard drops whatever has not been committed.
func (r *Receiver) Discard() { r.draft.Discard() }
