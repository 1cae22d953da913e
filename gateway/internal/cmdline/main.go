package cmdline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/kardianos/service"
	"github.com/spf13/cobra"
)

// A command with the annotation PassesOnStatus exits as a node's program has. Its own
// failures then have StatusOfOurs, as those of ssh do.
const (
	PassesOnStatus = "passesOnStatus"
	StatusOfOurs   = 255
)

// ExitStatus ends the program with nothing more to say.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// Main runs the command that the program's arguments name, and returns its exit status.
func Main(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills.
	obeyServiceManager(stop)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[ExitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintln(os.Stderr, root.Name()+":", SafeLines(err.Error()))
	if cmd.Annotations[PassesOnStatus] != "" {
		return StatusOfOurs
	}
	return 1
}

// windowsService answers Windows' service manager, which sends no signals.
type windowsService struct{ stop context.CancelFunc }

func (windowsService) Start(service.Service) error { return nil }

func (w windowsService) Stop(service.Service) error {
	w.stop()
	return nil
}

func obeyServiceManager(stop context.CancelFunc) {
	if runtime.GOOS != "windows" || service.Interactive() {
		return
	}
	if managed, err := service.New(windowsService{stop}, &service.Config{Name: "nodegate"}); err == nil {
		go managed.Run() //nolint:errcheck // Then the manager ends the process.
	}
}
