package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/hint"
	"github.com/nodegate/nodegate/gateway/internal/media/qrcode"
)

func (c *cli) inviteCommand() *cobra.Command {
	var params api.InviteParams
	var choice func() api.Choice
	cmd := command("invite", "Print a join URL, or a setup code for OpenClaw, that pairs nodes with no approval", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		if params.Uses < 1 {
			return errors.New("--uses must be at least 1")
		}
		params.Choice = choice()
		return show(ctx, c, api.Invite, params, func(invitation api.Invitation) {
			times := "once"
			if invitation.Uses > 1 {
				times = fmt.Sprintf("%d times", invitation.Uses)
			}
			if params.OpenClaw {
				c.printSetupCode(invitation.SetupCode)
				c.remark("It works %s, and expires %s.", times, c.when(invitation.ExpiresAt))
				c.remark(`Once a device has joined, "nodegate nodes status" shows its id. Name it with "nodegate nodes rename ID NAME".`)
			} else {
				c.printf("%s", invitation.URL)
				c.remark(`On the device, run "nodegate node" with that URL. It works %s, and expires %s.`, times, c.when(invitation.ExpiresAt))
			}
			if 0 < params.TTLMs && params.TTLMs < 1000 {
				c.remark("Warning: that is %d milliseconds. For more, give --ttl a unit, as in 30m or 30d.", params.TTLMs)
			}
			c.remark("It is shown only now. To end the invite sooner, run: %s", hint.Command("nodes uninvite", invitation.ID))
		})
	})
	cmd.Example = "  nodegate nodes invite\n  nodegate nodes invite --uses 20 --ttl 30d --tag pis\n  nodegate nodes invite --openclaw"
	choice = choiceFlags(cmd, "grant only these of the node's `commands` (default all that it declares)")
	cmd.Flags().StringVar(&params.Address, "address", "", "the `address` at which the node reaches this gateway (default its own)")
	cmd.Flags().Var(millis{&params.TTLMs}, "ttl", "how long it lasts (default 10m, at most 365d)")
	cmd.Flags().IntVar(&params.Uses, "uses", 1, "the `number` of nodes that it pairs; more than one needs TLS, and cannot give execute or admin")
	cmd.Flags().StringSliceVar(&params.Tags, "tag", nil, "give each node these `tags`")
	cmd.Flags().BoolVar(&params.OpenClaw, "openclaw", false, "print a setup code for OpenClaw's apps and hosts, and on a terminal its QR code")
	return cmd
}

func (c *cli) printSetupCode(code string) {
	if c.Terminal {
		c.printQRCode(code)
	}
	c.printf("%s", code)
	c.remark("In OpenClaw's app, scan the QR code or paste the setup code. On a host, run:")
	c.remark("  openclaw node run --pair-if-needed %s", code)
}

func (c *cli) printQRCode(text string) {
	lines, columns, err := qrcode.ForTerminal(text)
	if err != nil {
		c.remark("Warning: the QR code cannot be drawn: %v", err)
		return
	}
	if file, ok := c.Stdout.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && 0 < width && width < columns {
			c.remark("The QR code needs %d columns, and this window has %d: widen it, and make another invite.", columns, width)
			return
		}
	}
	fmt.Fprint(c.Stdout, lines)
}

func (c *cli) invitesCommand() *cobra.Command {
	cmd := command("invites", "List the invites that can still pair a node", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return show(ctx, c, api.ListInvites, api.None{}, func(open api.Invites) {
			if len(open.Invites) == 0 {
				c.remark(`No invite is open. "nodegate nodes invite" makes one.`)
				return
			}
			var rows [][]string
			for _, invite := range open.Invites {
				commands := "all"
				if invite.Commands != nil {
					commands = cmp.Or(list(invite.Commands...), "none")
				}
				used := fmt.Sprintf("%d/%d", invite.Used, invite.Uses)
				rows = append(rows, []string{invite.ID, used, c.when(invite.ExpiresAt), list(invite.Tags...), list(invite.Scopes...), commands})
			}
			c.table([]string{"ID", "USED", "EXPIRES", "TAGS", "SCOPES", "COMMANDS"}, rows)
		})
	})
	cmd.Example = "  nodegate nodes invites"
	return cmd
}

func (c *cli) uninviteCommand() *cobra.Command {
	cmd := command("uninvite ID", "End an invite; the nodes that it has paired stay", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return show(ctx, c, api.Uninvite, api.UninviteParams{ID: args[0]}, func(ended api.Uninvited) {
			c.printf("Ended the invite %s after %d of its %d uses.", ended.ID, ended.Used, ended.Uses)
			c.warn(ended.Warnings)
		})
	})
	cmd.Example = "  nodegate nodes uninvite 5c1e07a9b3d2"
	return cmd
}
