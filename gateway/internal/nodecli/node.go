package nodecli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	"github.com/nodegate/nodegate/gateway/internal/nodehost"
)

// Node builds "node".
func (c *Commands) Node() *cobra.Command {
	var options nodehost.Options
	cmd := &cobra.Command{
		Use: "node [ADDRESS | JOIN-URL]", Short: "Make this machine a node", Args: cobra.MaximumNArgs(1),
		Long: `Make this machine a node. With no address it finds the gateway. It pairs, pins the
gateway's certificate and reconnects by itself. Each executable in the state
folder's commands/ is a command of that name: it gets the params as JSON on
stdin, and its stdout is the result.`,
		Example: c.examples("node", "node 192.168.1.5 --display-name kitchen", "node --allow-run uptime --allow-files /var/log:ro"),
	}
	flags := cmd.Flags()
	flags.StringVar(&options.NodeID, "node-id", "", "the node's `id` (default the host name and a random suffix)")
	flags.StringVar(&options.DisplayName, "display-name", "", "the node's `name` (default the host name)")
	flags.StringVar(&options.Token, "token", "", "a `token` from \"nodes add\" (or set "+nodehost.TokenVariable+")")
	flags.StringVar(&options.Fingerprint, "tls-fingerprint", "", "accept only the certificate with this `SHA-256`")
	flags.StringArrayVar(&options.AllowRun, "allow-run", nil,
		"let system.run start the programs of this `pattern`: a name, a path, or * for all; may be repeated")
	flags.StringArrayVar(&options.AllowEnv, "allow-env", nil,
		"let system.run set the variables of this `pattern`, beyond the locale, TZ and TERM; may be repeated")
	flags.StringArrayVar(&options.AllowFiles, "allow-files", nil,
		"let \"nodes cp\" read and write in this `folder`, or only read in FOLDER:ro; may be repeated")
	flags.StringVar(&options.TakeOver, "take-over", "", "continue as the node of this node.json or clawgo.json `file`")
	flags.BoolVar(&options.Plaintext, "plaintext", false, "connect without TLS")
	flags.BoolVar(&options.Forget, "forget", false, "drop the remembered gateway, token and pin, and pair anew")
	newLogger := c.LogFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		log, err := newLogger()
		if err != nil {
			return err
		}
		ctx, release := holdStopSignals(cmd.Context())
		defer release()
		options.Home, options.Program, options.CheckSchema = *c.Home, c.Program, c.CheckSchema
		options.Address = cmp.Or(args...)
		options.Token = cmp.Or(options.Token, os.Getenv(nodehost.TokenVariable))
		options.Choose = func(found []nodehost.Found) (nodehost.Found, error) { return c.chooseGateway(ctx, found) }
		go cmdline.KeepMemorySmall(ctx)
		return nodehost.Run(ctx, options, log)
	}
	return cmd
}

// holdStopSignals returns a context that ends at a signal to stop. Until release
// no such signal kills the host, which would orphan the programs that it is stopping.
func holdStopSignals(parent context.Context) (ctx context.Context, release func()) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // nohup has it ignored.
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(parent, signals...)
	// A hangup also ends the reader of a piped log. Ignoring SIGPIPE would pass on to the scripts.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	return ctx, func() {
		signal.Stop(brokenPipes)
		stop()
	}
}

func (c *Commands) chooseGateway(ctx context.Context, found []nodehost.Found) (nodehost.Found, error) {
	for i, gateway := range found {
		c.Remark("%d. %.80q at %s", i+1, gateway.Name, gateway.Address)
	}
	if c.Interactive {
		answer, _ := c.Ask(ctx, "Which gateway? ") // No answer is no number.
		if i, err := strconv.Atoi(answer); err == nil && i >= 1 && i <= len(found) {
			return found[i-1], nil
		}
	}
	return nodehost.Found{}, fmt.Errorf(`there are several gateways: name one with "%s node ADDRESS"`, c.Program)
}
