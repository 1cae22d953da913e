package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

func choiceOf(choice api.Choice) pairing.Choice {
	return pairing.Choice{Commands: choice.Commands, Scopes: choice.Scopes}
}

func (c *Control) pending(ctx context.Context, _ access.Principal, _ api.None) (api.Pending, error) {
	pending := api.Pending{Fingerprint: c.Status().Fingerprint}
	for _, request := range c.Registry.Pending() {
		pending.Requests = append(pending.Requests, c.requestView(ctx, request))
	}
	for _, block := range c.Registry.Blocks() {
		if block.Knocks == 0 {
			continue
		}
		knock := api.Knock{NodeID: block.NodeID, RemoteIP: block.LastAddr.String(), Reason: "dead-token", Count: block.Knocks, LastAt: millis(block.LastKnock)}
		if block.Addr.IsValid() {
			knock.Reason = "rejected"
		}
		pending.Knocking = append(pending.Knocking, knock)
	}
	slices.SortFunc(pending.Knocking, func(a, b api.Knock) int { return cmp.Compare(b.LastAt, a.LastAt) })
	return pending, nil
}

func (c *Control) requestView(ctx context.Context, request pairing.Request) api.Request {
	view := api.Request{
		ID: request.ID, Kind: string(request.Kind), Declaration: api.Declaration(request.Declaration), Peer: peer(request.Origin),
		TS: millis(request.At), ExpiresAt: millis(request.Expires), Contested: request.Contested,
	}
	view.Commands, view.Tailnet = nil, c.whoIs(ctx, request.Origin)
	for _, command := range request.Commands {
		if command == pairing.GuardCommand {
			view.Withheld = append(view.Withheld, command)
			continue
		}
		if view.Commands = append(view.Commands, command); commands.Lookup(command).Dangerous {
			view.Dangerous = append(view.Dangerous, command)
		}
	}
	if device := request.Device; device != nil {
		view.DeviceID, view.DisplayName, view.Scopes = device.DeviceID, device.Subject, device.Scopes
	}
	if request.Replaces != nil {
		view.IsRepair, view.Replaces = true, new(c.nodeView(request.Replaces))
	}
	return view
}

func (c *Control) approve(_ context.Context, caller access.Principal, params api.ApproveParams) (api.Approval, error) {
	request, node, err := c.Registry.Approve(strings.TrimSpace(params.RequestID), choiceOf(params.Choice))
	if err != nil {
		return api.Approval{}, c.explainStale(err)
	}
	if request.Device != nil {
		c.record(audit.KindApproved, "", "%s trusted the device %q", caller, request.Device.DeviceID)
		return api.Approval{RequestID: request.ID, Kind: string(request.Kind), DeviceID: request.Device.DeviceID}, nil
	}
	c.record(audit.KindApproved, node.NodeID, "%s approved %.80q at %s (%s); it has %q", caller, node.Name(), request.Origin.Addr, request.Kind, node.Granted)
	return api.Approval{RequestID: request.ID, Kind: string(request.Kind), Node: new(c.nodeView(node))}, nil
}

func (c *Control) reject(_ context.Context, caller access.Principal, params api.RejectParams) (api.Rejection, error) {
	request, err := c.Registry.Reject(strings.TrimSpace(params.RequestID), params.Forever)
	if err != nil {
		return api.Rejection{}, c.explainStale(err)
	}
	c.record(audit.KindRejected, request.NodeID, "%s rejected %.80q at %s (%s)", caller, request.Name(), request.Origin.Addr, request.Kind)
	return api.Rejection{RequestID: request.ID, Kind: string(request.Kind), NodeID: request.NodeID}, nil
}

// explainStale says what an id that names no request does name, and what can
// be answered instead.
func (c *Control) explainStale(err error) error {
	stale, ok := errors.AsType[*pairing.StaleError](err)
	if !ok {
		return err
	}
	const shown = 10
	pending := c.Registry.Pending()
	cause := stale.Error()
	_, unknown := c.Registry.Find(stale.ID)
	if stale.Outcome == "" && (unknown == nil || slices.ContainsFunc(pending, func(r pairing.Request) bool { return r.NodeID == stale.ID || r.Name() == stale.ID })) {
		cause = fmt.Sprintf("%q names a node, not a request", stale.ID)
	}
	if len(pending) == 0 {
		return fault.Invalid("%s. Nothing is waiting: connect the device again", cause)
	}
	var open []string
	for _, request := range pending[:min(len(pending), shown)] {
		open = append(open, fmt.Sprintf("%s (%s, %.40q)", request.ID, request.Kind, request.Name()))
	}
	if len(pending) > shown {
		open = append(open, fmt.Sprintf("and %d more", len(pending)-shown))
	}
	return fault.Invalid("%s. Waiting now: %s", cause, strings.Join(open, ", "))
}

func (c *Control) unblock(_ context.Context, caller access.Principal, params api.NodeParams) (api.Unblocked, error) {
	id := strings.TrimSpace(params.Node)
	var blocked, matching []string
	for _, block := range c.Registry.Blocks() {
		blocked = append(blocked, block.NodeID)
	}
	slices.Sort(blocked)
	blocked = slices.Compact(blocked)
	paired, _ := c.Registry.Find(id) // A blocked node need not be paired.
	for _, candidate := range blocked {
		if candidate == id {
			matching = []string{id}
			break
		}
		if pairing.IsPrefix(id, candidate) || paired != nil && paired.NodeID == candidate {
			matching = append(matching, candidate)
		}
	}
	if len(matching) != 1 {
		return api.Unblocked{}, fault.Invalid("%q names %d blocked nodes; the blocked ids are %q", id, len(matching), blocked[:min(len(blocked), 20)])
	}
	lifted, err := c.Registry.Unblock(matching[0])
	if err == nil {
		c.record(audit.KindChanged, matching[0], "%s unblocked %.80q", caller, matching[0])
	}
	return api.Unblocked{NodeID: matching[0], Lifted: lifted}, err
}

func (c *Control) record(kind audit.Kind, nodeID, format string, args ...any) {
	c.Trail.Record(audit.Event{Kind: kind, NodeID: nodeID, Message: fmt.Sprintf(format, args...)})
}
