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
	pending := api.Pending{Fingerprint: c.Fingerprint}
	for _, request := range c.Registry.Pending() {
		pending.Requests = append(pending.Requests, c.requestView(ctx, request))
	}
	for _, block := range c.Registry.KeptOut() {
		knock := api.Knock{
			NodeID: block.NodeID, RemoteIP: block.LastAddr.String(), Reason: "dead-token", Count: block.Attempts, LastAt: millis(block.LastAttempt),
		}
		if block.Addr.IsValid() {
			knock.Reason = "rejected"
		}
		pending.Knocking = append(pending.Knocking, knock)
	}
	return pending, nil
}

// steadyPending leaves out what changes all the time about a node that is to be replaced,
// or a watcher would send the list anew at each look.
func (c *Control) steadyPending(ctx context.Context, caller access.Principal, params api.None) (api.Pending, error) {
	pending, err := c.pending(ctx, caller, params)
	for _, request := range pending.Requests {
		if old := request.Replaces; old != nil && old.Connected {
			old.LastSeen, old.RoundTripMs, old.Receiving = 0, 0, 0
		}
	}
	return pending, err
}

func (c *Control) requestView(ctx context.Context, request pairing.Request) api.Request {
	view := api.Request{
		ID: request.ID, Kind: string(request.Kind), Declaration: api.Declaration(request.Declaration), Peer: peer(request.Origin),
		TS: millis(request.At), ExpiresAt: millis(request.Expires), Contested: request.Contested,
	}
	view.Commands, view.Tailnet = request.Grants, c.whoIs(ctx, request.Origin)
	view.NewName, view.Notes, view.Conflict = request.NewName, c.notesOn(request), request.Obstacle != nil
	view.ByNameOnly = request.Origin.Unapprovable(request.Commands)
	for _, command := range request.Commands {
		if _, granted := slices.BinarySearch(request.Grants, command); !granted {
			view.Withheld = append(view.Withheld, command)
		} else if commands.Over(request.Origin, command).Dangerous {
			view.Dangerous = append(view.Dangerous, command)
		}
	}
	if device := request.Device; device != nil {
		view.DeviceID, view.DisplayName, view.Scopes = device.DeviceID, device.Subject, device.Scopes
	}
	if request.Replaces != nil {
		view.IsRepair, view.Replaces = true, new(c.nodeView(request.Replaces))
		view.Scopes = request.Replaces.Scopes
	}
	return view
}

// notesOn returns what the operator must know before approving a request.
func (c *Control) notesOn(request pairing.Request) (notes []string) {
	if request.Obstacle != nil {
		return []string{fmt.Sprintf("It cannot be approved: %v.", request.Obstacle)}
	}
	if gone := request.Retired; gone != nil {
		notes = append(notes, fmt.Sprintf("Its id was the id or the name of the node %.80q, which was %s. "+
			"Tokens and patterns that say %.80q would reach this device.", cmp.Or(gone.Name, gone.NodeID), gone.Fate(), request.NodeID))
	}
	if len(request.Outranks) > 0 {
		notes = append(notes, fmt.Sprintf("The node %.80q has no name and calls itself %q too. That name would mean this device from now on.",
			request.Outranks[0].NodeID, request.NewName))
	}
	keepsName := request.Replaces != nil && request.Replaces.Alias != ""
	if request.NewName != "" && !keepsName && !pairing.SameName(request.NewName, request.Name()) {
		notes = append(notes, fmt.Sprintf("The name %.80q is taken, retired or not allowed, so it would be named %q.", request.Name(), request.NewName))
		if holder, err := c.Registry.Find(request.Name()); err == nil && request.Replaces == nil && c.Fleet.LinkOf(holder) == nil {
			notes = append(notes, "If you gave that node a new card or device, approve this as its replacement.")
		}
	}
	return notes
}

// nodeToReplace returns nil for an empty query.
func (c *Control) nodeToReplace(query string) (*pairing.Node, error) {
	if query == "" {
		return nil, nil
	}
	return c.Registry.Find(query)
}

func (c *Control) preview(ctx context.Context, _ access.Principal, params api.PreviewParams) (api.Request, error) {
	replace, err := c.nodeToReplace(params.Replace)
	if err != nil {
		return api.Request{}, err
	}
	request, err := c.Registry.Preview(strings.TrimSpace(params.RequestID), replace)
	if err != nil {
		return api.Request{}, c.explainStale(err)
	}
	return c.requestView(ctx, request), nil
}

func (c *Control) approve(_ context.Context, caller access.Principal, params api.ApproveParams) (api.Approval, error) {
	replace, err := c.nodeToReplace(params.Replace)
	if err != nil {
		return api.Approval{}, err
	}
	choice := choiceOf(params.Choice)
	choice.Name, choice.Replace = params.Name, replace
	request, node, err := c.Registry.Approve(strings.TrimSpace(params.RequestID), choice)
	if err != nil {
		return api.Approval{}, c.explainStale(err)
	}
	if request.Device != nil {
		c.record(caller, audit.KindApproved, "", "trusted the %s", access.NameClient(request.Device.DeviceID))
		return api.Approval{RequestID: request.ID, Kind: string(request.Kind), DeviceID: request.Device.DeviceID}, nil
	}
	c.record(caller, audit.KindApproved, node.NodeID, "approved %.80q at %s (%s); it has %q", node.Label(), request.Origin.Addr, request.Kind, node.Granted)
	if old := request.Replaces; old != nil && old.NodeID != node.NodeID {
		c.record(caller, audit.KindRevoked, old.NodeID, "replaced %.80q with the node %.80q", old.Label(), node.NodeID)
	}
	return api.Approval{RequestID: request.ID, Kind: string(request.Kind), Node: new(c.nodeView(node))}, nil
}

func (c *Control) reject(_ context.Context, caller access.Principal, params api.RejectParams) (api.Rejection, error) {
	request, err := c.Registry.Reject(strings.TrimSpace(params.RequestID), params.Forever)
	if err != nil {
		return api.Rejection{}, c.explainStale(err)
	}
	c.record(caller, audit.KindRejected, request.NodeID, "rejected %.80q at %s (%s)", request.Name(), request.Origin.Addr, request.Kind)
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

// record adds a sentence of which caller is the subject.
func (c *Control) record(caller access.Principal, kind audit.Kind, nodeID, format string, args ...any) {
	c.decisions.announce()
	c.Trail.Record(audit.Event{
		Kind: kind, Actor: caller.Key(), Via: caller.Via(), NodeID: nodeID, Message: caller.String() + " " + fmt.Sprintf(format, args...),
	})
}
