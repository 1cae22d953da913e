package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/hint"
)

func (c *cli) runCommand() *cobra.Command {
	var variables []string
	var session string
	t := c.typed("run [flags] -- PROGRAM [ARGUMENT]...", commands.Run, cobra.MinimumNArgs(1), func(ctx context.Context, t *typed, argv []string) error {
		env := map[string]string{}
		for _, pair := range variables {
			name, value, ok := strings.Cut(pair, "=")
			if !ok || name == "" {
				return fmt.Errorf("--env takes NAME=VALUE, not %q", pair)
			}
			env[name] = value
		}
		t.params["command"] = argv
		if len(env) > 0 {
			t.params["env"] = env
		}
		if session != "" {
			t.params["sessionKey"] = session
		}
		return c.runProgram(ctx, t)
	})
	t.Flags().SetInterspersed(false) // What follows the program is the program's.
	t.Flags().StringArrayVar(&variables, "env", nil, "a variable as `NAME=VALUE`; may be repeated")
	t.Flags().StringVar(&session, "session", "", "tell the agent of this `session` how it ended")
	return t.flag("cwd", "cwd", "").flag("command-timeout", "timeoutMs", "").flag("needs-screen-recording", "needsScreenRecording", "").Command
}

// runResult is a node's answer to system.run.
type runResult struct {
	ExitCode *int   `json:"exitCode"`
	TimedOut bool   `json:"timedOut"`
	Success  bool   `json:"success"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	Error    string `json:"error"`
	// Not every node sends these two.
	Truncated *bool `json:"truncated"`
	Exact     *bool `json:"exact"`
}

// truncationMark is what nodes put after output that they have cut.
const truncationMark = "... (truncated)"

func (r runResult) isCut() bool {
	if r.Truncated != nil {
		return *r.Truncated
	}
	return strings.HasSuffix(strings.TrimSpace(r.Stderr), truncationMark) || strings.HasSuffix(strings.TrimSpace(r.Stdout), truncationMark)
}

func (r runResult) isAltered() bool {
	if r.Exact != nil {
		return !*r.Exact
	}
	return strings.ContainsRune(r.Stdout, utf8.RuneError) || strings.ContainsRune(r.Stderr, utf8.RuneError)
}

// damage returns why the output is not what the program wrote, or nil.
func (r runResult) damage() error {
	switch {
	case r.isCut():
		return errors.New("the output is incomplete: the node cut it off, as most do at 200,000 bytes. " +
			"Fetch it in parts, or through a script in the node's commands/ folder, whose result may be far larger")
	case r.isAltered():
		return errors.New("the output is damaged: it is not UTF-8, so the node replaced some bytes. " +
			"Encode it on the node, as in: nodegate nodes run -- base64 FILE | base64 -d")
	}
	return nil
}

func (c *cli) runProgram(ctx context.Context, t *typed) error {
	var ran runResult
	result, err := t.invokeInto(ctx, &ran)
	if err != nil {
		return c.explainGuard(ctx, t.target.Node, err)
	}
	if c.json {
		err = c.printResult(result)
	} else {
		c.passOn(c.stdout, ran.Stdout)
		c.passOn(c.stderr, ran.Stderr)
	}
	failure, damage := ran.failure(), ran.damage()
	if damage != nil && !c.json && strings.HasSuffix(ran.Stderr, truncationMark) {
		c.passOn(c.stderr, "\n")
	}
	switch {
	case failure != nil:
		if damage != nil {
			c.remark("Warning: %v", damage)
		}
		return failure
	case damage != nil:
		return damage
	}
	return err
}

func (r runResult) failure() error {
	switch code := *cmp.Or(r.ExitCode, new(0)); {
	case r.TimedOut:
		return errors.New("run timed out")
	case code > 0 && code < 256:
		return exitStatus(code)
	case code != 0 || !r.Success && r.ExitCode == nil:
		return fmt.Errorf("the program failed: %.500q", cmp.Or(r.Error, fmt.Sprint("run exit ", code)))
	}
	return nil
}

// explainGuard adds the way past a node's own guard, if that has refused and the
// node lets its rules be changed. Such nodes have their code at the start of the
// error's message.
func (c *cli) explainGuard(ctx context.Context, node string, err error) error {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		return err
	}
	said, _ := refusal.Details["nodeError"].(map[string]any)
	message, _ := said["message"].(string)
	if code, _, _ := strings.Cut(message, ":"); code != "SYSTEM_RUN_DENIED" && code != "SYSTEM_RUN_DISABLED" {
		return err
	}
	described, _ := call(ctx, c, api.Describe, api.NodeParams{Node: node}) // Then there is no advice.
	if !slices.Contains(described.Commands, commands.SetApprovals) {
		return err
	}
	return fmt.Errorf("%w\nThat is the node's own guard. To allow a program there, run: %s /PATH/OF/PROGRAM", err,
		hint.Command("nodes approvals allowlist add --enable --node", node))
}

func (c *cli) whichCommand() *cobra.Command {
	return c.typed("which PROGRAM...", "system.which", cobra.MinimumNArgs(1), func(ctx context.Context, t *typed, names []string) error {
		t.params["bins"] = names
		// A Mac has the paths in paths, and other nodes in bins.
		var found struct {
			Bins  any            `json:"bins"`
			Paths map[string]any `json:"paths"`
		}
		if _, err := t.invokeInto(ctx, &found); err != nil {
			return err
		}
		if paths, ok := found.Bins.(map[string]any); ok {
			found.Paths = paths
		}
		err := c.print(found.Paths, func() {
			for _, name := range slices.Sorted(maps.Keys(found.Paths)) {
				c.printf("%v", found.Paths[name])
			}
		})
		if missing := slices.DeleteFunc(names, func(name string) bool { return found.Paths[name] != nil }); len(missing) > 0 {
			return fmt.Errorf("not found on the node: %s", list(missing...))
		}
		return err
	}).Command
}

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
		return c.printJSON(result.Payload, true)
	})
	var path string
	var stdin bool
	set := c.editApprovals("set", cobra.NoArgs, func(map[string]any, []string) (map[string]any, error) {
		text, err := c.readText(cmp.Or(path, "-"))
		if err != nil {
			return nil, err
		}
		return config.ParseJSON5(text)
	})
	set.Flags().StringVar(&path, "file", "", "the `file` that holds the rules")
	set.Flags().BoolVar(&stdin, "stdin", false, "read the rules from stdin")
	set.MarkFlagsOneRequired("file", "stdin")
	return group("approvals", "Read and change a Mac's or Node.js host's own rules for running programs", get.Command, set,
		group("allowlist", "Change the programs that those rules allow", c.allowlistCommand("add", "Allow a program"), c.allowlistCommand("remove", "Allow a program no longer")))
}

// editApprovals builds a command that reads the rules, and writes them back changed.
func (c *cli) editApprovals(use string, args cobra.PositionalArgs, change func(file map[string]any, args []string) (map[string]any, error)) *cobra.Command {
	return c.typed(use, commands.SetApprovals, args, func(ctx context.Context, t *typed, args []string) (err error) {
		var current approvals
		reader := typed{cli: c, known: commands.Lookup("system.execApprovals.get"), target: t.target}
		if _, err := reader.invokeInto(ctx, &current); err != nil {
			return err
		}
		if t.params["file"], err = change(child(map[string]any{"file": current.File}, "file"), args); err != nil {
			return err
		}
		t.params["baseHash"] = current.Hash
		result, err := t.invoke(ctx)
		if err != nil {
			return err
		}
		return c.printJSON(result.Payload, true)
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

func (c *cli) allowlistCommand(verb, short string) *cobra.Command {
	var agentID string
	var enable bool
	cmd := c.editApprovals(verb+" PATTERN", cobra.ExactArgs(1), func(file map[string]any, args []string) (map[string]any, error) {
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
		if off := cmp.Or[any](rules["security"], child(file, "defaults")["security"], "deny") == "deny"; off && enable {
			rules["security"] = "allowlist"
		} else if off && verb == "add" {
			c.remark(`The node still denies every program. Add --enable to set its security to "allowlist".`)
		}
		return file, nil
	})
	cmd.Short = short
	cmd.Flags().StringVar(&agentID, "agent", "default", "the `agent` whose allowlist it is")
	if verb == "add" {
		cmd.Flags().BoolVar(&enable, "enable", false, "also switch a node that denies everything to its allowlist")
	}
	return cmd
}
