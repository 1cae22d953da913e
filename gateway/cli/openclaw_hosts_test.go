//go:build netns && openclaw

package cli

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

var stayTime = flag.Duration("stay", 5*time.Minute, "how long each of OpenClaw's hosts must stay connected")

// The releases that "make test-openclaw" installs. The old one speaks protocol 3, and
// takes no setup code.
const (
	newRelease = "2026.9.6"
	oldRelease = "2026.5.7"
)

// hostPatience covers the start of a host, and its longest pause between two attempts.
const hostPatience = 4 * time.Minute

// realHost is OpenClaw's own node host and a gateway, on a machine of their own.
type realHost struct {
	*machine
	release  string
	operator *Gateway
	gateway  *program
	host     *program
	id       string
}

func TestRealOpenClawHosts(t *testing.T) {
	for _, c := range []struct {
		release, way string
		pair         func(*realHost) (flags string)
	}{
		{newRelease, "approval", (*realHost).pairByApproval},
		{newRelease, "setup code", (*realHost).pairByCode},
		{oldRelease, "approval", (*realHost).pairByApproval},
	} {
		t.Run(c.release+" by "+c.way, func(t *testing.T) {
			t.Parallel()
			h := &realHost{machine: newMachine(t, "claw"), release: c.release}
			h.operator = &Gateway{T: t, Operator: api.Local(config.Home(h.home).Socket())}
			h.gateway = h.serve("--bind loopback")
			flags := c.pair(h)
			connectedAt := h.describe().ConnectedAt
			Equal(t, "it is held to TLS", h.describe().TLSOnly, true)

			h.runsOnlyOnceGranted()
			h.reportsHowProgramsEnd()
			h.cancels()
			h.fetchesAFile()
			h.keepsItsOwnGuard()
			time.Sleep(time.Until(time.UnixMilli(connectedAt).Add(*stayTime)))
			Equal(t, "the time of its connection", h.describe().ConnectedAt, connectedAt)
			Lacks(t, h.sh("nodegate events --limit 1000"), "malformed", "matches no system.run")

			h.gateway.stop(syscall.SIGTERM)
			h.gateway = h.serve("--bind loopback")
			h.awaitConnected(true)
			h.stopHost()
			h.awaitConnected(false)
			h.startHost(flags)
			h.awaitConnected(true)
			h.expectRun("-- /bin/echo back", 0, "back\n")
			h.operator.Pending(0)

			h.sh("nodegate nodes revoke " + h.id)
			Equal(t, "connected nodes", Do(h.operator, api.GetStatus, api.None{}).Connected, 0)
			h.host.await("device removed")
			h.host.await("device token mismatch")
			Equal(t, "connected nodes after its retry", Do(h.operator, api.GetStatus, api.None{}).Connected, 0)
		})
	}
}

func (h *realHost) startHost(flags string) {
	installed := os.Getenv("NODEGATE_TEST_OPENCLAW")
	if installed == "" {
		h.t.Fatal(`NODEGATE_TEST_OPENCLAW is not set: run "make test-openclaw"`)
	}
	cmd := h.command(fmt.Sprintf(`cd && exec env -i HOME="$HOME" PATH='%s':/usr/bin:/bin '%s' node run %s`,
		filepath.Join(installed, "node/bin"), filepath.Join(installed, h.release, "node_modules/.bin/openclaw"), flags))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // The program is a launcher, which has children.
	cmd.WaitDelay = time.Second
	h.host = start(h.t, cmd)
	h.t.Cleanup(h.stopHost)
}

func (h *realHost) stopHost() {
	if h.host.ProcessState == nil {
		_ = syscall.Kill(-h.host.Process.Pid, syscall.SIGKILL)
		_ = h.host.Wait()
	}
}

func (h *realHost) awaitHost(what string, holds func() bool) {
	h.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(250 * time.Millisecond) {
		if time.Since(began) > hostPatience {
			h.t.Fatalf("waited in vain until %s", what)
		}
	}
}

func (h *realHost) awaitConnected(want bool) {
	h.t.Helper()
	h.awaitHost(fmt.Sprint("connected is ", want), func() bool {
		list, _ := Try(h.operator, api.ListNodes, api.None{}) // The first call after a restart may fail.
		if len(list.Nodes) == 0 {
			return false
		}
		h.id = list.Nodes[0].NodeID
		return list.Nodes[0].Connected == want
	})
}

func (h *realHost) describe() api.Node {
	return Do(h.operator, api.Describe, api.NodeParams{Node: h.id}).Node
}

func (h *realHost) pairByApproval() string {
	status := Do(h.operator, api.GetStatus, api.None{})
	flags := fmt.Sprintf("--host 127.0.0.1 --port %d --tls --tls-fingerprint %s", status.Port, status.Fingerprint)
	h.startHost(flags)
	h.awaitHost("the host asks to pair", func() bool { return Do(h.operator, api.GetStatus, api.None{}).Pending > 0 })
	time.Sleep(20 * time.Second) // The operator is slower than the 15 s that a host waits for an answer.
	h.approve()
	h.awaitConnected(true)
	return flags
}

// pairByCode uses the command that the gateway suggests. By the host's restart, its code is
// spent and has expired.
func (h *realHost) pairByCode() string {
	flags := find(`openclaw node run (.*)`, h.sh("nodegate nodes invite --openclaw --address 127.0.0.1 --ttl 4m"))
	h.startHost(flags)
	h.awaitConnected(true)
	return flags
}

// expectRun checks the status and the output of "nodegate nodes run".
func (h *realHost) expectRun(args string, status int, texts ...string) {
	h.t.Helper()
	output, err := h.try("nodegate nodes run --node " + h.id + " " + args)
	got := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	}
	output = output[max(0, len(output)-1000):]
	if got != status {
		h.t.Errorf("nodes run %s: the status is %d, want %d: %s", args, got, status, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			h.t.Errorf("nodes run %s: want %q in: %s", args, text, output)
		}
	}
}

func (h *realHost) setGuard(security string) {
	h.sh(fmt.Sprintf(`echo '{version: 1, defaults: {security: %q, ask: "off"}}' | nodegate nodes approvals set --stdin --node %s`, security, h.id))
}

func (h *realHost) runsOnlyOnceGranted() {
	Contains(h.t, h.sh("nodegate nodes which --node "+h.id+" sh"), "/bin/sh")
	h.sh("nodegate nodes grant " + h.id + " '*'") // That leaves out what needs its name.
	h.expectRun("-- /bin/touch ~/ran", cmdline.StatusOfOurs, `"system.run" is not granted`)
	h.sh("test ! -e ~/ran && nodegate nodes grant " + h.id + " system.run system.execApprovals.set")
	if h.release == oldRelease {
		h.expectRun("-- /bin/touch ~/ran", cmdline.StatusOfOurs, "SYSTEM_RUN_D", "the node's own guard")
		h.setGuard("full")
	}
	h.expectRun("-- /bin/touch ~/ran", 0)
	h.sh("test -e ~/ran")
}

func (h *realHost) reportsHowProgramsEnd() {
	h.expectRun(`--cwd /usr -- /bin/sh -c 'pwd; echo "é 😀" >&2; exit 3'`, 3, "/usr\n", "é 😀\n")
	h.await("nodegate events", "code 3)")
	h.expectRun("--env COLOUR=red -- /usr/bin/printenv COLOUR", 0, "red\n")
	h.expectRun("-- /no/such/program", cmdline.StatusOfOurs, "ENOENT")
	h.expectRun(`-- /bin/sh -c 'kill -9 $$'`, cmdline.StatusOfOurs, "ended by a signal")
	h.expectRun("--command-timeout 1s -- /bin/sleep 60", cmdline.StatusOfOurs, "run timed out")
	h.expectRun("--invoke-timeout 1s -- /bin/sleep 5", cmdline.StatusOfOurs, "did not answer within 1s")
	h.expectRun("-- /usr/bin/seq 30000", 0, "\n30000\n")
	h.expectRun("-- /usr/bin/seq 100000", cmdline.StatusOfOurs, "the output is incomplete")
	h.expectRun(`-- /usr/bin/printf 'a\377'`, cmdline.StatusOfOurs, "the output is damaged")
	h.expectRun("--stdin -- /bin/cat </dev/null", cmdline.StatusOfOurs, "stream")
	h.expectRun("-- /bin/sleep 35", 0) // That outlasts the protocol's default timeout.
}

func (h *realHost) cancels() {
	cli := h.start("nodegate nodes run --node " + h.id + ` -- /bin/sh -c "echo \$\$ >$HOME/pid; exec sleep 20"`)
	pid := strings.TrimSpace(h.await("cat ~/pid 2>/dev/null", "\n"))
	cli.stop(syscall.SIGINT)
	if h.release == oldRelease {
		Contains(h.t, cli.String(), "cannot stop a command")
		h.sh("kill " + pid)
		return
	}
	Contains(h.t, cli.String(), "was asked to stop the command, which OpenClaw's nodes do not confirm")
	time.Sleep(10 * time.Second)
	h.sh("! kill -0 " + pid)
}

func (h *realHost) keepsItsOwnGuard() {
	h.setGuard("deny")
	h.expectRun("-- /bin/echo hello", cmdline.StatusOfOurs, "SYSTEM_RUN_D", "nodes approvals allowlist add --enable")
	h.await("nodegate events", "Exec denied")
	h.sh("nodegate nodes approvals allowlist add --enable --node " + h.id + ` "$(realpath /bin/echo)"`)
	h.expectRun(`-- "$(realpath /bin/echo)" hello`, 0, "hello\n")
	h.expectRun("-- /usr/bin/id", cmdline.StatusOfOurs, "SYSTEM_RUN_DENIED")
	_, err := h.operator.Invoke(api.InvokeParams{
		Node: h.id, Command: "system.run", Params: []byte(`{"command":["/usr/bin/id"],"approved":true,"approvalDecision":"allow-always"}`),
	})()
	Fails(h.t, err, "SYSTEM_RUN_DENIED")
	h.sh("nodegate nodes approvals allowlist remove --node " + h.id + ` "$(realpath /bin/echo)"`)
	h.expectRun(`-- "$(realpath /bin/echo)" hello`, cmdline.StatusOfOurs, "SYSTEM_RUN_DENIED")
	h.setGuard("full")
}

// fetchesAFile needs the gateway to acknowledge the host's heartbeats.
func (h *realHost) fetchesAFile() {
	if h.release == oldRelease {
		return
	}
	h.sh("echo hello >~/fetched")
	Contains(h.t, h.sh("nodegate nodes invoke --node "+h.id+` --command file.fetch --params "{\"path\":\"$HOME/fetched\"}"`), "aGVsbG8K")
	Contains(h.t, h.sh("nodegate nodes describe "+h.id), "granted (dangerous)")
	output, _ := h.try("nodegate nodes cp ~/fetched " + h.id + ":/copy")
	Contains(h.t, output, "does not work with an OpenClaw node")
	output, _ = h.try("echo | nodegate nodes run --stdin --node " + h.id + " -- /bin/cat")
	Contains(h.t, output, "no OpenClaw node can")
}
