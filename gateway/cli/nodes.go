package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/hint"
)

func (c *cli) nodesCommand() *cobra.Command {
	return group("nodes", "Pair, inspect and command nodes",
		c.pendingCommand(), c.approveCommand(), c.rejectCommand(), c.unblockCommand(), c.addCommand(),
		c.inviteCommand(), c.invitesCommand(), c.uninviteCommand(),
		c.nodesStatusCommand(), c.listCommand(), c.describeCommand(),
		c.renameCommand(), c.tagCommand(), c.untagCommand(), c.grantCommand(), c.ungrantCommand(), c.replaceCommand(), c.rotateCommand(), c.revokeCommand(),
		c.invokeCommand(), c.runCommand(), c.copyCommand(), c.whichCommand(), c.approvalsCommand(), c.notifyCommand(),
		c.cameraCommand(), c.screenCommand(), c.canvasCommand(), c.locationCommand(), c.smsCommand())
}

// onNode builds a command about one node, which is named by --node or else by
// the first argument. Run gets the other arguments, of which there may be most.
func onNode(use, short string, most int, run func(ctx context.Context, node string, args []string) error) *cobra.Command {
	var node string
	var cmd *cobra.Command
	cmd = command(use, short, cobra.ArbitraryArgs, func(ctx context.Context, args []string) error {
		if node == "" && len(args) > 0 {
			node, args = args[0], args[1:]
		}
		switch {
		case node == "":
			return fmt.Errorf("name a node\nUsage: %s", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q\nUsage: %s", args[most], cmd.UseLine())
		}
		return run(ctx, node, args)
	})
	nodeFlag(cmd, &node)
	return cmd
}

func nodeFlag(cmd *cobra.Command, node *string) {
	cmd.Flags().Var(oneNode{node}, "node", "the `node`: its id, its name or the start of its id")
}

// oneNode is a --node flag that refuses a second node, which would silently
// take the place of the first.
type oneNode struct{ name *string }

func (oneNode) Type() string { return "string" }

func (n oneNode) String() string { return *n.name }

func (n oneNode) Set(name string) error {
	if *n.name != "" && *n.name != name {
		return fmt.Errorf("it already names %q, and takes only one node: run the command once for each", *n.name)
	}
	*n.name = name
	return nil
}

func (c *cli) nodesStatusCommand() *cobra.Command {
	var params api.NodesParams
	cmd := command("status", "List the paired nodes, connected ones first", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return show(ctx, c, api.FilterNodes, params, func(result api.Nodes) {
			if len(result.Nodes) == 0 && len(params.Tags) > 0 {
				c.remark(`No node has the tag %s. "nodegate nodes tag NODE TAG" gives one.`, strings.Join(params.Tags, " or "))
				return
			}
			c.printNodes(result.Nodes)
		})
	})
	cmd.Example = `  nodegate nodes status
  nodegate nodes status --tag garden`
	cmd.Flags().StringSliceVar(&params.Tags, "tag", nil, "list only the nodes that have one of these `tags`")
	return cmd
}

func (c *cli) printNodes(nodes []api.Node) {
	if len(nodes) == 0 {
		c.remark(`No node is paired. Run "nodegate node" on a device, then "nodegate nodes approve" here.`)
		return
	}
	var rows [][]string
	for _, node := range nodes {
		state, seen := "offline", cmp.Or(c.when(node.LastSeen), "never")
		if node.Connected && c.Terminal {
			seen = "now"
		}
		if node.Connected {
			state = "connected"
		}
		rows = append(rows, []string{node.Name(), node.NodeID, state, seen, node.RemoteIP, node.Platform, list(node.Invokable...), list(node.Tags...)})
	}
	header := []string{"NAME", "ID", "STATE", "SEEN", "ADDRESS", "PLATFORM", "COMMANDS", "TAGS"}
	c.paintedTable(header, rows, slices.Index(header, "STATE"), func(row int) colour {
		if nodes[row].Connected {
			return good
		}
		return bad
	})
}

func (c *cli) listCommand() *cobra.Command {
	cmd := command("list", "List the pending requests and the paired nodes", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		pending, err := call(ctx, c, api.ListPending, api.None{})
		if err != nil {
			return err
		}
		paired, err := call(ctx, c, api.ListNodes, api.None{})
		if err != nil {
			return err
		}
		return c.print(map[string]any{"pending": pending.Requests, "paired": paired.Nodes}, func() {
			c.printf("Pending: %d, paired: %d", len(pending.Requests), len(paired.Nodes))
			c.printRequests(pending.Requests)
			c.printNodes(paired.Nodes)
		})
	})
	cmd.Example = "  nodegate nodes list"
	return cmd
}

func (c *cli) describeCommand() *cobra.Command {
	cmd := onNode("describe NODE", "Show all that is known of a node", 0, func(ctx context.Context, node string, _ []string) error {
		return show(ctx, c, api.Describe, api.NodeParams{Node: node}, func(described api.Described) { c.printNode(described.Node) })
	})
	cmd.Example = "  nodegate nodes describe kitchen"
	return cmd
}

func (c *cli) printNode(node api.Node) {
	var permissions []string
	for _, name := range slices.Sorted(maps.Keys(node.Permissions)) {
		permissions = append(permissions, fmt.Sprintf("%s=%t", name, node.Permissions[name]))
	}
	roundTrip, plaintext := "", "allowed"
	if node.RoundTripMs > 0 {
		roundTrip = fmt.Sprintf("%.1f ms", node.RoundTripMs)
	}
	if node.TLSOnly {
		plaintext = "refused, except on loopback and in a tailnet"
	}
	name := node.Name()
	if node.Alias == "" && node.DisplayName != "" {
		name += " (only its own claim)"
	}
	c.fields("", "name", name, "id", node.NodeID, "tags", list(node.Tags...), "state", c.presence(node),
		"address", describePeer(node.Peer), "round trip", roundTrip,
		"approved", c.when(node.ApprovedAt), "invite", node.InviteID, "scopes", cmp.Or(list(node.Scopes...), "none"), "plaintext", plaintext,
		"claims", list(node.ClaimedName, describeDevice(node.Declaration)), "caps", list(node.Caps...), "permissions", list(permissions...))

	commands := slices.Concat(node.Commands, node.Granted)
	slices.Sort(commands)
	c.printf("commands:")
	for _, command := range slices.Compact(commands) {
		state := "denied by bridge.commands.deny"
		switch {
		case slices.Contains(node.Invokable, command):
			state = "granted"
		case !slices.Contains(node.Granted, command) && slices.Contains(node.ByNameOnly, command):
			state = `not granted; only "nodegate nodes grant" by name gives it`
		case !slices.Contains(node.Granted, command):
			state = "not granted"
		case !slices.Contains(node.Commands, command):
			state = "granted, but not declared"
		}
		if slices.Contains(node.Dangerous, command) {
			state += " (dangerous)"
		}
		c.printf("  %-28s %s", command, state)
	}
	if node.Alias == "" && node.OpenClaw {
		c.remark("It has no name for rules and patterns to use. To give it one, run: %s NAME", hint.Command("nodes rename", shortID(node.NodeID)))
	}
}

func (c *cli) presence(node api.Node) string {
	switch {
	case node.Connected:
		return "ONLINE, connected " + c.when(node.ConnectedAt)
	case node.LastSeen == 0:
		return "offline, never seen"
	default:
		return "offline, last seen " + c.when(node.LastSeen)
	}
}

func (c *cli) renameCommand() *cobra.Command {
	var name string
	var cmd *cobra.Command
	cmd = onNode("rename NODE NAME", "Give a node a name that it cannot change", 1, func(ctx context.Context, node string, args []string) error {
		if len(args) == 0 && !cmd.Flags().Changed("name") {
			return errors.New(`give the new name, or "" to take its name away`)
		}
		return show(ctx, c, api.Rename, api.RenameParams{Node: node, Name: cmp.Or(name, cmp.Or(args...))}, func(node api.Node) {
			if node.Alias == "" {
				c.printf("%q now has no name, so patterns reach it only by its id.", node.NodeID)
			} else {
				c.printf("%q is now called %q.", node.NodeID, node.Alias)
			}
			c.warn(node.Warnings)
		})
	})
	cmd.Example = "  nodegate nodes rename 6e55bdd1 laptop"
	cmd.Flags().StringVar(&name, "name", "", "the new `name`")
	return cmd
}

func (c *cli) revokeCommand() *cobra.Command {
	cmd := onNode("revoke NODE", "Unpair a node, and end its connection at once", 0, func(ctx context.Context, node string, _ []string) error {
		return show(ctx, c, api.Revoke, api.NodeParams{Node: node}, func(node api.Node) {
			c.printf("Revoked %q (%s). Its token is dead, and its private session is archived.", node.Name(), node.NodeID)
			c.warn(node.Warnings)
		})
	})
	cmd.Example = "  nodegate nodes revoke old-phone"
	return cmd
}

func (c *cli) grantCommand() *cobra.Command {
	cmd := c.rightsCommand(api.Grant, "grant", "Give a node commands or scopes", "let it connect without TLS")
	cmd.Example = `  nodegate nodes grant porch camera.snap
  nodegate nodes grant @garden 'light.*'
  nodegate nodes grant phone --scope execute`
	return cmd
}

func (c *cli) ungrantCommand() *cobra.Command {
	cmd := c.rightsCommand(api.Ungrant, "ungrant", "Take commands or scopes from a node", "refuse it without TLS")
	cmd.Example = `  nodegate nodes ungrant laptop system.run
  nodegate nodes ungrant @garden 'camera.*'
  nodegate nodes ungrant phone --scope execute`
	return cmd
}

func (c *cli) rightsCommand(op api.Operation[api.GrantParams, api.Changed], verb, short, plaintext string) *cobra.Command {
	var params api.GrantParams
	var scopes []string
	cmd := onNode(verb+" NODE|@TAG [COMMAND|PATTERN]...", short, math.MaxInt, func(ctx context.Context, node string, args []string) error {
		params.Node, params.Commands, params.Scopes = node, append(params.Commands, args...), asScopes(scopes)
		return show(ctx, c, op, params, func(result api.Changed) {
			c.printChanged(result, func(node api.Node) {
				c.printGrants(node)
				for _, command := range params.Commands {
					if slices.Contains(node.Granted, command) && !slices.Contains(node.Invokable, command) {
						c.remark("%q cannot be invoked yet: the node does not declare it, or bridge.commands.deny matches it.", command)
					}
				}
			})
		})
	})
	cmd.Flags().StringSliceVar(&params.Commands, "commands", nil, "the `commands`, as an alternative to arguments")
	cmd.Flags().StringSliceVar(&scopes, "scope", nil, "the `scopes`: read, write, execute, admin, talk")
	cmd.Flags().BoolVar(&params.Plaintext, "plaintext", false, plaintext)
	return cmd
}

func (c *cli) printGrants(node api.Node) {
	c.printf("%q is granted: %s. Scopes: %s.", node.Name(), cmp.Or(list(node.Granted...), "no commands"), cmp.Or(list(node.Scopes...), "none"))
}
