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
	if min(params.TimeoutMs, params.WaitMs) < 0 || max(params.TimeoutMs, params.WaitMs) > maxWait.Milliseconds() {
		return fault.Invalid("a timeout or wait must be between 0 and %v", maxWait)
	}
	if params.Allow != nil {
		caller = caller.InvokeOnly(params.Allow)
	}
	node, err := caller.FindNode(c.Registry, params.Node)
	if err != nil {
		return c.Fleet.RefuseUnseen(caller, params.Node, params.Command, err)
	}
	ctx, forget, err := c.cancellable.add(ctx, caller, params.CallID)
	if err != nil {
		return err
	}
	defer forget()
	result, err := c.Fleet.Invoke(ctx, fleet.Invocation{
		Caller: caller, Node: node, Command: params.Command, Params: params.Params,
		Timeout: time.Duration(params.TimeoutMs) * time.Millisecond, Wait: time.Duration(params.WaitMs) * time.Millisecond,
	})
	if err != nil {
		return err
	}
	defer result.Close()
	payload, err := c.asJSON(caller, result)
	if err != nil {
		return fault.Unavailable("the command has run, but its result is lost: %v", err).Because("no-room")
	}
	defer payload.Close()
	head := api.InvokeResult{OK: true, NodeID: node.NodeID, Command: params.Command}.Head()
	return reply(Encoded{Head: head, Body: payload, Tail: []byte("}")})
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
