package control

import (
	"context"

	"github.com/nodegate/nodegate/gateway/audit"
	"github.com/nodegate/nodegate/gateway/control/api"
)

func (c *Control) status(context.Context, Caller, api.None) (api.Status, error) {
	status := c.Status()
	status.Paired, status.Connected, status.Pending = len(c.Registry.Nodes()), c.Fleet.Online(), len(c.Registry.Pending())
	return status, nil
}

func (c *Control) activity(context.Context, Caller, api.None) (api.Activity, error) {
	return api.Activity{Minutes: c.Trail.LastHour()}, nil
}

func (c *Control) listEvents(_ context.Context, _ Caller, params api.EventsParams) (api.Events, error) {
	filter, err := c.eventFilter(params)
	if err != nil {
		return api.Events{}, err
	}
	events, err := c.Trail.List(filter)
	return api.Events{Events: events}, err
}

func (c *Control) followEvents(ctx context.Context, _ Caller, params api.EventsParams, each func(audit.Event) error) error {
	filter, err := c.eventFilter(params)
	if err != nil {
		return err
	}
	return c.Trail.Watch(ctx, filter, each)
}

func (c *Control) eventFilter(params api.EventsParams) (audit.Filter, error) {
	filter := audit.Filter{NodeID: params.Node, Limit: 50}
	if params.Limit != nil {
		filter.Limit = *params.Limit
	}
	if filter.Limit < 0 {
		return filter, invalid("the limit must not be negative")
	}
	// Strangers and revoked nodes have events too, under their exact id.
	if node, err := c.Registry.Find(params.Node); err == nil {
		filter.NodeID = node.NodeID
	}
	return filter, nil
}
