package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
)

// approvals are a node's own rules for running programs.
type approvals struct {
	Hash string         `json:"hash"`
	File map[string]any `json:"file"`
}

func (c *cli) approvalsCommand() *cobra.Command {
	get := c.typed("get", "system.execApprovals.get", cobra.NoArgs, func(ctx context.Context, t *typed, _ []string) error {
		result, err := t.invoke(ctx)
		if err != nil {
			return err
		}
		return t.cli.PrintJSON(result.Payload, true)
	})
	get.Example = "  nodegate nodes approvals get --node mac"
	var path string
	var stdin bool
	set := c.editApprovals("set", cobra.NoArgs, func(_ context.Context, t *typed, _ map[string]any, _ []string) (map[string]any, error) {
		text, err := t.cli.readText(cmp.Or(path, "-"))
		if err != nil {
			return nil, err
		}
		return config.ParseJSON5(text)
	})
	set.Example = `  nodegate nodes approvals set --node mac --file approvals.json
  nodegate nodes approvals set --node mac --stdin < approvals.json`
	set.Flags().StringVar(&path, "file", "", "the `file` that holds the rules")
	set.Flags().BoolVar(&stdin, "stdin", false, "read the rules from stdin")
	set.MarkFlagsOneRequired("file", "stdin")
	add := c.allowlistCommand("add", "Allow a program")
	add.Example = `  nodegate nodes approvals allowlist add --node mac /usr/bin/uptime
  nodegate nodes approvals allowlist add --node mac --enable /usr/bin/uname`
	remove := c.allowlistCommand("remove", "Allow a program no longer")
	remove.Example = "  nodegate nodes approvals allowlist remove --node mac /usr/bin/uptime"
	return group("approvals", "Read and change a Mac's or Node.js host's own rules for running programs", get.Command, set,
		group("allowlist", "Change the programs that those rules allow", add, remove))
}

// approvalsChange returns what a node's rules are to become.
type approvalsChange func(ctx context.Context, t *typed, file map[string]any, args []string) (map[string]any, error)

// editApprovals builds a command that reads the rules, and writes them back changed.
func (c *cli) editApprovals(use string, args cobra.PositionalArgs, change approvalsChange) *cobra.Command {
	return c.typed(use, commands.SetApprovals, args, func(ctx context.Context, t *typed, args []string) (err error) {
		var current approvals
		reader := typed{cli: t.cli, known: commands.Lookup("system.execApprovals.get"), target: t.target}
		if _, err := reader.invokeInto(ctx, &current); err != nil {
			return err
		}
		t.target.Node = reader.target.Node
		if t.params["file"], err = change(ctx, t, child(map[string]any{"file": current.File}, "file"), args); err != nil {
			return err
		}
		t.params["baseHash"] = current.Hash
		result, err := t.invoke(ctx)
		if err != nil {
			return err
		}
		return t.cli.PrintJSON(result.Payload, true)
	}).Command
}

// child returns the object under a key, which it makes if need be.
func child(parent map[string]any, key string) map[string]any {
	object, _ := parent[key].(map[string]any)
	if object == nil {
		object = map[string]any{}
		parent[key] = object
	}
	return object
}

// defaultAgent returns the agent under whose rules a node runs a program, unless it is told another.
func (t *typed) defaultAgent(ctx context.Context) string {
	node, _ := call(ctx, t.cli, api.Describe, api.NodeParams{Node: t.target.Node}) // The caller may lack the scope, and has --agent.
	if node.OpenClaw {
		return commands.OpenClawAgent
	}
	return "default"
}

func (c *cli) allowlistCommand(verb, short string) *cobra.Command {
	var chosenAgent string
	var enable bool
	cmd := c.editApprovals(verb+" PATTERN", cobra.ExactArgs(1), func(ctx context.Context, t *typed, file map[string]any, args []string) (map[string]any, error) {
		agentID := cmp.Or(chosenAgent, t.defaultAgent(ctx))
		rules := child(child(file, "agents"), agentID)
		before, _ := rules["allowlist"].([]any)
		after := slices.DeleteFunc(slices.Clone(before), func(entry any) bool {
			fields, _ := entry.(map[string]any)
			return fields["pattern"] == args[0]
		})
		if verb == "add" {
			after = append(after, map[string]any{"pattern": args[0]})
		} else if len(after) == len(before) {
			return nil, fmt.Errorf("%q is not on the allowlist of the agent %q", args[0], agentID)
		}
		file["version"], rules["allowlist"] = 1, after
		// Without a word on it, a Bridge node denies everything, and a recent OpenClaw host runs everything.
		switch security := cmp.Or(rules["security"], child(file, "defaults")["security"]); {
		case verb != "add":
		case enable && (security == nil || security == "deny"):
			rules["security"] = "allowlist"
		case security == nil || security == "deny":
			t.cli.remark(`The node does not go by its allowlist yet. Add --enable to set its security to "allowlist".`)
		}
		return file, nil
	})
	cmd.Short = short
	cmd.Flags().StringVar(&chosenAgent, "agent", "", "the `agent` whose allowlist it is (default \"default\", or \"main\" on an OpenClaw node)")
	if verb == "add" {
		cmd.Flags().BoolVar(&enable, "enable", false, "also switch a node that denies everything to its allowlist")
	}
	return cmd
}
