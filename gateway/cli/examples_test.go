package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/cli/node"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
)

func TestEveryCommandHasValidExamples(t *testing.T) {
	t.Setenv("NODEGATE_HOME", t.TempDir())
	for _, build := range []func() *cobra.Command{newRoot, node.NewRoot} {
		for _, cmd := range workingCommands(build()) {
			if strings.TrimSpace(cmd.Example) == "" {
				t.Errorf("%s has no example", cmd.CommandPath())
			}
			for line := range strings.Lines(cmd.Example) {
				// Flags keep their values, so each line needs a tree of its own.
				if err := checkExample(build(), cmd.CommandPath(), line); err != nil {
					t.Errorf("%s: the example %q: %v", cmd.CommandPath(), strings.TrimSpace(line), err)
				}
			}
		}
	}
}

// workingCommands returns the runnable commands of a tree, without the groups that only print their help.
func workingCommands(cmd *cobra.Command) (found []*cobra.Command) {
	if cmd.Runnable() && (!cmd.HasSubCommands() || cmdline.TakesArguments(cmd)) {
		found = append(found, cmd)
	}
	for _, sub := range cmd.Commands() {
		found = append(found, workingCommands(sub)...)
	}
	return found
}

// checkExample reports why a line would not start the command of that path. It runs no command.
func checkExample(root *cobra.Command, path, line string) error {
	args, ok := argumentsOf(root.Name(), line)
	if !ok {
		return fmt.Errorf("it does not call %s", root.Name())
	}
	cmd, args, err := root.Find(args)
	if err != nil {
		return err
	}
	if cmd.CommandPath() != path {
		return fmt.Errorf("it calls %s", cmd.CommandPath())
	}
	cmd.InitDefaultHelpFlag()
	if cmd.DisableFlagParsing { // Such a command parses and checks its own line.
		return cmd.PersistentPreRunE(cmd, args)
	}
	if err := cmd.ParseFlags(args); err != nil {
		return err
	}
	return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

// shellWord matches a word that is quoted as a whole or not at all.
var shellWord = regexp.MustCompile(`'([^']*)'|"([^"]*)"|(\S+)`)

// argumentsOf returns what a shell line gives to a program, up to a pipe or a redirection.
func argumentsOf(program, line string) (args []string, called bool) {
	for _, word := range shellWord.FindAllStringSubmatch(line, -1) {
		switch {
		case !called:
			called = word[0] == program
		case slices.Contains([]string{"|", "<", ">"}, word[0]):
			return args, true
		default:
			args = append(args, strings.Join(word[1:], ""))
		}
	}
	return args, called
}
