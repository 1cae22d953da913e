package control

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
)

const (
	maxWait   = 24 * time.Hour
	maxCallID = 256
	// shortResult covers what a transport has not spooled, and so not made valid UTF-8.
	shortResult = 32 << 10
)

func (c *Control) invoke(ctx context.Context, caller access.Principal, params api.InvokeParams, reply func(Encoded) error) error {
	return c.invokeWith(ctx, caller, params, nil, reply)
}

// invokeWith takes nil for the pipes of an invoke that is not streamed.
func (c *Control) invokeWith(ctx context.Context, caller access.Principal, params api.InvokeParams, pipes *fleet.Pipes, reply func(Encoded) error) error {
	timeout, wait, err := durations(params.TimeoutMs, params.WaitMs)
	if err != nil {
		return err
	}
	caller = narrowed(caller, params.Allow)
	node, err := caller.FindNode(c.Registry, params.Node)
	if err != nil {
		return c.Fleet.RefuseUnseen(caller, params.Node, params.Command, err)
	}
	ctx, forget, err := c.cancellable.add(ctx, caller, params.CallID)
	if err != nil {
		return err
	}
	defer forget()
	payload, err := c.payloadOf(ctx, fleet.Invocation{
		Caller: caller, Node: node, Command: params.Command, Params: params.Params,
		Timeout: timeout, Wait: wait, FanOut: params.FanOut, Pipes: pipes,
	})
	if err != nil {
		return err
	}
	defer payload.Close()
	head := api.InvokeResult{OK: true, NodeID: node.NodeID, Command: params.Command}.Head()
	return reply(Encoded{Head: head, Body: payload, Tail: []byte("}")})
}

// durations checks and converts an invoke's timeout and wait.
func durations(timeoutMs, waitMs int64) (timeout, wait time.Duration, err error) {
	if min(timeoutMs, waitMs) < 0 || max(timeoutMs, waitMs) > maxWait.Milliseconds() {
		return 0, 0, fault.Invalid("a timeout or wait must be between 0 and %v", maxWait)
	}
	return time.Duration(timeoutMs) * time.Millisecond, time.Duration(waitMs) * time.Millisecond, nil
}

// narrowed returns caller within the patterns that it has sent, unless those are nil.
func narrowed(caller access.Principal, allow []string) access.Principal {
	if allow == nil {
		return caller
	}
	return caller.InvokeOnly(allow)
}

// payloadOf runs an invocation, and returns its result as JSON. The caller closes that.
func (c *Control) payloadOf(ctx context.Context, in fleet.Invocation) (*spool.Buffer, error) {
	result, err := c.Fleet.Invoke(ctx, in)
	if err != nil {
		return nil, err
	}
	payload, err := c.asJSON(in.Caller, result)
	if payload != result {
		result.Close()
	}
	if err != nil {
		return nil, resultLost(err)
	}
	return payload, nil
}

func resultLost(err error) error {
	return fault.Unavailable("the command has run, but its result is lost: %v", err).Because("no-room")
}

// asJSON returns a node's result as the Payload of an api.InvokeResult.
func (c *Control) asJSON(caller access.Principal, result *spool.Buffer) (*spool.Buffer, error) {
	if result.Size() == 0 {
		return spool.Of([]byte("null")), nil
	}
	if result.Size() <= shortResult {
		text, err := result.Bytes()
		if err != nil || peerjson.Validate(text) == nil {
			return spool.Of(bytes.ToValidUTF8(text, []byte("\uFFFD"))), err
		}
	} else if peerjson.ValidateStream(result.Reader()) == nil {
		return result, nil
	}
	wrapped := c.Spool.Buffer(caller.Key()) // It keeps its first error.
	_, _ = wrapped.Write([]byte(`{"payloadJSON":`))
	err := peerjson.CopyQuoted(wrapped, result.Reader())
	_, _ = wrapped.Write([]byte("}"))
	if err = cmp.Or(err, wrapped.Err()); err != nil {
		wrapped.Close()
		return nil, err
	}
	return wrapped, nil
}

// cancellable is the invokes in flight whose callers have given them an id.
type cancellable struct {
	mu    sync.Mutex
	calls map[callKey]context.CancelCauseFunc
}

type callKey struct{ caller, id string }

// add returns a context that nodes.cancel can end, until forget is called.
func (c *cancellable) add(ctx context.Context, caller access.Principal, id string) (_ context.Context, forget func(), _ error) {
	if id == "" {
		return ctx, func() {}, nil
	}
	if len(id) > maxCallID {
		return nil, nil, fault.Invalid("a callId may have %d bytes", maxCallID)
	}
	key := callKey{caller.Key(), id}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls[key] != nil {
		return nil, nil, fault.New(fault.CodeDuplicateID, "an invoke with this callId is in flight, and goes on")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	c.calls[key] = cancel
	return ctx, func() {
		cancel(nil)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.calls, key)
	}, nil
}

// cancel stops one of the caller's own invokes, which then says how that went.
func (c *Control) cancel(_ context.Context, caller access.Principal, params api.CancelParams) (api.Cancelled, error) {
	c.cancellable.mu.Lock()
	defer c.cancellable.mu.Unlock()
	stop := c.cancellable.calls[callKey{caller.Key(), params.CallID}]
	if stop != nil {
		stop(fault.New(fault.CodeAborted, "cancelled"))
	}
	return api.Cancelled{Found: stop != nil}, nil
}
