package control

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
)

const (
	// smallParams need no share of memory: the bound on calls covers them.
	smallParams = 16 << 10
	// paramsMemory is for the larger params of all callers, which take several
	// times their length while they are decoded and sent on.
	paramsMemory = 96 << 20
	decodedSize  = 4

	// PieceSize is the most of a result that one write takes, so that a slow
	// reader's progress shows.
	PieceSize = 256 << 10
)

// ErrTooLarge is the error of params that are longer than their limit.
var ErrTooLarge = errors.New("the params are too large")

// ReadParams reads params of at most limit bytes. Long ones wait in the spool until
// they are whole and fit the caller's share of memory, which they keep until ctx
// ends. With ErrTooLarge it returns their start.
func (c *Control) ReadParams(ctx context.Context, caller access.Principal, source io.Reader, limit int64) ([]byte, error) {
	start, err := io.ReadAll(io.LimitReader(source, smallParams))
	if err != nil || len(start) < smallParams {
		return start, err
	}
	whole := c.Spool.Buffer(caller.Key())
	defer whole.Close()
	if _, err := io.Copy(whole, io.LimitReader(io.MultiReader(bytes.NewReader(start), source), limit+1)); err != nil {
		return nil, err
	}
	if whole.Size() > limit {
		return start, ErrTooLarge
	}
	if err := c.params.Hold(ctx, caller.Key(), decodedSize*whole.Size()); err != nil {
		return nil, err
	}
	return whole.Bytes()
}

// Encoded is a result as JSON: Head, then Body unless that is nil, then Tail.
type Encoded struct {
	Head []byte
	Body *spool.Buffer
	Tail []byte
	// More says that a stream's next result is ready, so this one need not be flushed.
	More bool
}

// Encode returns a result's JSON. That of an invoke stays in the spool.
func Encode(result any) (Encoded, error) {
	if encoded, ok := result.(Encoded); ok {
		return encoded, nil
	}
	text, err := json.Marshal(result, peerjson.Lenient)
	return Encoded{Head: text}, err
}

// Size returns the length of the JSON.
func (e Encoded) Size() int64 {
	size := int64(len(e.Head) + len(e.Tail))
	if e.Body != nil {
		size += e.Body.Size()
	}
	return size
}

// Write writes the JSON in pieces, and calls progress before each.
func (e Encoded) Write(w io.Writer, progress func()) error {
	parts := []io.Reader{bytes.NewReader(e.Head), bytes.NewReader(e.Tail)}
	if e.Body != nil {
		parts = slices.Insert(parts, 1, e.Body.Reader())
	}
	source, piece := io.MultiReader(parts...), make([]byte, min(e.Size(), PieceSize))
	for left := e.Size(); left > 0; left -= int64(len(piece)) {
		piece = piece[:min(left, PieceSize)]
		if _, err := io.ReadFull(source, piece); err != nil {
			return err
		}
		progress()
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// makeRoom waits until a list of that many entries fits the caller's share of
// memory, which it keeps until ctx ends.
func (c *Control) makeRoom(ctx context.Context, caller access.Principal, entries int) error {
	const entrySize, few = 2 << 10, 64
	if entries <= few {
		return nil
	}
	return c.Answers.Hold(ctx, caller.Key(), int64(entries)*entrySize)
}
