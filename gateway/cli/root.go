// Package cli is the command line of nodegate. Each command parses its flags,
// calls one operation or function, and prints the result.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/release"
)

// Main runs the command that the program's arguments name, and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills.
	obeyServiceManager(stop)
	cmd, err := newRoot().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintln(os.Stderr, "nodegate:", safeLines(err.Error()))
	if cmd.Annotations[passesOnStatus] != "" {
		return statusOfOurs
	}
	return 1
}

// exitStatus ends the program with nothing more to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// cli is what all commands share.
type cli struct {
	output
	homeFlag string
	home     config.Home
	remote   remote
	gateway  *api.Client
}

func newRoot() *cobra.Command {
	c := new(cli)
	root := &cobra.Command{
		Use:               "nodegate",
		Short:             "A gateway that your devices find, pair with and take commands from",
		Version:           release.Version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return c.prepare(cmd) },
	}
	root.PersistentFlags().StringVar(&c.homeFlag, "home", "", "the state `folder` (default $NODEGATE_HOME, else ~/.nodegate)")
	root.PersistentFlags().BoolVar(&c.json, "json", false, "print JSON")
	c.remote.addFlags(root.PersistentFlags())
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(c.serveCommand(), c.reloadCommand(), c.statusCommand(), c.eventsCommand(), c.nodesCommand(), c.nodeCommand(),
		c.emitCommand(), c.readingsCommand(),
		c.chatCommand(), c.sessionsCommand(), c.devicesCommand(), c.tokenCommand(), c.consoleCommand(),
		c.rulesCommand(), c.mcpCommand(), c.discoverCommand(), c.dnsCommand(),
		c.importCommand(), c.doctorCommand(), c.backupCommand(), c.serviceCommand(), c.versionCommand())
	c.addCompletions(root)
	return root
}

// prepare does what every command needs, once its flags are parsed.
func (c *cli) prepare(cmd *cobra.Command) (err error) {
	c.attach(cmd)
	c.home, err = config.FindHome(c.homeFlag)
	if err != nil {
		return err
	}
	return c.chooseClient(cmd)
}

// command builds a command from its usage line and its work.
func command(use, short string, args cobra.PositionalArgs, run func(ctx context.Context, args []string) error) *cobra.Command {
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

// group builds a command that only holds others. Unlike cobra's default, it
// fails on a subcommand that does not exist.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, SuggestionsMinimumDistance: 2, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		return unknownCommand(cmd, args[0])
	}}
	cmd.AddCommand(commands...)
	return cmd
}

// unknownCommand says that a group has no command of that name, and what it has instead.
func unknownCommand(group *cobra.Command, name string) error {
	if near := group.SuggestionsFor(name); len(near) > 0 {
		return fmt.Errorf("unknown command %q: did you mean %s?", name, strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q: %q lists them", name, group.CommandPath()+" --help")
}

// explainFlagError blames a mistyped command rather than the flags that were meant for it.
func explainFlagError(cmd *cobra.Command, err error) error {
	if args := cmd.Flags().Args(); cmd.HasSubCommands() && len(args) > 0 && !takesArguments(cmd) {
		return unknownCommand(cmd, args[0])
	}
	return fmt.Errorf("%w\nRun %q for usage", err, cmd.CommandPath()+" --help")
}

// takesArguments tells a command that has subcommands from a mere group.
func takesArguments(cmd *cobra.Command) bool { return cmd.Args != nil }

// call runs an operation on the gateway.
func call[P, R any](ctx context.Context, c *cli, op api.Operation[P, R], params P) (R, error) {
	result, err := op.Call(ctx, c.client(), params)
	return result, c.explain(err)
}

// follow runs an operation that streams on the gateway.
func follow[P, R any](ctx context.Context, c *cli, op api.Stream[P, R], params P, each func(R) error) error {
	return c.explain(op.Call(ctx, c.client(), params, each))
}

// show runs an operation, and prints its result as JSON or through text.
func show[P, R any](ctx context.Context, c *cli, op api.Operation[P, R], params P, text func(R)) error {
	result, err := call(ctx, c, op, params)
	if err != nil {
		return err
	}
	return c.print(result, func() { text(result) })
}

func (c *cli) versionCommand() *cobra.Command {
	return command("version", "Show which build this is", cobra.NoArgs, func(context.Context, []string) error {
		build := map[string]string{"version": release.Version(), "go": runtime.Version(), "platform": runtime.GOOS + "/" + runtime.GOARCH}
		return c.print(build, func() { c.printf("nodegate %s (%s, %s)", build["version"], build["go"], build["platform"]) })
	})
}
