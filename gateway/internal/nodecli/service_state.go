package nodecli

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/kardianos/service"
)

// A service counts as started once it has stayed up for so many looks. A
// manager reports a start as soon as the process exists.
const (
	serviceLooks = 12
	serviceGap   = 250 * time.Millisecond
)

// The words of "service status".
const (
	serviceRunning = "running"
	serviceStopped = "stopped"
	serviceFailing = "failing"
	serviceUnknown = "unknown"
)

type serviceState struct {
	word string
	// Only systemd tells these.
	pid       string
	restarted bool
}

func usesSystemd(managed service.Service) bool { return managed.Platform() == "linux-systemd" }

func systemctl(ctx context.Context, managed service.Service, args ...string) *exec.Cmd {
	if forThisUser() {
		args = append(args, "--user")
	}
	return exec.CommandContext(ctx, "systemctl", append(args, managed.String()+".service")...)
}

func lookAtService(ctx context.Context, managed service.Service) (serviceState, error) {
	if usesSystemd(managed) {
		return lookAtUnit(ctx, managed)
	}
	if usesSysV(managed) && lacksInitScript(managed) {
		return serviceState{}, service.ErrNotInstalled
	}
	switch status, err := managed.Status(); {
	case err != nil:
		return serviceState{}, err
	case status == service.StatusRunning:
		return serviceState{word: serviceRunning}, nil
	case status == service.StatusStopped:
		return serviceState{word: serviceStopped}, nil
	default:
		return serviceState{word: serviceUnknown}, nil
	}
}

// lookAtUnit asks systemd itself, since the library takes the wait between two
// failed starts for running.
func lookAtUnit(ctx context.Context, managed service.Service) (serviceState, error) {
	output, err := systemctl(ctx, managed, "show", "--property=LoadState,ActiveState,SubState,MainPID,NRestarts").CombinedOutput()
	if err != nil {
		return serviceState{}, fmt.Errorf("cannot ask systemd: %w: %s", err, strings.TrimSpace(string(output)))
	}
	properties := map[string]string{}
	for line := range strings.Lines(string(output)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		properties[name] = value
	}
	state := serviceState{word: serviceStopped, pid: properties["MainPID"], restarted: properties["NRestarts"] != "0"}
	switch active := properties["ActiveState"]; {
	case properties["LoadState"] == "not-found":
		return state, service.ErrNotInstalled
	case active == "failed" || strings.HasPrefix(properties["SubState"], "auto-restart"):
		state.word = serviceFailing
	case active == "active" || active == "reloading":
		state.word = serviceRunning
	case active == "activating":
		state.word = serviceUnknown
	}
	return state, nil
}

// watchService returns the word for a service that should be up. It is failing
// if it ends, or its process changes, while it is watched.
func watchService(ctx context.Context, managed service.Service) (string, error) {
	var last serviceState
	for range serviceLooks {
		select {
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case <-time.After(serviceGap):
		}
		state, err := lookAtService(ctx, managed)
		if err != nil {
			return "", err
		}
		if state.word == serviceFailing || last.word == serviceRunning && state != last {
			return serviceFailing, nil
		}
		last = state
	}
	return last.word, nil
}

// serviceCause returns how a service last ended and what it printed, or else
// how to find that out.
func (c *Commands) serviceCause(ctx context.Context, managed service.Service) string {
	if usesSystemd(managed) {
		// Its exit status is not 0 for a unit that is not running.
		output, _ := systemctl(ctx, managed, "status", "--no-pager", "--full", "--lines=15").Output()
		if len(output) > 0 {
			return strings.TrimSpace(string(output))
		}
	}
	run := strconv.Quote(c.Program + " node")
	if c.HasGateway {
		run = strconv.Quote(c.Program+" serve") + " or " + run
	}
	return "To see why, run " + run + " in a terminal, with the service's arguments."
}
