package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/internal/operator/doctor"
)

func (c *cli) doctorCommand() *cobra.Command {
	cmd := command("doctor", "Find what is wrong, and how to fix it", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		findings := doctor.Examine(ctx, c.home, c.client())
		healthy := !slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Verdict == doctor.Problem })
		err := c.print(map[string]any{"ok": healthy, "findings": findings}, func() {
			for _, f := range findings {
				if c.printf("%-8s %s: %s", f.Verdict, f.Check, f.Message); f.Fix != "" {
					c.printf("%-8s fix: %s", "", f.Fix)
				}
			}
		})
		if !healthy {
			return exitStatus(1)
		}
		return err
	})
	cmd.Example = "  nodegate doctor"
	return cmd
}
