package client

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/nodegate/nodegate/frames"
)

// ErrCanceled is the [context.Cause] of a handler's ctx when the caller has
// cancelled the invoke.
var ErrCanceled = errors.New("the caller cancelled it")

// Handler runs a command. Params and the result are JSON, and may be empty.
// Handlers run side by side. A [frames.Error] reaches the caller with its code.
//
// ctx ends with the connection, unless Config.FinishOffline is set, and when the
// caller cancels. An error after a cancel reaches the caller as ABORTED, which
// confirms the stop, so return only once the work has ended.
type Handler func(ctx context.Context, command string, params []byte) (result []byte, err error)

// StreamHandler is a [Handler] whose result need not fit in memory, and which
// says when its work has started. A nil Result is an empty one.
type StreamHandler func(ctx context.Context, invocation Invocation) (Result, error)

// Invocation is what a [StreamHandler] is asked to do.
type Invocation struct {
	Command string
	Params  []byte
	// Started lets the next invoke start, which under Config.MaxRunning keeps them in
	// order. Returning does the same. It may be called more than once.
	Started func()
	// Stream is nil unless the caller streams, which needs Config.MaxStreams. A handler
	// that has no use for it must fail, or the caller would take its input for read.
	Stream *Stream
}

// invoke is one invoke frame, from its arrival to its answer.
type invoke struct {
	invokeKey
	command string
	params  []byte
	stream  *Stream // nil unless it is streamed
}

// invokeKey names an invoke. An id means something only on its own connection.
type invokeKey struct {
	session *session
	id      frames.ID
}

// fail answers with an error. If that cannot be sent, the reader reports why.
func (i *invoke) fail(err *frames.Error) {
	i.closeStream()
	_ = i.session.send(&frames.Frame{Type: frames.TypeInvokeRes, ID: i.id, Error: err})
}

func (i *invoke) closeStream() {
	if i.stream != nil {
		i.session.closeStream(i.id, io.ErrClosedPipe)
	}
}

func errUnsupported() *frames.Error {
	return frames.Errorf(frames.CodeUnavailable, "command not supported")
}

func (n *Node) supports(command string) bool {
	declaration, _ := n.current()
	hasHandler := n.config.Handle != nil || n.config.HandleStream != nil
	return hasHandler && slices.Contains(declaration.Commands, command)
}

// accept hands an invoke to the scheduler, without waiting. Its handler gets ctx.
func (n *Node) accept(ctx context.Context, i *invoke) {
	switch {
	case !n.supports(i.command):
		n.scheduler.refuse(i, errUnsupported())
	case i.stream != nil:
		n.streamScheduler.enqueue(ctx, i)
	case n.config.MaxRunning <= 0 || slices.Contains(n.config.Unqueued, i.command):
		n.scheduler.startNow(ctx, i)
	default:
		n.scheduler.enqueue(ctx, i)
	}
}

// run runs an invoke's handler, and sends its one answer.
func (n *Node) run(ctx context.Context, i *invoke, started func()) {
	if i.stream != nil {
		i.stream.started = started
	}
	result, err := n.handle(ctx, Invocation{Command: i.command, Params: i.params, Started: started, Stream: i.stream})
	i.closeStream()
	started()
	if result != nil {
		defer result.Close()
	}
	switch {
	case err == nil:
		err = i.session.sendResult(i.id, result)
	case errors.Is(context.Cause(ctx), ErrCanceled):
		err = frames.Errorf(frames.CodeAborted, "stopped: %v", err)
	}
	if err == nil {
		return
	}
	failure, hasCode := errors.AsType[*frames.Error](err)
	if !hasCode {
		failure = frames.Errorf(frames.CodeUnavailable, "%v", err)
	}
	i.fail(failure)
}

func (n *Node) handle(ctx context.Context, invocation Invocation) (Result, error) {
	if !n.supports(invocation.Command) { // It may have been withdrawn while the invoke was queued.
		return nil, errUnsupported()
	}
	if n.config.HandleStream != nil {
		return n.config.HandleStream(ctx, invocation)
	}
	invocation.Started()
	text, err := n.config.Handle(ctx, invocation.Command, invocation.Params)
	return ResultOf(text), err
}
