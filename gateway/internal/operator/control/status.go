package control

import (
	"context"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

func (c *Control) status(context.Context, access.Principal, api.None) (api.Status, error) {
	status := c.Status()
	status.Paired, status.Connected, status.Pending = c.Registry.Count(), c.Fleet.Online(), len(c.Registry.Pending())
	return status, nil
}

func (c *Control) reload(_ context.Context, caller access.Principal, _ api.None) (api.Reloaded, error) {
	return c.Reload(caller)
}

func (c *Control) activity(context.Context, access.Principal, api.None) (api.Activity, error) {
	var activity api.Activity
	for _, minute := range c.Trail.LastHour() {
		activity.Minutes = append(activity.Minutes, api.Minute(minute))
	}
	return activity, nil
}

func eventView(e audit.Event) api.Event {
	return api.Event{
		TS: e.TS, Kind: string(e.Kind), NodeID: e.NodeID, Address: e.Address, Reason: e.Reason, Message: e.Message,
		Name: e.Name, Payload: e.Payload,
	}
}

func (c *Control) listEvents(ctx context.Context, caller access.Principal, params api.EventsParams) (api.Events, error) {
	filter, err := c.eventFilter(ctx, caller, params)
	if err != nil {
		return api.Events{}, err
	}
	events, err := c.Trail.List(filter)
	views := make([]api.Event, len(events))
	for i, event := range events {
		views[i] = eventView(event)
	}
	return api.Events{Events: views}, err
}

func (c *Control) followEvents(ctx context.Context, caller access.Principal, params api.EventsParams, each func(api.Event) error) error {
	filter, err := c.eventFilter(ctx, caller, params)
	if err != nil {
		return err
	}
	return c.Trail.Watch(ctx, filter, func(event audit.Event) error { return each(eventView(event)) })
}

// eventFilter also makes room for the events that the filter asks for.
func (c *Control) eventFilter(ctx context.Context, caller access.Principal, params api.EventsParams) (audit.Filter, error) {
	filter := audit.Filter{NodeID: params.Node, Limit: 50}
	if params.Limit != nil {
		filter.Limit = *params.Limit
	}
	if filter.Limit < 0 {
		return filter, fault.Invalid("the limit must not be negative")
	}
	// Strangers and revoked nodes have events too, under their exact id.
	if node, err := c.Registry.Find(params.Node); err == nil {
		filter.NodeID = node.NodeID
	}
	return filter, c.makeRoom(ctx, caller, filter.Limit/4) // An event is that much smaller than a node.
}
