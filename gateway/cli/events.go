package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
)

func (c *cli) eventsCommand() *cobra.Command {
	var params api.EventsParams
	var following bool
	var limit int
	var cmd *cobra.Command
	cmd = command("events", "Show the audit trail", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		if cmd.Flags().Changed("limit") {
			params.Limit = &limit
		}
		if following {
			err := follow(ctx, c, api.FollowEvents, params, c.printEvent)
			if ctx.Err() != nil {
				return nil
			}
			return err
		}
		trail, err := call(ctx, c, api.ListEvents, params)
		if err != nil {
			return err
		}
		if trail.More && params.SinceMs != 0 && params.Limit == nil {
			defer c.remark("These are only the newest %d. For more, give --limit.", len(trail.Events))
		}
		return c.print(trail.Events, func() {
			for _, event := range trail.Events {
				_ = c.printEvent(event) // Only JSON can fail.
			}
		})
	})
	cmd.Example = `  nodegate events --follow
  nodegate events --node porch --since 7d --kind invoked --kind refused`
	cmd.Flags().BoolVarP(&following, "follow", "f", false, "keep printing events, those that nodes report too; with --json, one a line")
	cmd.Flags().Var(oneNode{&params.Node}, "node", "only the events of this `node`")
	cmd.Flags().Var(moment{&params.SinceMs}, "since", "only the events since a `time`: 2h, 7d, 22:00, 2026-03-01 or '2026-03-01 18:30'")
	cmd.Flags().StringSliceVar(&params.Kinds, "kind", nil, "only the events of this `kind`, such as invoked or refused; may be repeated")
	cmd.Flags().IntVarP(&limit, "limit", "n", 0, "how many past events to show (default 50, or 10000 with --since)")
	return cmd
}

func (c *cli) printEvent(event api.Event) error {
	if c.JSON {
		return c.PrintJSON(event, false)
	}
	if event.Via != "" {
		event.Message += " (via " + event.Via + ")"
	}
	if len(event.Payload) > 0 {
		event.Message += " " + shorten(string(event.Payload), 2000)
	}
	if at := time.UnixMilli(event.TS); c.Terminal {
		c.printf("%s  %-12s  %s", at.Format(time.DateTime), event.Kind, event.Message)
	} else {
		c.table(nil, [][]string{{at.Format(time.RFC3339), event.Kind, event.Message}})
	}
	return nil
}
