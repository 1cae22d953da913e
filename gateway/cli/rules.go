package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
)

func (c *cli) rulesCommand() *cobra.Command {
	cmd := c.listRulesCommand("rules")
	cmd.Example = "  nodegate rules"
	listing := c.listRulesCommand("list")
	listing.Example = "  nodegate rules list"
	cmd.AddCommand(listing, c.runRuleCommand())
	return cmd
}

func (c *cli) listRulesCommand(use string) *cobra.Command {
	return command(use, "Show the rules, with their warnings and last outcomes", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return show(ctx, c, api.ListRules, api.None{}, func(listed api.Rules) {
			if len(listed.Rules) == 0 {
				c.remark(`There are no rules. Write some under "rules" in config.json, and run "nodegate reload".`)
			}
			for i, rule := range listed.Rules {
				if i > 0 {
					c.printf("")
				}
				c.printRule(rule)
			}
		})
	})
}

func (c *cli) printRule(rule api.Rule) {
	const indent = "  "
	c.printf("%s", rule.Name)
	c.fields(indent, "when", triggerOf(rule))
	if rule.NextAtMs != 0 {
		c.fields(indent, "next", time.UnixMilli(rule.NextAtMs).Format(time.RFC3339))
	}
	c.fields(indent, "do", strings.Join(rule.Steps, ", then "))
	last := "not fired since the gateway started"
	if rule.Last != nil {
		last = c.when(rule.Last.AtMs) + ": " + describeOutcome(*rule.Last)
	}
	c.fields(indent, "last", last, "counts", countsOf(rule))
	if failure := rule.ConditionError; failure != nil {
		c.fields(indent, "condition", c.when(failure.AtMs)+": "+describeOutcome(*failure))
	}
	for _, warning := range rule.Warnings {
		c.fields(indent, "warning", warning)
	}
}

func triggerOf(rule api.Rule) string {
	words := []string{cmp.Or(rule.On, "schedule "+rule.Schedule)}
	if rule.If != "" {
		words = append(words, "if "+rule.If)
	}
	if rule.Edge {
		words = append(words, "edge")
	}
	if rule.ForMs > 0 {
		words = append(words, fmt.Sprint("for ", time.Duration(rule.ForMs)*time.Millisecond))
	}
	if rule.CooldownMs > 0 {
		words = append(words, fmt.Sprint("cooldown ", time.Duration(rule.CooldownMs)*time.Millisecond))
	}
	return strings.Join(words, ", ")
}

func countsOf(rule api.Rule) string {
	var words []string
	add := func(count int64, what string) {
		if count > 0 {
			words = append(words, fmt.Sprint(count, " ", what))
		}
	}
	add(rule.Counts.Fired, "fired")
	add(rule.Counts.Failed, "failed")
	add(int64(rule.Running), "running")
	add(rule.Counts.Stale, "older than maxAge")
	add(rule.Counts.InCooldown, "in the cooldown")
	add(rule.Counts.Superseded, "replaced by a newer one")
	add(rule.Counts.ConditionErrors, "that the condition failed on")
	return strings.Join(words, ", ")
}

func describeOutcome(outcome api.RuleOutcome) string {
	text := string(outcome.Status)
	if outcome.Node != "" {
		text += fmt.Sprintf(" for %.80q", outcome.Node)
	}
	switch outcome.Status {
	case api.RuleOK:
		text += fmt.Sprintf(" in %d ms", outcome.DurationMs)
	case api.RuleSkipped:
		text += ": the condition is false for that value"
	case api.RuleFailed:
		text += ": " + outcome.Error
	}
	if outcome.Detail != "" {
		text += fmt.Sprintf(": %q", outcome.Detail)
	}
	return text
}

func (c *cli) runRuleCommand() *cobra.Command {
	var node, value string
	var cmd *cobra.Command
	cmd = command("run NAME", "Try a rule now: its steps really run", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		params := api.RunRuleParams{Name: args[0], Node: node}
		if cmd.Flags().Changed("value") {
			params.Value = jsontext.Value(value)
			if !params.Value.IsValid() {
				return fmt.Errorf(`--value must be JSON, such as 21.5, '"open"' or '{"celsius": 31}', not %.80q`, value)
			}
		}
		outcome, err := call(ctx, c, api.RunRule, params)
		if err != nil {
			return err
		}
		failed := outcome.Status == api.RuleFailed
		if failed && !c.JSON {
			return fmt.Errorf("%q %s", params.Name, describeOutcome(outcome))
		}
		err = c.print(outcome, func() { c.printf("%s: %s", params.Name, describeOutcome(outcome)) })
		if err == nil && failed {
			return exitStatus(1)
		}
		return err
	})
	cmd.Example = `  nodegate rules run doorbell
  nodegate rules run frost --node porch --value -3.5`
	cmd.Flags().Var(oneNode{&node}, "node", "the `node` that triggers it, if the rule covers several")
	cmd.Flags().StringVar(&value, "value", "", "the reading's value as `JSON`; without one, the condition is not asked")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return c.complete(c.offerRules, typing{cmd, node, word})
	}
	return cmd
}

func (c *cli) offerRules(ctx context.Context, _ typing) (names []string) {
	for _, rule := range lookUp(ctx, c, api.ListRules).Rules {
		names = append(names, rule.Name)
	}
	return plainOnly(names)
}
