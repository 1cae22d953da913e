package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/operator/legacy"
)

func (c *cli) importCommand() *cobra.Command {
	var dryRun bool
	cmd := command("import [DIR]", "Bring over a Clawdbot or OpenClaw installation, with its paired nodes", cobra.MaximumNArgs(1), func(ctx context.Context, args []string) error {
		dir := cmp.Or(cmp.Or(args...), legacy.Find())
		if dir == "" {
			return errors.New("there is no ~/.openclaw, ~/.clawdbot, ~/.moltbot or ~/.clawdis: name the folder")
		}
		report, err := legacy.Import(ctx, legacy.Options{From: dir, Home: c.home, DryRun: dryRun, Progress: func(done, total int64) {
			const width = 30
			filled := int(done * width / max(total, 1))
			c.progress("transcripts [%s%s] %d of %d MB", strings.Repeat("#", filled), strings.Repeat(" ", width-filled), done/1e6, total/1e6)
		}})
		if c.progress(""); err != nil {
			return err
		}
		return c.print(report, func() { c.printReport(report) })
	})
	cmd.Example = `  nodegate import --dry-run
  nodegate import ~/.clawdbot`
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be imported, and change nothing")
	return cmd
}

func (c *cli) printReport(report *legacy.Report) {
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			c.printf("%s", title)
		}
		for _, line := range lines {
			c.printf("  %s", line)
		}
	}
	took := "Took from "
	if report.DryRun {
		took = "Would take from "
	}
	section(took+report.From+":", append([]string{
		fmt.Sprintf("%d nodes, with their tokens, names and commands", report.Nodes),
		fmt.Sprintf("%d sessions, with %d messages (broken lines: %d)", report.Sessions, report.Messages, report.BrokenLines),
	}, report.Took...))
	section("Left:", report.Left)
	section("Since "+c.home.ConfigFile()+" exists, add or change these yourself:", report.Add)
	if rules := report.MayCall; len(rules) > 0 {
		if len(rules) > 20 {
			rules = []string{"*:*"}
		}
		section("The agent may now only show things on the node that is speaking. Its old reach would be:", []string{
			`"agent.mayCall": ` + string(peerjson.MustMarshal(rules)) + ",",
			`and for cameras and shells, "nodegate nodes grant NODE --scope execute" for each node that may ask for them.`,
		})
	}
	if !report.DryRun {
		c.remark(`Stop the old gateway if it is running, and start "nodegate serve".`)
	}
}
