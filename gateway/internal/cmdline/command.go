// Package cmdline is what the command lines of nodegate and nodegate-node are built
// from: commands, exit statuses, logging, and output that is safe for a terminal.
package cmdline

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/internal/release"
)

// NewRoot builds a program's top command, with the flags --home and --json.
func NewRoot(name, short string, out *Output, homeFlag *string) *cobra.Command {
	root := &cobra.Command{Use: name, Short: short, Version: release.Version(), SilenceErrors: true, SilenceUsage: true}
	root.PersistentFlags().StringVar(homeFlag, "home", "", "the state `folder` (default $NODEGATE_HOME, else ~/.nodegate)")
	root.PersistentFlags().BoolVar(&out.JSON, "json", false, "print JSON")
	root.SetFlagErrorFunc(explainFlagError)
	return root
}

// Command builds a command from its usage line and its work.
func Command(use, short string, args cobra.PositionalArgs, run func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(cmd *cobra.Command, given []string) error {
			if err := args(cmd, given); err != nil {
				return fmt.Errorf("%w\nUsage: %s", err, cmd.UseLine())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, given []string) error { return run(cmd.Context(), given) },
	}
}

// Group builds a command that only holds others. Unlike cobra's default, it
// fails on a subcommand that does not exist.
func Group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, SuggestionsMinimumDistance: 2, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		return unknownCommand(cmd, args[0])
	}}
	cmd.AddCommand(commands...)
	return cmd
}

const elsewhereNote = "elsewhere"

// PointElsewhere has a program that lacks commands which users may expect of it say where
// those are, in place of a guess at what was meant.
func PointElsewhere(root *cobra.Command, where string) {
	root.Annotations = map[string]string{elsewhereNote: where}
	root.Args, root.RunE = cobra.ArbitraryArgs, Group("", "").RunE
}

// unknownCommand says that a group has no command of that name, and what it has instead.
func unknownCommand(group *cobra.Command, name string) error {
	if elsewhere := group.Annotations[elsewhereNote]; elsewhere != "" {
		return fmt.Errorf("unknown command %q: %q lists them.\n%s", name, group.CommandPath()+" --help", elsewhere)
	}
	if near := group.SuggestionsFor(name); len(near) > 0 {
		return fmt.Errorf("unknown command %q: did you mean %s?", name, strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q: %q lists them", name, group.CommandPath()+" --help")
}

// explainFlagError blames a mistyped command rather than the flags that were meant for it.
func explainFlagError(cmd *cobra.Command, err error) error {
	if args := cmd.Flags().Args(); cmd.HasSubCommands() && len(args) > 0 && !TakesArguments(cmd) {
		return unknownCommand(cmd, args[0])
	}
	return fmt.Errorf("%w\nRun %q for usage", err, cmd.CommandPath()+" --help")
}

// TakesArguments tells a command that has subcommands from a mere group.
func TakesArguments(cmd *cobra.Command) bool {
	return cmd.Args != nil && cmd.Annotations[elsewhereNote] == ""
}
