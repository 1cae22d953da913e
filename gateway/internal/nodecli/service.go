package nodecli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/kardianos/service"
	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
)

// unit replaces the library's, which restarts only after two minutes and is
// never started for a user. Its one blank is the target that wants it.
const unit = `[Unit]
Description={{Description}}
After=network.target
StartLimitIntervalSec=0

[Service]
ExecStart={{Path|cmd}}{{range Arguments}} {{.|cmd}}{{end}}
Restart=always
RestartSec=3

[Install]
WantedBy=%s
`

// Service builds "service".
func (c *Commands) Service() *cobra.Command {
	var node, noStart bool
	act := func(use, short string, args cobra.PositionalArgs, run func(context.Context, service.Service) error) *cobra.Command {
		cmd := cmdline.Command(use, short, args, func(ctx context.Context, args []string) error {
			managed, err := service.New(nil, c.serviceConfig(node || !c.HasGateway, args))
			if err == nil {
				err = run(ctx, managed)
			}
			if errors.Is(err, service.ErrNotInstalled) {
				return fmt.Errorf(`the service is not installed: "%s service install" does that`, c.Program)
			}
			return err
		})
		cmd.Flags().BoolVar(&node, "node", false, `the node host ("nodegate node"), not the gateway`)
		cmd.Flags().Lookup("node").Hidden = !c.HasGateway
		return cmd
	}
	install := act("install [--node] [-- ARGUMENT...]", "Start it now, and after every boot, with those arguments",
		cobra.ArbitraryArgs, func(ctx context.Context, managed service.Service) error {
			if noStart {
				return c.installForNextBoot(managed)
			}
			return c.installService(ctx, managed)
		})
	install.Flags().BoolVar(&noStart, "no-start", false, "leave it stopped until the next boot, as for an image whose copies must each pair")
	install.PostRun = func(_ *cobra.Command, args []string) {
		if !noStart && slices.ContainsFunc(args, discovery.IsJoinURL) {
			c.Remark("This machine pairs now. Before you copy its disk, stop the service and remove %s, or all copies will be one node.",
				c.Home.Path("node.json"))
		}
	}
	uninstall := act("uninstall", "Stop it, and remove the service; its state stays", cobra.NoArgs, uninstallService)
	uninstall.Example = c.examples("service uninstall")
	status := act("status", "Say whether it is running", cobra.NoArgs, c.showService)
	status.Example = c.examples("service status")
	if !c.HasGateway {
		install.Use = "install [-- ARGUMENT...]"
		install.Example = c.examples("service install -- --allow-run uname", "service install --no-start -- JOIN-URL")
		return cmdline.Group("service", "Keep the node host running", install, uninstall, status)
	}
	install.Example = c.examples("service install", "service install --node -- --allow-run uname", "service install --node --no-start -- JOIN-URL")
	return cmdline.Group("service", "Keep the gateway or the node host running", install, uninstall, status)
}

func registerService(managed service.Service) error {
	if err := managed.Install(); err != nil {
		return fmt.Errorf("cannot install the service for %s: %w", managed.Platform(), err)
	}
	return nil
}

func (c *Commands) installForNextBoot(managed service.Service) error {
	if err := registerService(managed); err != nil {
		return err
	}
	c.Printf("%s is installed, and starts at the next boot (%s).", managed, managed.Platform())
	c.remarkOnLinger()
	return nil
}

func (c *Commands) remarkOnLinger() {
	if forThisUser() && runtime.GOOS == "linux" {
		c.Remark(`So that it runs while you are not logged in, run once: loginctl enable-linger`)
	}
}

func (c *Commands) installService(ctx context.Context, managed service.Service) error {
	if err := registerService(managed); err != nil {
		return err
	}
	if err := managed.Start(); err != nil {
		return fmt.Errorf("the service is installed, but does not start: %w\n%s", err, c.serviceCause(ctx, managed))
	}
	word, err := watchService(ctx, managed)
	if err != nil {
		return fmt.Errorf("the service is installed, but may not be running: %w", err)
	}
	if word != serviceRunning {
		return fmt.Errorf("the service is installed, but does not stay up. Fix the cause, or uninstall it.\n%s", c.serviceCause(ctx, managed))
	}
	c.Printf("%s is installed and started (%s).", managed, managed.Platform())
	c.remarkOnLinger()
	return nil
}

func uninstallService(_ context.Context, managed service.Service) error {
	_ = managed.Stop() // It need not be running.
	if usesSysV(managed) {
		if err := removeRunLevelLinks("/etc", managed.String()); err != nil {
			return err
		}
		if lacksInitScript(managed) {
			return service.ErrNotInstalled
		}
	}
	return managed.Uninstall()
}

func (c *Commands) showService(ctx context.Context, managed service.Service) error {
	state, err := lookAtService(ctx, managed)
	if err != nil {
		return err
	}
	word := state.word
	if word == serviceRunning && state.restarted { // This may be the moment before its next failure.
		word, err = watchService(ctx, managed)
		if err != nil {
			return err
		}
	}
	if err := c.Print(map[string]string{"status": word}, func() { c.Printf("%s", word) }); err != nil {
		return err
	}
	if word == serviceFailing {
		return fmt.Errorf("the service does not stay up.\n%s", c.serviceCause(ctx, managed))
	}
	return nil
}

// forThisUser reports whether the service is the user's own rather than the system's.
func forThisUser() bool { return os.Geteuid() > 0 }

func (c *Commands) serviceConfig(node bool, args []string) *service.Config {
	name, verb, target := "nodegate", "serve", "multi-user.target"
	if node {
		name, verb = "nodegate-node", "node"
	}
	if forThisUser() {
		target = "default.target"
	}
	args = append([]string{verb, "--home", string(*c.Home)}, args...)
	if service.Platform() == "linux-systemd" {
		for i := range args {
			args[i] = strings.NewReplacer("%", "%%", "$", "$$", `\`, `\\`).Replace(args[i])
		}
	}
	return &service.Config{
		Name: name, DisplayName: name, Description: c.Program + " " + verb, Arguments: args,
		Option: service.KeyValue{"UserService": forThisUser(), "RunAtLoad": true, "SystemdScript": fmt.Sprintf(unit, target), "OnFailure": "restart"},
	}
}
