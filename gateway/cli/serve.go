package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodegate/nodegate/gateway"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	"github.com/nodegate/nodegate/gateway/internal/operator/legacy"
)

func (c *cli) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the gateway", Args: cobra.NoArgs,
		Long: "Run the gateway until it is interrupted. It needs no config; settings are read\nfrom config.json in the state folder, from NODEGATE_* variables and from these flags.",
	}
	cmd.Example = `  nodegate serve
  nodegate serve --bind lan,tailnet --name home`
	flags := map[string]*pflag.Flag{}
	for _, flag := range []struct{ name, key, usage string }{
		{"port", "bridge.port", "the bridge's `port` (default 18790)"},
		{"bind", "bridge.bind", "`where` to listen: lan, any, loopback, tailnet, tsnet or addresses (default lan)"},
		{"name", "bridge.name", "the `name` that nodes see (default the host name)"},
	} {
		cmd.Flags().String(flag.name, "", flag.usage)
		flags[flag.key] = cmd.Flags().Lookup(flag.name)
	}
	newLogger := c.LogFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		log, err := newLogger()
		if err != nil {
			return err
		}
		settings, err := config.Load(c.home, flags)
		if err != nil {
			return err
		}
		if _, err := os.Stat(c.home.Database()); err != nil && legacy.Find() != "" {
			log.Warn(fmt.Sprintf(`found an installation in %s; to keep its nodes paired, stop this and run "nodegate import"`, legacy.Find()))
		}
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A log that nobody reads must not end the gateway.
		go cmdline.KeepMemorySmall(cmd.Context())
		return gateway.Run(cmd.Context(), settings, log, gateway.ReloadOn(hangups))
	}
	return cmd
}

func (c *cli) reloadCommand() *cobra.Command {
	cmd := command("reload", "Apply what can change in config.json with no restart, such as rules, deny lists and the agent", cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			return show(ctx, c, api.Reload, api.None{}, func(keys api.Reloaded) {
				c.printf("Applied: %s.", cmp.Or(list(keys.Applied...), "nothing"))
				c.warn(keys.Warnings)
				if len(keys.NeedRestart) > 0 {
					c.printf("These need a restart: %s.", list(keys.NeedRestart...))
				}
			})
		})
	cmd.Example = "  nodegate reload"
	return cmd
}
