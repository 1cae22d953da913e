package cli

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
)

func (c *cli) tagCommand() *cobra.Command {
	cmd := c.tagsCommand(api.Tag, "tag", "Put a node in groups, which commands and patterns name as @TAG")
	cmd.Example = `  nodegate nodes tag porch garden pis
  nodegate nodes tag @garden outdoors`
	return cmd
}

func (c *cli) untagCommand() *cobra.Command {
	cmd := c.tagsCommand(api.Untag, "untag", "Take a node out of groups")
	cmd.Example = "  nodegate nodes untag porch pis"
	return cmd
}

func (c *cli) tagsCommand(op api.Operation[api.TagParams, api.Changed], verb, short string) *cobra.Command {
	return onNode(verb+" NODE|@TAG TAG...", short, math.MaxInt, func(ctx context.Context, node string, tags []string) error {
		return show(ctx, c, op, api.TagParams{Node: node, Tags: tags}, func(result api.Changed) {
			c.printChanged(result, func(node api.Node) {
				c.printf("%q has %s.", node.Name(), cmp.Or(labelled("the tags: ", list(node.Tags...)), "no tags"))
			})
		})
	})
}

// printChanged says whom of a tag's members a change has reached. It leaves a
// single node to printOne.
func (c *cli) printChanged(result api.Changed, printOne func(api.Node)) {
	defer c.warn(result.Warnings)
	if result.Node != nil {
		printOne(*result.Node)
		return
	}
	var changed, unchanged []string
	lacking := map[string][]string{} // by command
	for _, member := range result.Members {
		if member.Changed {
			changed = append(changed, member.Name)
		} else {
			unchanged = append(unchanged, member.Name)
		}
		for _, command := range member.Undeclared {
			lacking[command] = append(lacking[command], member.Name)
		}
	}
	c.printf("Changed %d of %d members%s.", len(changed), len(result.Members), labelled(": ", list(changed...)))
	if unchanged != nil {
		c.printf("Unchanged: %s.", list(unchanged...))
	}
	for _, command := range slices.Sorted(maps.Keys(lacking)) {
		c.remark("%q was not granted to those that do not declare it: %s.", command, list(lacking[command]...))
	}
}
