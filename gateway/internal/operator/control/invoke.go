package control

import (
	"context"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

const maxWait = 24 * time.Hour

func (c *Control) invoke(ctx context.Context, caller access.Principal, params api.InvokeParams, reply func(api.InvokeResult) error) error {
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
	result, err := c.Fleet.Invoke(ctx, fleet.Invocation{
		Caller: caller, Node: node, Command: params.Command, Params: params.Params,
		Timeout: time.Duration(params.TimeoutMs) * time.Millisecond, Wait: time.Duration(params.WaitMs) * time.Millisecond,
	})
	if err != nil {
		return err
	}
	defer result.Release()
	return reply(api.NewInvokeResult(node.NodeID, params.Command, result.Text))
}
