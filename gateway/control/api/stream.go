package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
)

// RawOutput in a request's Accept header asks for a command's output as raw bytes
// behind each line, in place of base64 within it.
const RawOutput = "application/vnd.nodegate.raw"

// StreamParams asks a node to run a command, and to send its output as it is written.
type StreamParams struct {
	InvokeParams
	// Input says that the caller will post the command's input to SendInput, under the CallID.
	Input bool `json:"input,omitzero"`
}

// StreamEvent is a line of InvokeStreamed. The last line is an InvokeResult instead.
type StreamEvent struct {
	// WantsInput says that SendInput may be called now.
	WantsInput bool `json:"wantsInput,omitzero"`
	// Output is "stdout" or "stderr". Its bytes are in Data or, with RawOutput, are the
	// Size bytes behind the line.
	Output string `json:"output,omitempty"`
	Data   []byte `json:"data,omitempty"`
	Size   int    `json:"size,omitzero"`
}

// InputSent says whether the command was sent all of its input, or has ended before.
type InputSent struct {
	Complete bool `json:"complete"`
}

// Pipes are a streamed command's input and output. Without Stdin its input is empty,
// and output that has no writer is dropped.
type Pipes struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// InvokeStream is InvokeOrStop with the command's input and output streamed, in
// constant memory and at the pace of the slower side. If one of the pipes fails, it
// stops the command and returns that error. A Read of Stdin may outlast the call.
//
// A node that cannot stream answers a system.run without Stdin as it answers Invoke.
// All else is refused with the reason "cannot-stream".
func InvokeStream(ctx context.Context, c *Client, params InvokeParams, pipes Pipes) (InvokeResult, error) {
	if err := ctx.Err(); err != nil {
		return InvokeResult{}, err
	}
	params.CallID = rand.Text()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	waiting, ended := cancelWith(ctx, c, params.CallID)
	defer ended()

	call := &streamedCall{client: c, id: params.CallID, pipes: pipes, stop: stop}
	result, err := call.run(waiting, StreamParams{InvokeParams: params, Input: pipes.Stdin != nil})
	if failure := call.failure.Load(); failure != nil {
		return InvokeResult{}, *failure
	}
	return result, err
}

type streamedCall struct {
	client *Client
	id     string
	pipes  Pipes
	stop   context.CancelFunc
	// failure is the first error on the caller's own side.
	failure atomic.Pointer[error]
}

func (s *streamedCall) fail(err error) {
	s.failure.CompareAndSwap(nil, &err)
	s.stop()
}

func (s *streamedCall) run(ctx context.Context, params StreamParams) (result InvokeResult, _ error) {
	body, err := json.Marshal(params, peerjson.Lenient)
	if err != nil {
		return result, err
	}
	response, err := s.client.postBody(ctx, string(InvokeStreamed), bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	lines := frames.NewReader(response.Body, frames.MaxLine(256<<20))
	for {
		line, err := lines.ReadLine()
		switch {
		case err != nil:
			return result, fmt.Errorf("the gateway's answer broke off: %w", err)
		case bytes.HasPrefix(line, []byte(`{"error":`)):
			return result, failureIn(line, response.Status)
		case bytes.HasPrefix(line, []byte(`{"ok":`)):
			err := decode(bytes.Clone(line), &result)
			_, _ = io.Copy(io.Discard, response.Body) // Only a body that is read to its end frees the connection.
			return result, err
		}
		if err := s.handle(ctx, line, lines); err != nil {
			return result, err
		}
	}
}

func (s *streamedCall) handle(ctx context.Context, line []byte, lines *frames.Reader) error {
	var event StreamEvent
	if err := decode(line, &event); err != nil {
		return err
	}
	if event.WantsInput {
		go s.feed(ctx)
		return nil
	}
	piece, err := lines.ReadPiece(0, event.Size)
	if err != nil {
		return fmt.Errorf("the gateway's answer broke off: %w", err)
	}
	defer piece.Release()
	destination := s.pipes.Stdout
	if event.Output == "stderr" {
		destination = s.pipes.Stderr
	}
	if destination != nil && s.failure.Load() == nil {
		if _, err := destination.Write(piece.Data); err != nil {
			s.fail(err)
		}
	}
	return nil
}

// feed posts the input. Once the gateway is reading it, an upload that breaks needs no
// word from here: either the command has ended, or the gateway fails the invoke.
func (s *streamedCall) feed(ctx context.Context) {
	input := &watchedInput{call: s, ended: ctx.Done()}
	response, err := s.client.postBody(ctx, string(SendInput)+"?callId="+url.QueryEscape(s.id), input)
	if err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		return
	}
	if _, refused := errors.AsType[*Error](err); ctx.Err() == nil && (refused || !input.begun.Load()) {
		s.fail(fmt.Errorf("cannot send the input: %w", err))
	}
}

type watchedInput struct {
	call  *streamedCall
	ended <-chan struct{}
	begun atomic.Bool
}

func (w *watchedInput) Read(p []byte) (int, error) {
	w.begun.Store(true)
	n, err := w.call.pipes.Stdin.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.call.fail(err)
		<-w.ended // An upload that broke first would count as a lost caller, and the command would go on.
	}
	return n, err
}
