package control

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/nodegate/nodegate/frames/flow"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

// invokeStreamed replies with api.StreamEvents, and at last with the result.
func (c *Control) invokeStreamed(ctx context.Context, caller access.Principal, params api.StreamParams, reply func(any) error) error {
	pipes := &fleet.Pipes{Output: func(piece flow.Piece) error {
		event := api.StreamEvent{Output: "stdout", Data: piece.Data}
		if piece.FD == flow.Stderr {
			event.Output = "stderr"
		}
		return reply(event)
	}}
	if params.Input {
		if params.CallID == "" {
			return fault.Invalid("input needs a callId, under which %s takes it", api.SendInput)
		}
		pipes.Input = func(stream *fleet.Stream) error {
			c.unfed.offer(ctx, callKey{caller.Key(), params.CallID}, stream)
			return reply(api.StreamEvent{WantsInput: true})
		}
	}
	return c.invokeWith(ctx, caller, params.InvokeParams, pipes, func(result Encoded) error { return reply(result) })
}

// unfed is the streams that wait for their caller to post the input.
type unfed struct{ streams sync.Map }

// offer keeps a stream until it is claimed or ctx ends.
func (u *unfed) offer(ctx context.Context, key callKey, stream *fleet.Stream) {
	u.streams.Store(key, stream)
	context.AfterFunc(ctx, func() { u.streams.CompareAndDelete(key, stream) })
}

// claim returns a stream at most once, and else nil.
func (u *unfed) claim(key callKey) *fleet.Stream {
	value, _ := u.streams.LoadAndDelete(key)
	stream, _ := value.(*fleet.Stream)
	return stream
}

// refuseInput is the row of api.SendInput, which ServeAs serves by itself.
func refuseInput(context.Context, access.Principal, api.None) (api.InputSent, error) {
	return api.InputSent{}, fault.Invalid(`%s takes raw bytes, and so works only as "POST /api/%[1]s?callId=ID"`, api.SendInput)
}

// serveInput feeds a request's body to one of the caller's own streamed invokes.
func (c *Control) serveInput(caller access.Principal, w http.ResponseWriter, r *http.Request) {
	// The body may be left unread, or its read be interrupted, which spoils the connection.
	w.Header().Set("Connection", "close")
	stream := c.unfed.claim(callKey{caller.Key(), r.URL.Query().Get("callId")})
	if stream == nil { // It may have ended just now.
		Succeed(w, api.InputSent{})
		return
	}
	request := http.NewResponseController(w)
	_ = request.SetReadDeadline(time.Time{}) // A person at a terminal may take any time.
	defer whenEnded(stream.Context(), func() { _ = request.SetReadDeadline(time.Now()) })()
	Succeed(w, api.InputSent{Complete: stream.Feed(r.Body) == nil})
}

// whenEnded is context.AfterFunc, whose stop also waits for a call that has begun.
func whenEnded(ctx context.Context, do func()) (stop func()) {
	done := make(chan struct{})
	unwatch := context.AfterFunc(ctx, func() {
		defer close(done)
		do()
	})
	return func() {
		if !unwatch() {
			<-done
		}
	}
}

// writeOutput writes a piece of a command's output. Unlike a result it has no
// deadline: a pager may wait for hours, and holds only the stream's window.
func writeOutput(w http.ResponseWriter, r *http.Request, event api.StreamEvent) error {
	contentType, raw := "application/x-ndjson", []byte(nil)
	if r.Header.Get("Accept") == api.RawOutput {
		contentType, raw = api.RawOutput, event.Data
		event.Size, event.Data = len(raw), nil
	}
	w.Header().Set("Content-Type", contentType)
	response := http.NewResponseController(w)
	defer whenEnded(r.Context(), func() { _ = response.SetWriteDeadline(time.Now()) })()
	_, _ = w.Write(append(peerjson.MustMarshal(event), '\n')) // Flush has the error too.
	_, _ = w.Write(raw)
	return response.Flush()
}
