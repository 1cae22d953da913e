package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func peer(origin pairing.Origin) api.Peer {
	if !origin.Addr.IsValid() {
		return api.Peer{}
	}
	return api.Peer{RemoteIP: origin.Addr.String(), Transport: origin.Transport(), OpenClaw: origin.Keyed}
}

func (c *Control) nodeView(node *pairing.Node) api.Node {
	view := api.Node{
		Declaration: api.Declaration(node.Declaration), Peer: peer(node.LastOrigin), Paired: true, Tags: node.Tags, InviteID: node.InviteID,
		Granted: node.Granted, Invokable: c.Fleet.Invokable(node), Scopes: node.Scopes, TLSOnly: node.TLSOnly,
		CreatedAt: millis(node.CreatedAt), ApprovedAt: millis(node.ApprovedAt), LastSeen: millis(node.LastSeen),
		ByNameOnly: node.LastOrigin.Unapprovable(node.Commands),
	}
	if node.Alias != "" {
		view.Alias, view.DisplayName, view.ClaimedName = node.Alias, node.Alias, node.DisplayName
	}
	if link := c.Fleet.LinkOf(node); link != nil {
		view.Connected, view.ConnectedAt, view.LastSeen = true, millis(link.Since), millis(time.Now())
		view.RoundTripMs, view.Receiving = float64(link.RoundTrip().Microseconds())/1000, link.Receiving()
	}
	return view
}

func (c *Control) listNodes(ctx context.Context, caller access.Principal, params api.NodesParams) (api.Nodes, error) {
	if len(params.Tags) > pairing.MaxTags {
		return api.Nodes{}, fault.Invalid("name at most %d tags", pairing.MaxTags)
	}
	nodes := c.Registry.Tagged(params.Tags...)
	if len(params.Tags) == 0 {
		nodes = c.Registry.Nodes()
	}
	if err := c.makeRoom(ctx, caller, len(nodes)); err != nil {
		return api.Nodes{}, err
	}
	slices.SortFunc(nodes, func(a, b *pairing.Node) int {
		return cmp.Or(strings.Compare(a.Name(), b.Name()), strings.Compare(a.NodeID, b.NodeID))
	})
	online, offline := make([]api.Node, 0, len(nodes)), make([]api.Node, 0, len(nodes))
	for _, node := range nodes {
		if view := c.nodeView(node); view.Connected {
			online = append(online, view)
		} else {
			offline = append(offline, view)
		}
	}
	return api.Nodes{TS: millis(time.Now()), Nodes: append(online, offline...)}, nil
}

func (c *Control) listCallable(ctx context.Context, caller access.Principal, _ api.None) (api.Nodes, error) {
	nodes, err := caller.FindNodes(c.Registry, nil, true)
	if err != nil {
		return api.Nodes{}, err
	}
	if err := c.makeRoom(ctx, caller, len(nodes)); err != nil {
		return api.Nodes{}, err
	}
	list, named := api.Nodes{TS: millis(time.Now())}, caller.Token().Allow.Nodes()
	for _, node := range nodes {
		view := api.Node{Alias: node.Alias, Paired: true, Connected: c.Fleet.LinkOf(node) != nil}
		view.OpenClaw = node.HasKey()
		view.NodeID, view.DisplayName, view.CommandInfo = node.NodeID, node.Alias, map[string]jsontext.Value{}
		view.Invokable = slices.DeleteFunc(c.Fleet.Invokable(node), func(command string) bool { return !caller.IsAllowed(node, command) })
		for _, command := range view.Invokable {
			if info, described := node.CommandInfo[command]; described {
				view.CommandInfo[command] = info
			}
		}
		for _, tag := range node.Tags {
			if slices.ContainsFunc(named, func(name string) bool { return pairing.IsTag(name) && pairing.TagOf(name) == tag }) {
				view.Tags = append(view.Tags, tag)
			}
		}
		if len(view.Invokable) > 0 {
			list.Nodes = append(list.Nodes, view)
		}
	}
	return list, nil
}

func (c *Control) describe(ctx context.Context, _ access.Principal, params api.NodeParams) (api.Described, error) {
	node, err := c.Registry.Find(params.Node)
	if err != nil {
		return api.Described{}, err
	}
	view := c.nodeView(node)
	view.Tailnet, view.Dangerous = c.whoIs(ctx, node.LastOrigin), dangerousOn(node)
	return api.Described{TS: millis(time.Now()), Node: view}, nil
}

// dangerousOn returns the dangerous ones of the commands that a node declares or is granted.
func dangerousOn(node *pairing.Node) (dangerous []string) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(node.Commands, node.Granted)))) {
		if commands.Over(node, name).Dangerous {
			dangerous = append(dangerous, name)
		}
	}
	return dangerous
}

func (c *Control) whoIs(ctx context.Context, origin pairing.Origin) *api.TailnetPeer {
	if !origin.Tailnet {
		return nil
	}
	return c.Network.WhoIs(ctx, origin.Addr)
}

func (c *Control) listCommands(_ context.Context, _ access.Principal, params api.NodeParams) (result api.Commands, _ error) {
	node, err := c.Registry.Find(params.Node)
	if err != nil {
		return result, err
	}
	for _, name := range c.Fleet.Invokable(node) {
		result.Commands = append(result.Commands, commandView(commands.On(node, name)))
	}
	return result, nil
}

func commandView(command commands.Command) api.Command {
	view := api.Command{
		Name: command.Name, Summary: command.Summary, Schema: command.OwnSchema, Result: string(command.Result), Dangerous: command.Dangerous,
	}
	for _, p := range command.Params {
		view.Params = append(view.Params, api.Param{
			Name: p.Name, Type: string(p.Type), Help: p.Help, Required: p.Required, Enum: p.Enum, Min: p.Min, Max: p.Max,
		})
	}
	return view
}

// change applies a change to the node that query names, and makes it known.
func (c *Control) change(caller access.Principal, query string, kind audit.Kind, apply func(*pairing.Node) (_ *pairing.Node, did string, _ error)) (api.Node, error) {
	node, err := c.Registry.Find(query)
	if err != nil {
		return api.Node{}, err
	}
	newWarnings := c.watchWarnings()
	changed, did, err := apply(node)
	warnings, err := asWarning(err)
	if err != nil {
		return api.Node{}, err
	}
	c.record(caller, kind, node.NodeID, "%s", did)
	view := c.nodeView(changed)
	view.Warnings = slices.Concat(warnings, newWarnings())
	return view, nil
}

// asWarning takes a change that is in effect, though not stored, for a success.
func asWarning(err error) ([]string, error) {
	if unstored, ok := errors.AsType[*pairing.UnstoredError](err); ok {
		return []string{unstored.Error()}, nil
	}
	return nil, err
}

func (c *Control) rename(_ context.Context, caller access.Principal, params api.RenameParams) (api.Node, error) {
	return c.change(caller, params.Node, audit.KindChanged, func(node *pairing.Node) (*pairing.Node, string, error) {
		renamed, err := c.Registry.Rename(node.NodeID, params.Name)
		return renamed, fmt.Sprintf("renamed %.80q to %.80q", node.Label(), params.Name), err
	})
}

func (c *Control) revoke(_ context.Context, caller access.Principal, params api.NodeParams) (api.Node, error) {
	view, err := c.change(caller, params.Node, audit.KindRevoked, func(node *pairing.Node) (*pairing.Node, string, error) {
		revoked, err := c.Registry.Revoke(node.NodeID)
		return revoked, fmt.Sprintf("revoked %.80q", node.Label()), err
	})
	view.Paired = false
	view.Warnings = append(view.Warnings, c.warnOfOpenInvite(view.InviteID)...)
	return view, err
}

func (c *Control) replace(_ context.Context, caller access.Principal, params api.ReplaceParams) (api.Node, error) {
	successor, err := c.Registry.Find(params.With)
	if err != nil {
		return api.Node{}, err
	}
	return c.change(caller, params.Node, audit.KindRevoked, func(old *pairing.Node) (*pairing.Node, string, error) {
		// This also catches the two names in the wrong order, which would end the token that works.
		if old.NodeID != successor.NodeID && c.Fleet.LinkOf(old) != nil {
			return nil, "", fault.Invalid("%.80q is connected, so it needs no replacement: name the old node first, and switch it off if it still runs", old.Label())
		}
		node, err := c.Registry.Replace(old, successor)
		return node, fmt.Sprintf("replaced %.80q with the node %.80q", old.Label(), successor.NodeID), err
	})
}

func (c *Control) rotate(_ context.Context, caller access.Principal, params api.NodeParams) (api.Added, error) {
	var token string
	view, err := c.change(caller, params.Node, audit.KindChanged, func(node *pairing.Node) (rotated *pairing.Node, _ string, err error) {
		rotated, token, err = c.Registry.Rotate(node.NodeID)
		return rotated, fmt.Sprintf("gave %.80q a new token", node.Label()), err
	})
	return c.addedView(view, token), err
}

func (c *Control) addedView(node api.Node, token string) api.Added {
	return api.Added{NodeID: node.NodeID, Token: token, Node: node, Addresses: c.Network.BridgeAddresses(), Fingerprint: c.Fingerprint}
}

func (c *Control) add(_ context.Context, caller access.Principal, params api.AddParams) (api.Added, error) {
	if i := slices.IndexFunc(params.Commands, pattern.IsPattern); i >= 0 {
		return api.Added{}, fault.Invalid("%q is a pattern, but a new node has no commands to match: name each one", params.Commands[i])
	}
	node, token, err := c.Registry.Add(pairing.Declaration{NodeID: params.NodeID, Commands: params.Commands}, params.Name, params.Scopes)
	if err != nil {
		return api.Added{}, err
	}
	c.record(caller, audit.KindAdded, node.NodeID, "added %.80q with %q", node.Label(), node.Granted)
	added := c.addedView(c.nodeView(node), token)
	if gone := c.Registry.RetiredUnder(node.NodeID); gone != nil {
		added.Warnings = []string{fmt.Sprintf("%.80q was the id or the name of a node that was %s, so old tokens and patterns now reach this one",
			node.NodeID, gone.Fate())}
	}
	return added, nil
}
