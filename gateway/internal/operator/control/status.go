package control

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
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

func (c *Control) eventView(e audit.Event) api.Event {
	name := e.NodeID
	// What came before a pairing was a stranger's, or the id's earlier owner's.
	if node := c.Registry.Node(e.NodeID); node != nil && node.CreatedAt.UnixMilli() <= e.TS {
		name = node.Label()
	}
	return api.Event{
		TS: e.TS, Kind: string(e.Kind), NodeID: e.NodeID, Node: name, Address: e.Address, Reason: e.Reason, Message: e.Message,
		Via: e.Via, Program: e.Program, ExitCode: e.ExitCode, Name: e.Name, Payload: e.Payload,
	}
}

func (c *Control) listEvents(ctx context.Context, caller access.Principal, params api.EventsParams) (api.Events, error) {
	filter, err := c.eventFilter(ctx, caller, params)
	if err != nil {
		return api.Events{}, err
	}

	if _, unknown := c.Registry.Find(params.Node); params.Node != "" && unknown != nil {
		if ever, err := c.Trail.List(audit.Filter{NodeID: params.Node, Limit: 1}); err == nil && len(ever) == 0 {
			return api.Events{}, unknown
		}
	}
	limit := filter.Limit
	filter.Limit++
	events, err := c.Trail.List(filter)
	return c.eventsView(events, limit), err
}

// eventsView takes up to one event more than limit, which tells that there are more.
func (c *Control) eventsView(events []audit.Event, limit int) api.Events {
	more := len(events) > limit
	if more {
		events = events[1:]
	}
	views := make([]api.Event, len(events))
	for i, event := range events {
		views[i] = c.eventView(event)
	}
	return api.Events{Events: views, More: more}
}

// watchEvents gives the past in its first result, and a new event in each later one.
// It has readings only if their kind is asked for.
func (c *Control) watchEvents(ctx context.Context, caller access.Principal, params api.EventsParams, each func(api.Events) error) error {
	filter, err := c.eventFilter(ctx, caller, params)
	if err != nil {
		return err
	}
	view, err := caller.Readings()
	if err != nil {
		return err
	}
	limit := filter.Limit
	filter.Limit++
	first := func(past []audit.Event) error { return each(c.eventsView(past, limit)) }
	return c.Trail.ListAndWatch(ctx, filter, first, func(event audit.Event) error {
		unasked := event.Kind == audit.KindNodeEvent && len(filter.Kinds) == 0
		if unasked || !c.showsLive(view, event) {
			return nil
		}
		return each(api.Events{Events: []api.Event{c.eventView(event)}})
	})
}

func (c *Control) followEvents(ctx context.Context, caller access.Principal, params api.EventsParams, each func(api.Event) error) error {
	filter, err := c.eventFilter(ctx, caller, params)
	if err != nil {
		return err
	}
	view, err := caller.Readings()
	if err != nil {
		return err
	}
	return c.Trail.Watch(ctx, filter, func(event audit.Event) error {
		if !c.showsLive(view, event) {
			return nil
		}
		return each(c.eventView(event))
	})
}

// eventFilter also makes room for the events that the filter asks for.
func (c *Control) eventFilter(ctx context.Context, caller access.Principal, params api.EventsParams) (audit.Filter, error) {
	filter := audit.Filter{NodeID: params.Node, Since: params.SinceMs, Until: params.UntilMs, Limit: 50}
	if params.Limit != nil {
		filter.Limit = min(*params.Limit, math.MaxInt-1)
	} else if params.SinceMs != 0 {
		filter.Limit = audit.Keep
	}
	for _, name := range params.Kinds {
		kind := audit.Kind(strings.TrimSpace(name))
		if !slices.Contains(audit.Kinds(), kind) {
			return filter, fault.Invalid("there is no kind of event %.40q: the kinds are %v", name, audit.Kinds())
		}
		if !slices.Contains(filter.Kinds, kind) {
			filter.Kinds = append(filter.Kinds, kind)
		}
	}
	if filter.Limit < 0 {
		return filter, fault.Invalid("the limit must not be negative")
	}
	if err := pairing.NotATag(params.Node); err != nil {
		return filter, err
	}
	// Strangers and revoked nodes have events too, under their exact id.
	if node, err := c.Registry.Find(params.Node); err == nil {
		filter.NodeID = node.NodeID
	}
	return filter, c.makeRoom(ctx, caller, filter.Limit/4) // An event is that much smaller than a node.
}
