package control

import (
	"context"
	"net/netip"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

func (c *Control) listBlocks(context.Context, access.Principal, api.None) (result api.Blocks, _ error) {
	for _, blocked := range c.Registry.Blocked() {
		view := api.Block{NodeID: blocked.NodeID, DeadTokens: blocked.DeadTokens}
		for _, hold := range blocked.Holds {
			view.Holds = append(view.Holds, api.Hold{RemoteIP: hold.Addr.String(), Until: millis(hold.Until)})
		}
		for _, retirement := range blocked.Retirements {
			view.Retired = retirement.Fate()
			if retirement.Name != "" {
				view.Names = append(view.Names, retirement.Name)
			}
		}
		result.Blocks = append(result.Blocks, view)
	}
	return result, nil
}

func (c *Control) unblock(_ context.Context, caller access.Principal, params api.UnblockParams) (api.Unblocked, error) {
	if params.RemoteIP != "" {
		return c.liftHold(caller, params)
	}
	id, lifted, err := c.Registry.Unblock(params.Node)
	if err != nil {
		return api.Unblocked{}, err
	}
	c.record(caller, audit.KindChanged, id, "unblocked %.80q", id)
	return api.Unblocked{NodeID: id, Lifted: lifted}, nil
}

func (c *Control) liftHold(caller access.Principal, params api.UnblockParams) (api.Unblocked, error) {
	addr, err := netip.ParseAddr(params.RemoteIP)
	if err != nil {
		return api.Unblocked{}, fault.Invalid("remoteIp must be an IP address, and %.80q is none", params.RemoteIP)
	}
	if err := c.Registry.LiftHold(params.Node, addr); err != nil {
		return api.Unblocked{}, err
	}
	c.record(caller, audit.KindChanged, params.Node, "unblocked %.80q at %s", params.Node, addr)
	return api.Unblocked{NodeID: params.Node, Lifted: 1}, nil
}
