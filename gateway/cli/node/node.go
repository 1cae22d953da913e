// Package node is the command line of nodegate-node, which is the node's side of
// nodegate without the gateway.
package node

import (
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	"github.com/nodegate/nodegate/gateway/internal/nodecli"
	"github.com/nodegate/nodegate/gateway/internal/statedir"
)

// gcPercent has garbage collected once the heap has 1 MiB. By default a small heap
// would first grow to 4 MiB.
const gcPercent = 25

// Main runs the command that the program's arguments name, and returns its exit status.
func Main() int {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	return cmdline.Main(NewRoot())
}

// NewRoot builds the program's tree of commands.
func NewRoot() *cobra.Command {
	var out cmdline.Output
	var homeFlag string
	var home statedir.Home
	root := cmdline.NewRoot("nodegate-node", "Make this machine a node of a nodegate gateway", &out, &homeFlag)
	root.Long = root.Short + `.
Every other command, such as "nodegate nodes approve", is run on the gateway.`
	cmdline.PointElsewhere(root, `This program is the node's side alone. Commands such as serve, status, doctor and nodes belong to "nodegate" on the gateway`)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		out.Attach(cmd)
		home, err = statedir.Find(homeFlag)
		return err
	}
	side := &nodecli.Commands{Output: &out, Home: &home, Program: root.Name()}
	root.AddCommand(side.Node(), side.Emit(), side.Chat(side.HostAgent), side.Service(), side.Version())
	return root
}
