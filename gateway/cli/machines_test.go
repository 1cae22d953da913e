//go:build netns

package cli

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// machine is a host of its own: its network, /run, /etc and host name are
// private. Making one needs root.
type machine struct {
	t    *testing.T
	pid  string
	home string
}

func newMachine(t *testing.T, name string) *machine {
	holder := start(t, exec.Command("unshare", "--net", "--mount", "--uts", "sh", "-ec", `
		mount -t tmpfs none /run; cp -a /etc /run/etc; mount --bind /run/etc /etc; rm -f /etc/resolv.conf
		echo nameserver 127.0.0.1 >/etc/resolv.conf; hostname "$0"; ip link set lo up; echo ready; exec sleep 3600`, name))
	holder.await("ready")
	return &machine{t: t, pid: fmt.Sprint(holder.Process.Pid), home: string(TempHome(t))}
}

// newLAN returns a switch.
func newLAN(t *testing.T) *machine {
	lan := newMachine(t, "switch")
	lan.sh("ip link add switch type bridge mcast_snooping 0 && ip link set switch up")
	return lan
}

// plug connects the machine to a switch.
func (m *machine) plug(lan *machine, device, address string) *machine {
	m.t.Helper()
	lan.sh(fmt.Sprintf("ip link add p%[1]s type veth peer name %[2]s netns %[1]s && ip link set p%[1]s master switch up", m.pid, device))
	m.sh(fmt.Sprintf("ip addr add %s dev %s && ip link set %[2]s up", address, device))
	return m
}

func (m *machine) command(script string) *exec.Cmd {
	cmd := exec.Command("nsenter", "--target", m.pid, "--net", "--mount", "--uts", "sh", "-c", script)
	cmd.Env = append(os.Environ(), "NODEGATE_HOME="+m.home, "HOME="+m.home, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (m *machine) try(script string) (string, error) {
	output, err := m.command(script).CombinedOutput()
	return string(output), err
}

func (m *machine) sh(script string) string {
	m.t.Helper()
	output, err := m.try(script)
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

// await repeats a script until it prints text, and returns its output.
func (m *machine) await(script, text string) (output string) {
	m.t.Helper()
	defer func() {
		if m.t.Failed() {
			m.t.Logf("%s last printed: %s", script, output)
		}
	}()
	Eventually(m.t, fmt.Sprintf("%s prints %q", script, text), func() bool {
		output, _ = m.try(script)
		return strings.Contains(output, text)
	})
	return output
}

func (m *machine) start(program string) *program { return start(m.t, m.command("exec "+program)) }

func (m *machine) serve(flags string) *program {
	m.t.Helper()
	gateway := m.start("nodegate serve " + flags)
	gateway.await("is listening")
	return gateway
}

func (m *machine) configure(settings string) {
	Check(m.t, os.WriteFile(m.home+"/config.json", []byte(settings), 0o600))
}

func (m *machine) approve() {
	m.t.Helper()
	m.sh("nodegate nodes approve " + m.await("nodegate nodes pending 2>/dev/null", "\tpair\t")[:8])
}

func (m *machine) startAvahi() {
	m.sh("mkdir -p /run/dbus")
	m.start("dbus-daemon --system --nofork --nopidfile --print-address").await("unix:")
	m.start("avahi-daemon --no-chroot --no-drop-root --no-rlimits").await("startup complete")
}

// program is a process that ends with the test.
type program struct {
	*exec.Cmd
	t *testing.T

	mu     sync.Mutex
	output bytes.Buffer
}

func start(t *testing.T, cmd *exec.Cmd) *program {
	p := &program{Cmd: cmd, t: t}
	cmd.Stdout, cmd.Stderr = p, p
	Check(t, cmd.Start())
	t.Cleanup(func() {
		if p.stop(syscall.SIGKILL); t.Failed() {
			t.Logf("%s:\n%.6000s", cmd.Args[len(cmd.Args)-1], p)
		}
	})
	return p
}

func (p *program) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

func (p *program) String() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func (p *program) await(text string) {
	p.t.Helper()
	Eventually(p.t, "a program prints "+text, func() bool { return strings.Contains(p.String(), text) })
}

func (p *program) stop(signal os.Signal) {
	_ = p.Process.Signal(signal)
	_ = p.Wait()
}
