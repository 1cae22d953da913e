package bridge

import (
	"context"
	"errors"
	"slices"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/flow"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

// Streams implements [fleet.StreamConn].
func (c *conn) Streams() bool { return c.offered().stream }

// InvokeStream implements [fleet.StreamConn].
func (c *conn) InvokeStream(id, command string, params []byte) error {
	return c.sendInvoke(&frames.Frame{Type: frames.TypeInvoke, ID: frames.ID(id), Command: command, Params: frames.PayloadOf(params), Stream: true})
}

// Grant implements [fleet.StreamConn].
func (c *conn) Grant(id string, credit int) {
	c.sendFrame(&frames.Frame{Type: frames.TypeCredit, ID: frames.ID(id), Credit: credit})
}

// EndInput implements [fleet.StreamConn]. The writer has taken the last piece by
// then, so this line cannot overtake it.
func (c *conn) EndInput(id string) {
	c.sendFrame(&frames.Frame{Type: frames.TypeData, ID: frames.ID(id)})
}

// input is a piece that waits for the outbox's writer. Unlike a line it never goes to
// the spool: its sender waits instead.
type input struct {
	id    frames.ID
	piece flow.Piece
	taken chan struct{}
}

// SendInput implements [fleet.StreamConn].
func (c *conn) SendInput(ctx context.Context, id string, piece flow.Piece) error {
	o, waiting := &c.outbox, &input{id: frames.ID(id), piece: piece, taken: make(chan struct{})}
	o.mu.Lock()
	o.inputs = append(o.inputs, waiting)
	c.startWriter()
	o.mu.Unlock()
	select {
	case <-waiting.taken:
		return nil
	case <-ctx.Done():
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.inputs = slices.DeleteFunc(o.inputs, func(other *input) bool { return other == waiting })
	return context.Cause(ctx)
}

// takeInput returns the piece that has waited longest, or nil. The caller holds mu.
func (o *outbox) takeInput() *input {
	if len(o.inputs) == 0 {
		return nil
	}
	first := o.inputs[0]
	o.inputs = slices.Delete(o.inputs, 0, 1)
	close(first.taken)
	return first
}

func (c *conn) writeInput(in *input) {
	defer in.piece.Release()
	c.outbox.writingSince.Store(c.server.now())
	if err := c.gatherer.WriteData(c.stream, in.id, in.piece); err != nil {
		c.Close(networkEnding(err))
	}
	c.outbox.writingSince.Store(0)
	c.server.bytesOut.Add(uint64(len(in.piece.Data)))
}

// takeData reads the bytes behind a data frame. A node that sends them unasked pays for them.
func (c *conn) takeData(link *fleet.Link, f *frames.Frame) {
	c.flush() // The bytes may be slow in coming.
	piece, err := c.reader.ReadPiece(f.FD, f.Size)
	switch {
	case errors.Is(err, frames.ErrBadSize):
		c.dismiss(fleet.Ending{Reason: "malformed", Text: err.Error()}, frames.CodeInvalidRequest, err.Error())
	case err != nil:
		c.Close(networkEnding(err))
	default:
		c.server.bytesIn.Add(uint64(len(piece.Data)))
		if !link.Output(string(f.ID), piece) {
			link.Spend(fleet.CostOf(f.Size))
		}
	}
}
