// Package cli is the command line of nodegate. Each command parses its flags,
// calls one operation or function, and prints the result.
package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/nodecli"
)

// Main runs the command that the program's arguments name, and returns its exit status.
func Main() int { return cmdline.Main(newRoot()) }

// cli is what all commands share.
type cli struct {
	output
	homeFlag string
	home     config.Home
	remote   remote
	gateway  *api.Client
	nodeSide *nodecli.Commands
}

func newRoot() *cobra.Command {
	c := new(cli)
	root := cmdline.NewRoot("nodegate", "A gateway that your devices find, pair with and take commands from", &c.Output, &c.homeFlag)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return c.prepare(cmd) }
	c.remote.addFlags(root.PersistentFlags())
	c.nodeSide = &nodecli.Commands{Output: &c.Output, Home: &c.home, Program: root.Name(), HasGateway: true, CheckSchema: commands.CheckSchema}
	root.AddCommand(c.nodeSide.Node(), c.nodeSide.Emit(), c.nodeSide.Chat(c.chooseAgent), c.nodeSide.Service(), c.nodeSide.Version())
	root.AddCommand(c.serveCommand(), c.reloadCommand(), c.statusCommand(), c.eventsCommand(), c.nodesCommand(),
		c.readingsCommand(),
		c.sessionsCommand(), c.clientsCommand(), c.tokenCommand(), c.consoleCommand(),
		c.rulesCommand(), c.mcpCommand(), c.discoverCommand(), c.dnsCommand(),
		c.importCommand(), c.doctorCommand(), c.backupCommand())
	c.addCompletions(root)
	return root
}

// prepare does what every command needs, once its flags are parsed.
func (c *cli) prepare(cmd *cobra.Command) (err error) {
	c.Attach(cmd)
	c.home, err = config.FindHome(c.homeFlag)
	if err != nil {
		return err
	}
	return c.chooseClient(cmd)
}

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
