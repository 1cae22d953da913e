package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/when"
	"github.com/nodegate/nodegate/pairing"
)

func (c *cli) readingsCommand() *cobra.Command {
	var params api.ReadingHistoryParams
	var asCSV bool
	var since, until string
	var cmd *cobra.Command
	cmd = command("readings", "Show what nodes have reported", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		if err := setPeriod(&params, since, until); err != nil {
			return err
		}
		switch {
		case cmd.Flags().Changed("since") && params.SinceMs == 0, cmd.Flags().Changed("until") && params.UntilMs == 0:
			return errors.New("--since and --until need a time, such as 2h or 18:30")
		case asCSV && c.JSON:
			return errors.New("give either --csv or --json")
		case cmd.Flags().Changed("every") && params.EveryMs < 1000:
			return errors.New("--every needs at least a second, with its unit: 10m, 1h or 1d")
		case isHistory(params) && params.Node == "":
			return errors.New(`a history needs --node: "nodegate readings" shows which nodes have readings`)
		}
		if c.remote.url != "" || os.Getenv("TZ") != "" {
			params.TimeZone = when.LocalZone()
		}
		return c.printReadings(ctx, params, c.readingPrinter(params, asCSV))
	})
	cmd.Long = "Show the latest of each reading, or with --since, --until or --every a node's history."
	cmd.Example = "  nodegate readings\n  nodegate readings --node porch --name temperature --since 24h --every 1h"
	flags := cmd.Flags()
	flags.Var(oneNode{&params.Node}, "node", "only the readings of this `node` or @TAG")
	flags.StringVar(&params.Name, "name", "", "only the readings of this `name`")
	flags.StringVar(&since, "since", "", "show the history since a `time`: 2h, 7d, 2026-03-01 or '2026-03-01 18:30'")
	flags.StringVar(&until, "until", "", "end the history before a `time`")
	flags.Var(millis{&params.EveryMs}, "every", "give the minimum, mean and maximum of each number, in intervals such as 1h or 1d")
	flags.BoolVar(&asCSV, "csv", false, "print CSV, with a row for each field of a reading")
	flags.BoolVar(&params.Revoked, "revoked", false, "show those of revoked nodes instead")
	cmd.AddCommand(c.eraseReadingsCommand())
	return cmd
}

func setPeriod(params *api.ReadingHistoryParams, sinceText, untilText string) error {
	since, until, err := when.Period(strings.TrimSpace(sinceText), strings.TrimSpace(untilText), time.Now())
	if err != nil {
		return fmt.Errorf("--%w", err)
	}
	if !since.IsZero() {
		params.SinceMs = max(since.UnixMilli(), 1) // Zero would mean that none was given.
	}
	if !until.IsZero() {
		params.UntilMs = max(until.UnixMilli(), 1)
	}
	return nil
}

func isHistory(params api.ReadingHistoryParams) bool {
	return params.SinceMs != 0 || params.UntilMs != 0 || params.EveryMs != 0
}

func (c *cli) printReadings(ctx context.Context, params api.ReadingHistoryParams, printer readingPrinter) error {
	fetch := func(ctx context.Context, after string) (api.Readings, error) {
		params.After = after
		if isHistory(params) {
			return call(ctx, c, api.ReadingHistory, params)
		}
		return call(ctx, c, api.LatestReadings, params.ReadingsParams)
	}
	var count int
	err := api.EachPage(ctx, fetch, func(page []api.Reading) error {
		first := count == 0
		count += len(page)
		return printer.page(page, first)
	})
	if err != nil {
		return err
	}
	if count == 0 {
		defer c.remark("%s", c.explainNoReadings(ctx, params.ReadingsParams))
	}
	return printer.end()
}

// readingNames returns names that the nodes of params have readings under, or none if that fails.
func (c *cli) readingNames(ctx context.Context, params api.ReadingsParams) (names []string) {
	latest, _ := api.LatestReadings.Call(ctx, c.client(), api.ReadingsParams{Node: params.Node, Revoked: params.Revoked})
	for _, reading := range latest.Readings {
		names = append(names, reading.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *cli) explainNoReadings(ctx context.Context, params api.ReadingsParams) string {
	names := c.readingNames(ctx, params)
	switch {
	case names == nil && params.Revoked:
		return "No revoked node has readings."
	case names == nil && c.readingNames(ctx, api.ReadingsParams{Node: params.Node, Revoked: true}) != nil:
		return `Only revoked nodes have readings. "nodegate readings --revoked" shows them.`
	case names == nil:
		return `There are no readings yet. On a node, "nodegate emit temperature 21.5" reports one.`
	case params.Name == "" || slices.Contains(names, params.Name):
		return `There are no readings in that time. "nodegate readings" shows how old the latest are.`
	}
	distance := func(name string) int {
		wanted, name := strings.ToLower(params.Name), strings.ToLower(name)
		if strings.Contains(name, wanted) {
			return 0
		}
		return levenshtein.ComputeDistance(wanted, name)
	}
	slices.SortStableFunc(names, func(a, b string) int { return distance(a) - distance(b) })
	return fmt.Sprintf("No reading is named %q. The nearest names are %q.", params.Name, names[:min(len(names), 5)])
}

func (c *cli) eraseReadingsCommand() *cobra.Command {
	var params api.EraseParams
	var before int64
	var yes bool
	cmd := command("erase --node NODE", "Delete a node's readings for good", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		if params.All == (params.Name != "") {
			return errors.New("give either --name NAME, or --all for all of the node's readings")
		}
		if before != 0 {
			params.BeforeMs = &before
		}
		chosen := api.ReadingsParams{Node: params.Node, Name: params.Name, Revoked: params.Revoked}
		if c.Interactive && !yes {
			if err := c.confirmErasing(ctx, chosen, before); err != nil {
				return err
			}
		}
		return show(ctx, c, api.EraseReadings, params, func(result api.Erased) {
			c.printf("Erased readings of %q: %d.", result.NodeID, result.Erased)
			if result.Erased == 0 {
				c.remark("%s", c.explainNoReadings(ctx, chosen))
			}
		})
	})
	cmd.Example = "  nodegate readings erase --node porch --name temperature --before 30d"
	flags := cmd.Flags()
	flags.Var(oneNode{&params.Node}, "node", "the `node`, which may be a revoked one")
	_ = cmd.MarkFlagRequired("node") // It exists.
	flags.StringVar(&params.Name, "name", "", "erase the readings of this `name`")
	flags.BoolVar(&params.All, "all", false, "erase those of every name")
	flags.Var(moment{&before}, "before", "erase only those from before a `time`, such as 30d or 2026-03-01")
	flags.BoolVar(&params.Revoked, "revoked", false, "mean the revoked node, though another has its id now")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask on a terminal")
	return cmd
}

// confirmErasing names what the gateway has found, since a node may be given by the start of its id.
func (c *cli) confirmErasing(ctx context.Context, chosen api.ReadingsParams, before int64) error {
	latest, err := call(ctx, c, api.LatestReadings, chosen)
	if err != nil || pairing.IsTag(chosen.Node) { // The gateway refuses a tag.
		return err
	}
	node, which := chosen.Node, "all readings"
	if len(latest.Readings) > 0 {
		node = latest.Readings[0].Node
	}
	if chosen.Name != "" {
		which = fmt.Sprintf("the readings named %q", chosen.Name)
	}
	question := fmt.Sprintf("Erase %s of %q", which, node)
	if before != 0 {
		question += " from before " + time.UnixMilli(before).Format(time.DateTime)
	}
	answer, err := c.Ask(ctx, question+"? This cannot be undone. [y/N] ")
	if err != nil || !slices.Contains([]string{"y", "yes"}, strings.ToLower(answer)) {
		return errors.New("nothing was erased")
	}
	return nil
}
