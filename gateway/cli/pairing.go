package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/hint"
)

func (c *cli) pendingCommand() *cobra.Command {
	cmd := command("pending", "List the requests that wait for your approval", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		pending, err := call(ctx, c, api.ListPending, api.None{})
		if err != nil {
			return err
		}
		defer c.remarkOnKnocks(pending.Knocking)
		return c.print(pending.Requests, func() {
			if c.printPending(pending); len(pending.Requests) > 0 {
				c.remark(`Answer with "nodegate nodes approve ID" or "nodegate nodes reject ID".`)
			}
		})
	})
	cmd.Example = "  nodegate nodes pending"
	return cmd
}

func (c *cli) printPending(pending api.Pending) {
	if len(pending.Requests) == 0 {
		c.remark("Nothing is waiting.")
		return
	}
	c.printRequests(pending.Requests)
	if pending.Fingerprint != "" {
		c.remark("This gateway's TLS fingerprint, which the node should show too: %s", pending.Fingerprint)
	}
}

func (c *cli) remarkOnKnocks(knocks []api.Knock) {
	for _, knock := range knocks {
		why := "its token was revoked or replaced"
		if knock.Reason == "rejected" {
			why = "it was rejected"
		}
		c.remark("%.80q at %s keeps knocking (attempts: %d, last %s), but %s. To let it ask: %s",
			knock.NodeID, knock.RemoteIP, knock.Count, c.when(knock.LastAt), why, hint.Command("nodes unblock", knock.NodeID))
	}
}

func (c *cli) printRequests(requests []api.Request) {
	for _, request := range requests {
		commands := slices.Clone(request.Commands)
		if request.Kind == api.KindDevice {
			request.NodeID, commands = request.DeviceID, []string{"what its tokens allow, now " + list(request.Scopes...)}
		}
		for i, command := range commands {
			if slices.Contains(request.Dangerous, command) {
				commands[i] += " (dangerous)"
			}
		}
		withheld := slices.DeleteFunc(slices.Clone(request.Withheld), func(command string) bool { return slices.Contains(request.ByNameOnly, command) })
		byName := labelled(`only "nodegate nodes grant" gives `, list(request.ByNameOnly...))
		var replaces, contested string
		notes := strings.Join(request.Notes, " ")
		if old := request.Replaces; old != nil {
			replaces = fmt.Sprintf("%.80q, which is %s; its token dies on approval, and its name, tags, private session and scopes (%s) carry over",
				old.Name(), list(c.presence(*old), old.RemoteIP), cmp.Or(list(request.Scopes...), "none"))
		}
		if request.Contested {
			contested = "another request names the same node id"
		}
		if !c.Terminal {
			c.table(nil, [][]string{{request.ID, request.Kind, request.Name(), request.NodeID, describePeer(request.Peer),
				c.when(request.TS), list(commands...), list(labelled("REPLACES ", replaces), labelled("CONTESTED: ", contested), notes, byName)}})
			continue
		}
		kind := request.Kind
		if kind == api.KindDevice {
			kind = "client"
		}
		c.printf("%s  %s  %.80q", request.ID, kind, request.Name())
		c.fields("  ", "REPLACES", replaces, "CONTESTED", contested, "NOTE", notes, "name", request.NewName,
			"from", describePeer(request.Peer),
			"claims", shorten(list("id "+request.NodeID, describeDevice(request.Declaration)), 200),
			"grants", cmp.Or(list(commands...), "no commands"),
			"withheld", labelled("approving does not grant ", list(withheld...)),
			"by name", byName,
			"asked", list(c.when(request.TS), labelled("expires ", c.when(request.ExpiresAt))))
		c.printf("")
	}
}

// labelled puts a label before text, unless there is none.
func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + text
}

func describePeer(peer api.Peer) string {
	var vouched string
	if peer.Tailnet != nil {
		vouched = fmt.Sprintf("Tailscale vouches for the machine %s of %s", peer.Tailnet.Machine, peer.Tailnet.User)
	}
	return list(peer.RemoteIP, peer.Transport, vouched)
}

func describeDevice(d api.Declaration) string {
	return list(slices.Compact([]string{d.Platform, d.DeviceFamily, d.ModelIdentifier, labelled("version ", d.Version)})...)
}

// choiceFlags adds the flags that narrow or widen an approval.
func choiceFlags(cmd *cobra.Command, commandsUsage string) func() api.Choice {
	commands := cmd.Flags().StringSlice("commands", nil, commandsUsage)
	scopes := cmd.Flags().StringSlice("scope", nil, "`scopes` beyond read and write (execute, admin, talk); naming read or write gives only what is named")
	return func() api.Choice {
		choice := api.Choice{Scopes: asScopes(*scopes)}
		if cmd.Flags().Changed("commands") {
			choice.Commands = append([]string{}, *commands...)
		}
		return choice
	}
}

func asScopes(words []string) (scopes []string) {
	for _, word := range words {
		scopes = append(scopes, strings.TrimSpace(word))
	}
	return scopes
}

func (c *cli) approveCommand() *cobra.Command {
	var params api.ApproveParams
	var choice func() api.Choice
	cmd := command("approve [ID]", "Approve a request; with no id, show the list and ask", cobra.MaximumNArgs(1), func(ctx context.Context, args []string) (err error) {
		params.RequestID, params.Choice = cmp.Or(args...), choice()
		if len(args) == 0 {
			if params.RequestID, err = c.chooseRequest(ctx, params); err != nil {
				return err
			}
		}
		return show(ctx, c, api.Approve, params, func(approval api.Approval) {
			c.printf("Approved %s (%s).", approval.RequestID, approval.Kind)
			if approval.Node != nil {
				c.printGrants(*approval.Node)
				c.remarkOnGrantsByName(*approval.Node)
			}
		})
	})
	cmd.Example = `  nodegate nodes approve
  nodegate nodes approve 7f3a9c01 --name porch --commands camera.snap,device.info
  nodegate nodes approve 7f3a9c01 --replace porch`
	cmd.Flags().StringVar(&params.Name, "name", "", "the node's `name` (default the one that the request shows)")
	cmd.Flags().StringVar(&params.Replace, "replace", "", "let the device continue this paired `node`, whose token dies")
	choice = choiceFlags(cmd, "grant only these of the request's `commands`")
	return cmd
}

func (c *cli) remarkOnGrantsByName(node api.Node) {
	lacking := slices.DeleteFunc(slices.Clone(node.ByNameOnly), func(command string) bool { return slices.Contains(node.Granted, command) })
	if len(lacking) > 0 {
		c.remark("No approval gives what runs programs, writes files or drives the machine: %s.", list(lacking...))
		c.remark("To give one, run: %s COMMAND", hint.Command("nodes grant", cmp.Or(node.Alias, node.NodeID)))
	}
}

// showAsReplacements changes the requests to pair into what they are with "--replace node". Among
// several, one that cannot replace the node stays as it is, so that it keeps no other from being approved.
func (c *cli) showAsReplacements(ctx context.Context, requests []api.Request, node string) error {
	for i, request := range requests {
		if request.Kind != api.KindPair && request.Kind != api.KindAdopt {
			continue
		}
		replacement, err := call(ctx, c, api.Preview, api.PreviewParams{RequestID: request.ID, Replace: node})
		if err == nil {
			requests[i] = replacement
		} else if len(requests) == 1 {
			return err
		}
	}
	return nil
}

// asChosen returns a request as the flags --name, --commands and --scope leave it.
func asChosen(request api.Request, flags api.ApproveParams) api.Request {
	request.NewName = cmp.Or(flags.Name, request.NewName)
	if flags.Commands != nil {
		declared := slices.Concat(request.Commands, request.Withheld)
		request.Withheld = slices.DeleteFunc(declared, func(command string) bool { return slices.Contains(flags.Commands, command) })
		request.Commands = flags.Commands
	}
	if len(flags.Scopes) > 0 {
		request.Notes = append(request.Notes, fmt.Sprintf("It gets the scopes that you named: %s.", list(flags.Scopes...)))
	}
	return request
}

// chooseRequest shows what approving each request with those flags would do, and asks for one.
func (c *cli) chooseRequest(ctx context.Context, flags api.ApproveParams) (id string, err error) {
	pending, err := call(ctx, c, api.ListPending, api.None{})
	switch {
	case err != nil:
		return "", err
	case len(pending.Requests) == 0:
		c.remarkOnKnocks(pending.Knocking)
		if flags.Replace != "" {
			c.remark("If the new device has paired already, run: %s --with NEW", hint.Command("nodes replace", flags.Replace))
		}
		return "", errors.New("nothing is waiting: connect the device first")
	case !c.Interactive || !c.Terminal:
		return "", errors.New(`name the request to approve: "nodegate nodes pending" lists their ids`)
	}
	if flags.Replace != "" {
		if err := c.showAsReplacements(ctx, pending.Requests, flags.Replace); err != nil {
			return "", err
		}
	}
	for i, request := range pending.Requests {
		pending.Requests[i] = asChosen(request, flags)
	}
	c.printPending(pending)
	if len(pending.Requests) > 1 {
		id, err = c.Ask(ctx, fmt.Sprintf("Several wait. Type the id of one, such as %s, or Enter for none: ", pending.Requests[0].ID))
	} else if id, err = c.Ask(ctx, "Approve it? [y/N] "); slices.Contains([]string{"y", "yes"}, strings.ToLower(id)) {
		id = pending.Requests[0].ID
	} else {
		id = ""
	}
	if err != nil || id == "" {
		return "", errors.New("nothing was approved")
	}
	return id, nil
}

func (c *cli) rejectCommand() *cobra.Command {
	var forever bool
	cmd := command("reject ID", "Reject a request, and hold the node off for 10 minutes", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return show(ctx, c, api.Reject, api.RejectParams{RequestID: args[0], Forever: forever}, func(rejection api.Rejection) {
			c.printf("Rejected %s (%s).", rejection.RequestID, list(rejection.Kind, shorten(rejection.NodeID, 80)))
		})
	})
	cmd.Example = `  nodegate nodes reject 7f3a9c01
  nodegate nodes reject 7f3a9c01 --forever`
	cmd.Flags().BoolVar(&forever, "forever", false, `hold that id at that address until "nodes unblock"`)
	return cmd
}

func (c *cli) unblockCommand() *cobra.Command {
	cmd := onNode("unblock NODE", "Let a rejected, revoked or replaced node ask again, or join by invite", 0, func(ctx context.Context, node string, _ []string) error {
		return show(ctx, c, api.Unblock, api.NodeParams{Node: node}, func(result api.Unblocked) { c.printf("%q may ask again.", result.NodeID) })
	})
	cmd.Example = "  nodegate nodes unblock porch"
	return cmd
}

func (c *cli) addCommand() *cobra.Command {
	var name string
	var choice func() api.Choice
	cmd := command("add ID", "Pair a node in advance, and print its token", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		params := api.AddParams{NodeID: args[0], Name: name, Commands: choice().Commands, Scopes: choice().Scopes}
		return show(ctx, c, api.Add, params, func(added api.Added) {
			c.printf("%s", added.Token)
			c.remark("That is the token of %q, granted %s. It is shown only now.", added.NodeID, cmp.Or(list(added.Node.Granted...), "no commands"))
			c.remark("A node host takes it with: %s --token TOKEN ADDRESS", hint.Command("node --node-id", added.NodeID))
			// The node is paired by now, so a failure to learn the fingerprint must not fail the command.
			if status, err := call(ctx, c, api.GetStatus, api.None{}); err == nil && status.Fingerprint != "" {
				c.remark("The gateway's TLS fingerprint, for the node to pin: %s", status.Fingerprint)
			}
			c.warn(added.Warnings)
		})
	})
	cmd.Example = "  nodegate nodes add esp32 --name greenhouse --commands led,pump"
	cmd.Flags().StringVar(&name, "name", "", "the node's `name`")
	choice = choiceFlags(cmd, "the node's `commands`, all granted")
	return cmd
}

func (c *cli) replaceCommand() *cobra.Command {
	var with string
	cmd := onNode("replace NODE --with NEW", "Let a node that has already paired continue an old one", 0, func(ctx context.Context, node string, _ []string) error {
		if with == "" {
			return errors.New(`name the new node with --with; one that still waits for approval needs "nodes approve --replace"`)
		}
		return show(ctx, c, api.Replace, api.ReplaceParams{Node: node, With: with}, func(node api.Node) {
			c.printf("%q goes on as %q.", node.NodeID, node.Name())
			c.printGrants(node)
			c.warn(node.Warnings)
		})
	})
	cmd.Example = "  nodegate nodes replace shed --with raspberrypi-x7k2m9qa"
	cmd.Flags().StringVar(&with, "with", "", "the new `node`, which gives up its own name, tags, grants and history")
	return cmd
}

func (c *cli) rotateCommand() *cobra.Command {
	cmd := onNode("rotate NODE", "Print a new token for a node, and end its old one", 0, func(ctx context.Context, node string, _ []string) error {
		return show(ctx, c, api.Rotate, api.NodeParams{Node: node}, func(rotated api.Added) {
			c.printf("%s", rotated.Token)
			c.remark(`That is the new token of %q, and it is shown only now. A node host takes it with "nodegate node --token".`, rotated.Node.Name())
		})
	})
	cmd.Example = "  nodegate nodes rotate porch"
	return cmd
}
