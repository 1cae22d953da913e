//go:build unix

package nodecli

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/kardianos/service"

	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// standInUnit installs nothing, so that the test leaves the machine's units alone.
type standInUnit struct{ service.Service }

func (standInUnit) Install() error   { return nil }
func (standInUnit) Start() error     { return nil }
func (standInUnit) Platform() string { return "linux-systemd" }
func (standInUnit) String() string   { return "nodegate" }

func TestAFailingServiceGivesItsCause(t *testing.T) {
	const cause = "port 18790 is in use"
	for name, c := range map[string]struct{ properties, word string }{
		"healthy":            {"ActiveState=active SubState=running MainPID=7 NRestarts=0", serviceRunning},
		"between two starts": {"ActiveState=activating SubState=auto-restart MainPID=0 NRestarts=4", serviceFailing},
		"up for a moment":    {"ActiveState=active SubState=running MainPID=$$ NRestarts=4", serviceFailing},
		"given up":           {"ActiveState=failed SubState=failed MainPID=0 NRestarts=0", serviceFailing},
		"stopped":            {"ActiveState=inactive SubState=dead MainPID=0 NRestarts=0", serviceStopped},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			script := "#!/bin/sh\nif [ $1 = status ]; then echo " + cause + "; exit 3; fi\nprintf '%s\\n' LoadState=loaded " + c.properties
			Check(t, os.WriteFile(filepath.Join(dir, "systemctl"), []byte(script), 0o700))
			t.Setenv("PATH", dir)
			var printed bytes.Buffer
			line := &Commands{Output: &cmdline.Output{Stdout: &printed, Stderr: &printed}}

			err := line.showService(t.Context(), standInUnit{})
			Equal(t, "the status", printed.String(), c.word+"\n")
			if c.word == serviceFailing {
				Fails(t, err, cause)
			} else {
				Check(t, err)
			}

			err = line.installService(t.Context(), standInUnit{})
			if c.word == serviceRunning {
				Check(t, err)
			} else {
				Fails(t, err, cause)
				Lacks(t, printed.String(), "started")
			}
		})
	}
}

type unstartableUnit struct{ standInUnit }

func (unstartableUnit) Start() error { return errors.New("it was started") }

func TestAServiceForAnImageIsNotStarted(t *testing.T) {
	var printed bytes.Buffer
	line := &Commands{Output: &cmdline.Output{Stdout: &printed, Stderr: &printed}}
	Check(t, line.installForNextBoot(unstartableUnit{}))
	Contains(t, printed.String(), "starts at the next boot")
}
