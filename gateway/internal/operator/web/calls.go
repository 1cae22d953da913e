package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/operator/control"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

const maxCalls = 64

// clientFrame is any message of a client.
type clientFrame struct {
	Type string      `json:"type"`
	ID   peerjson.ID `json:"id"`

	SessionID string        `json:"sessionId"` // query, subscribe
	Messages  []api.Message `json:"messages"`  // query
	Options   struct {
		Stream      *bool    `json:"stream"`
		Temperature *float64 `json:"temperature"`
	} `json:"options"`

	Method string         `json:"method"` // req
	Params jsontext.Value `json:"params"`
	Token  string         `json:"token"` // auth
}

// call is a query, subscription or request in flight.
type call struct {
	id     peerjson.ID
	caller access.Principal
	cancel context.CancelCauseFunc
	// accepted lets the socket read on.
	accepted func()
}

// errCancelled has the code that makes the fleet stop a command on its node.
var errCancelled = fault.New(fault.CodeAborted, "cancelled")

// errOtherRights ends calls, but not what they have started on a node.
var errOtherRights = errors.New("the socket has a token with other rights now")

// work is a call's part. It returns the call's last frame, if it has one left.
type work func(context.Context, *call) (any, *fault.Error)

// dispatch calls release once nothing of the message is needed.
func (s *socket) dispatch(ctx context.Context, message []byte, release func()) {
	var f clientFrame
	var run work
	var failure *fault.Error
	switch err := peerjson.Unmarshal(message, &f); {
	case len(f.ID) > 256:
		f.ID, failure = "", fault.Invalid("an id may have 256 bytes")
	case err != nil:
		failure = fault.Invalid("%v", err)
	case f.Type == "pong":
	case f.Type == "ping":
		_ = s.send(object{"type": "pong"}) // A failed write ends the socket.
	case f.Type == "auth":
		failure = s.renew(f)
	case f.Type == "cancel":
		s.cancel(errCancelled, func(c *call) bool { return c.id == f.ID })
	case f.Type == "query":
		run = func(ctx context.Context, c *call) (any, *fault.Error) { return s.query(ctx, c, f) }
	case f.Type == "subscribe":
		f.Method, f.Params = string(api.Watch), encode(api.SessionParams{Key: f.SessionID})
		fallthrough
	case f.Type == "req":
		run = func(ctx context.Context, c *call) (any, *fault.Error) { return s.request(ctx, c, f) }
	default:
		failure = fault.Invalid("there is no frame of type %.40q", f.Type)
	}
	if run != nil {
		failure = s.start(ctx, f.ID, run, release)
	}
	if run == nil || failure != nil {
		release()
	}
	if failure != nil {
		s.fail(f.ID, failure)
	}
}

func encode(params any) []byte {
	text, _ := json.Marshal(params, peerjson.Lenient) // They were parsed from JSON.
	return text
}

// renew takes a fresh token of the same device. If its rights differ, what was
// begun under the old ones ends.
func (s *socket) renew(f clientFrame) *fault.Error {
	caller, refusal := s.control.Authenticate(f.Token, s.caller.Token().DeviceID, s.origin)
	if refusal != nil {
		return refusal
	}
	if !s.caller.Renew(caller) {
		s.cancel(errOtherRights, func(*call) bool { return true })
		s.caller = caller
	}
	expires := caller.Token().Expires
	s.expiry.Reset(time.Until(expires))
	_ = s.send(object{"type": "res", "id": f.ID, "ok": true, "payload": object{"expiresAtMs": expires.UnixMilli()}})
	return nil
}

func (s *socket) cancel(cause error, chosen func(*call) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.calls {
		if chosen(c) {
			c.cancel(cause)
		}
	}
}

// start runs a call, and returns once that has been accepted, so that calls
// take effect in order. Unless it fails, it calls ended after the call.
func (s *socket) start(ctx context.Context, id peerjson.ID, run work, ended func()) *fault.Error {
	ctx, cancel := context.WithCancelCause(ctx)
	accepted := make(chan struct{})
	c := &call{id: id, caller: s.caller.Through(audit.ViaWebSocket), cancel: cancel, accepted: sync.OnceFunc(func() { close(accepted) })}
	if refusal := s.open(c); refusal != nil {
		cancel(nil)
		return refusal
	}
	s.running.Go(func() {
		defer ended()
		defer c.accepted()
		defer cancel(nil)
		last, failure := run(ctx, c)
		s.forget(c)
		cause := context.Cause(ctx)
		stopped := errors.Is(cause, errCancelled) || errors.Is(cause, errOtherRights)
		switch {
		case cause != nil && !stopped: // The socket says why it ends.
		case failure != nil && stopped:
			s.fail(id, &fault.Error{Code: fault.CodeAborted, Message: failure.Message, Details: failure.Details})
		case failure != nil:
			s.fail(id, failure)
		case last != nil:
			_ = s.send(last)
		}
	})
	<-accepted
	return nil
}

func (s *socket) open(c *call) *fault.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.id == "":
		return fault.Invalid("the frame needs an id")
	case s.calls[c.id] != nil:
		return fault.New(fault.CodeDuplicateID, "a call with this id is in flight, and goes on")
	case len(s.calls) >= maxCalls:
		return fault.Unavailable("%d calls are in flight: wait for one to end", maxCalls)
	}
	s.calls[c.id] = c
	return nil
}

// forget frees a call's id, which must be before its last frame goes out.
func (s *socket) forget(c *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls[c.id] == c {
		delete(s.calls, c.id)
	}
}

// request answers with one res, or for a stream with events and then a res.
func (s *socket) request(ctx context.Context, c *call, f clientFrame) (last any, _ *fault.Error) {
	streams := s.control.Streams(f.Method)
	head := fmt.Appendf(nil, `{"type":"res","id":%s,"ok":true,"payload":`, encode(c.id))
	if streams {
		head, last = fmt.Appendf(nil, `{"type":"event","id":%s,"payload":`, encode(c.id)), object{"type": "res", "id": c.id, "ok": true}
	}
	if f.Method != string(api.Watch) { // A subscription holds before the next frame is read.
		c.accepted()
	}
	return last, s.control.Do(ctx, c.caller, f.Method, f.Params, func(result any) error {
		c.accepted()
		if !streams {
			s.forget(c)
		}
		encoded, err := control.Encode(result)
		if err != nil {
			return err
		}
		return s.write(head, encoded, []byte("}"))
	})
}

// query is chat.send in frames of its own. Only a cancel aborts the run: a
// client that leaves does not end it for the others.
func (s *socket) query(ctx context.Context, c *call, f clientFrame) (any, *fault.Error) {
	session := api.SessionParams{Key: f.SessionID}
	var latest api.RunEvent
	index, streams := 0, *cmp.Or(f.Options.Stream, new(true))
	message := func(delta string) error {
		index++
		return s.send(object{"type": "message", "id": c.id, "delta": delta, "index": index - 1})
	}
	params := api.SendParams{SessionParams: session, Messages: f.Messages, Temperature: f.Options.Temperature}
	failure := s.control.Do(ctx, c.caller, string(api.Send), encode(params), func(result any) error {
		c.accepted()
		if latest = result.(api.RunEvent); streams && latest.Delta != "" {
			return message(latest.Delta)
		} else if !streams && latest.State == "final" {
			return message(latest.Text)
		}
		return nil
	})
	if failure != nil && latest.RunID != "" && errors.Is(context.Cause(ctx), errCancelled) {
		_ = s.control.Do(context.WithoutCancel(ctx), c.caller, string(api.Abort), encode(api.AbortParams{SessionParams: session, RunID: latest.RunID}), func(any) error { return nil })
	}
	switch {
	case failure != nil:
		return nil, failure
	case latest.State == "final":
		return object{"type": "done", "id": c.id, "totalTokens": latest.TotalTokens}, nil
	case latest.State == "aborted":
		return nil, fault.New(fault.CodeAborted, "the run was aborted")
	default:
		return nil, fault.Unavailable("%s", latest.Error)
	}
}
