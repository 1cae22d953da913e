package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
)

func (c *cli) statusCommand() *cobra.Command {
	cmd := command("status", "Show the gateway at a glance", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return show(ctx, c, api.GetStatus, api.None{}, func(s api.Status) {
			c.fields("",
				"gateway", fmt.Sprintf("%s (nodegate %s, pid %d)", s.Name, s.Version, s.PID),
				"started", c.when(s.StartedAt),
				"state", s.Home,
				"listening", fmt.Sprintf("%s (bind %s)", list(s.Listening...), list(s.Bind...)),
				"TLS", s.TLS,
				"fingerprint", s.Fingerprint,
				"OpenClaw", s.DescribeOpenClaw(),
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
	cmd.Example = `  nodegate status
  nodegate status --url http://gateway.example.ts.net:18788 --token-file token`
	return cmd
}
