package cli

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodegate/nodegate/gateway"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/operator/legacy"
)

func (c *cli) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the gateway", Args: cobra.NoArgs,
		Long: "Run the gateway until it is interrupted. It needs no config; settings are read\nfrom config.json in the state folder, from NODEGATE_* variables and from these flags.",
	}
	flags := map[string]*pflag.Flag{}
	for _, flag := range []struct{ name, key, usage string }{
		{"port", "bridge.port", "the bridge's `port` (default 18790)"},
		{"bind", "bridge.bind", "`where` to listen: lan, any, loopback, tailnet, tsnet or addresses (default lan)"},
		{"name", "bridge.name", "the `name` that nodes see (default the host name)"},
	} {
		cmd.Flags().String(flag.name, "", flag.usage)
		flags[flag.key] = cmd.Flags().Lookup(flag.name)
	}
	newLogger := c.logFlags(cmd)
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
			log.Warn(fmt.Sprintf(`found an installation in %s; to keep its devices paired, stop this and run "nodegate import"`, legacy.Find()))
		}
		go returnMemoryWhenQuiet(cmd.Context())
		return gateway.Run(cmd.Context(), settings, log)
	}
	return cmd
}

// returnMemoryWhenQuiet gives the garbage of a burst back to the system once
// the burst is over. An idle Go program would keep it for minutes.
func returnMemoryWhenQuiet(ctx context.Context) {
	const quiet, worthwhile = 256 << 10, 4 << 20 // bytes allocated in one tick, and since last time
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastTick, atLastReturn uint64
	tick := time.NewTicker(2 * time.Second)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		metrics.Read(allocated)
		total := allocated[0].Value.Uint64()
		if total-atLastTick < quiet && total-atLastReturn > worthwhile {
			runtime.GC() // Pools empty only at the second collection.
			debug.FreeOSMemory()
			atLastReturn = total
		}
		atLastTick = total
	}
}
