package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
)

func (c *cli) statusCommand() *cobra.Command {
	return command("status", "Show the gateway at a glance", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return show(ctx, c, api.GetStatus, api.None{}, func(s api.Status) {
			c.fields("",
				"gateway", fmt.Sprintf("%s (nodegate %s, pid %d)", s.Name, s.Version, s.PID),
				"started", c.when(s.StartedAt),
				"state", s.Home,
				"listening", fmt.Sprintf("%s (bind %s)", list(s.Listening...), list(s.Bind...)),
				"TLS", s.TLS,
				"fingerprint", s.Fingerprint,
				"control", s.Control,
				"nodes", fmt.Sprintf("%d paired, %d connected, %d pending", s.Paired, s.Connected, s.Pending))
			for _, service := range s.Services {
				if !service.OK {
					service.Detail = "PROBLEM: " + service.Detail
				}
				c.fields("", service.Name, service.Detail)
			}
		})
	})
}

func (c *cli) eventsCommand() *cobra.Command {
	var params api.EventsParams
	var following bool
	cmd := command("events", "Show the audit trail", cobra.NoArgs, func(ctx context.Context, _ []string) error {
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
		return c.print(trail.Events, func() {
			for _, event := range trail.Events {
				_ = c.printEvent(event) // Only JSON can fail.
			}
		})
	})
	cmd.Flags().BoolVarP(&following, "follow", "f", false, "keep printing events, those that nodes report too; with --json, one a line")
	cmd.Flags().Var(oneNode{&params.Node}, "node", "only the events of this `node`")
	params.Limit = cmd.Flags().IntP("limit", "n", 50, "how many past events to show")
	return cmd
}

func (c *cli) printEvent(event api.Event) error {
	if c.json {
		return c.printJSON(event, false)
	}
	if len(event.Payload) > 0 {
		event.Message += " " + shorten(string(event.Payload), 2000)
	}
	if at := time.UnixMilli(event.TS); c.terminal {
		c.printf("%s  %-12s  %s", at.Format(time.DateTime), event.Kind, event.Message)
	} else {
		c.table(nil, [][]string{{at.Format(time.RFC3339), event.Kind, event.Message}})
	}
	return nil
}
