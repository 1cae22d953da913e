// Package nodecli has the commands of a node's side, which both nodegate and
// nodegate-node offer.
package nodecli

import (
	"context"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	"github.com/nodegate/nodegate/gateway/internal/release"
	"github.com/nodegate/nodegate/gateway/internal/statedir"
)

// Commands builds those commands for one program.
type Commands struct {
	*cmdline.Output
	// Home points to the state folder, which the program finds once its flags are parsed.
	Home *statedir.Home
	// Program is the name that messages tell the user to run.
	Program string
	// HasGateway is set if the program also has "serve".
	HasGateway bool
	// CheckSchema is that of [nodehost.Options].
	CheckSchema func(schema []byte) error
}

// examples returns a command's examples, each given without the program's name.
func (c *Commands) examples(lines ...string) string {
	start := "  " + c.Program + " "
	return start + strings.Join(lines, "\n"+start)
}

// Version builds "version".
func (c *Commands) Version() *cobra.Command {
	cmd := cmdline.Command("version", "Show which build this is", cobra.NoArgs, func(context.Context, []string) error {
		build := map[string]string{"version": release.Version(), "go": runtime.Version(), "platform": runtime.GOOS + "/" + runtime.GOARCH}
		return c.Print(build, func() { c.Printf("%s %s (%s, %s)", c.Program, build["version"], build["go"], build["platform"]) })
	})
	cmd.Example = c.examples("version")
	return cmd
}
