//go:build netns

package cli

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// house is the network in which a guide is followed.
type house struct {
	t   *testing.T
	lan *machine
	// computers are by the names that the guides' code blocks use.
	computers map[string]*computer
	// usb is a folder that every computer has as /media/usb.
	usb string
	// printed is the output of all blocks so far.
	printed string
}

func newHouse(t *testing.T) *house {
	t.Parallel()
	return &house{t: t, lan: newLAN(t), computers: map[string]*computer{}, usb: t.TempDir()}
}

// computer is a machine with its own processes, an ordinary user, and an SD card.
type computer struct {
	*machine
	// card is a folder that the computer has as /run/card. It holds home/, bin/ and the services' logs.
	card  string
	power *program
}

// released returns the path of a program that "make build" has built.
func released(t *testing.T, name string) string {
	path, err := filepath.Abs("../../.build/" + name)
	Check(t, err)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf(`%v: run "make test-guides"`, err)
	}
	return path
}

// newCard returns a freshly flashed card, with nodegate and the stand-ins on its PATH.
func (h *house) newCard() string {
	card := h.t.TempDir()
	Check(h.t, os.Mkdir(card+"/home", 0o700))
	Check(h.t, os.CopyFS(card+"/bin", os.DirFS("testdata/stand-ins")))
	Check(h.t, os.WriteFile(card+"/view.jpg", Photo(64, 48), 0o600))
	for _, name := range []string{"nodegate", "nodegate-node"} {
		Check(h.t, os.Symlink(released(h.t, name), card+"/bin/"+name))
	}
	return card
}

// add boots a computer with a new card, for the code blocks that carry that name.
func (h *house) add(name, hostName, address string) *computer {
	h.computers[name] = h.boot(h.newCard(), hostName, address)
	return h.computers[name]
}

// firstProcess sets a computer up and then reaps its orphans. When it ends, so does all that runs there.
const firstProcess = `
	hostname "$1"; ip link set lo up
	mount -t tmpfs none /run; mkdir -p /run/card /run/systemd/system; mount --bind "$2" /run/card
	mount -t tmpfs none /media; mkdir /media/usb; mount --bind "$3" /media/usb
	mount -t tmpfs none /sys/bus; mkdir -p /sys/bus/w1/devices/28-01; echo 21500 >/sys/bus/w1/devices/28-01/temperature
	echo ready; sleep 3600 & wait`

func (h *house) boot(card, hostName, address string) *computer {
	power := start(h.t, exec.Command("unshare", "--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child",
		"sh", "-ec", firstProcess, "sh", hostName, card, h.usb, "the first process of "+hostName))
	power.await("ready")
	c := &computer{machine: &machine{t: h.t, pid: fmt.Sprint(power.Process.Pid)}, card: card, power: power}
	c.plug(h.lan, "eth0", address+"/24")
	h.t.Cleanup(c.showLogsOfAFailure)
	c.run("systemctl --user default")
	return c
}

func (c *computer) showLogsOfAFailure() {
	if !c.t.Failed() {
		return
	}
	logs, _ := filepath.Glob(c.card + "/*.log")
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		c.t.Logf("the end of %s:\n%s", path, text[max(0, len(text)-3000):])
	}
}

// cutPower kills everything that runs on the computer.
func (c *computer) cutPower() { c.power.stop(syscall.SIGKILL) }

// asUser returns a command that the computer's user runs in the home folder.
func (c *computer) asUser(args ...string) *exec.Cmd {
	enter := []string{
		"--target", c.pid, "--net", "--mount", "--uts", "--pid=/proc/" + c.pid + "/ns/pid_for_children",
		"unshare", "--map-user=1000", "--map-group=1000", "--wd=/run/card/home",
	}
	cmd := exec.Command("nsenter", append(enter, args...)...)
	cmd.Env = []string{"HOME=/run/card/home", "PATH=/run/card/bin:" + os.Getenv("PATH"), "SHELL=/bin/sh", "TERM=dumb", "LANG=C.UTF-8"}
	return cmd
}

// run runs a script of the test's own, and returns its output.
func (c *computer) run(script string) string {
	c.t.Helper()
	output, err := c.asUser("sh", "-ec", script).CombinedOutput()
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (c *computer) awaitCount(script, text string, count int) {
	c.t.Helper()
	Eventually(c.t, fmt.Sprintf("%s prints %q %d times", script, text, count), func() bool {
		return strings.Count(c.run(script), text) == count
	})
}

func (c *computer) homePath(name string) string { return filepath.Join(c.card, "home", name) }

func (c *computer) read(name string) []byte {
	c.t.Helper()
	content, err := os.ReadFile(c.homePath(name))
	Check(c.t, err)
	return content
}

func (c *computer) save(name, content string) {
	c.t.Helper()
	Check(c.t, os.MkdirAll(filepath.Dir(c.homePath(name)), 0o700))
	Check(c.t, os.WriteFile(c.homePath(name), []byte(content), 0o600))
}

// socketOn calls net.Dial or net.Listen in a computer's network.
func socketOn[Socket any](c *computer, open func(network, address string) (Socket, error), address string) (socket Socket, err error) {
	network, err := os.Open("/proc/" + c.pid + "/ns/net")
	if err != nil {
		return socket, err
	}
	defer network.Close()
	var opening sync.WaitGroup
	opening.Go(func() {
		runtime.LockOSThread() // It stays locked, so the thread ends with this goroutine.
		if err = unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err == nil {
			socket, err = open("tcp", address)
		}
	})
	opening.Wait()
	return socket, err
}

// forward returns an address at which the test reaches the target as this computer would.
func (c *computer) forward(target string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(c.t, err)
	pass := func(from, to net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			defer near.Close()
			far, err := socketOn(c, net.Dial, target)
			if err != nil {
				c.t.Error(err)
				return
			}
			running.Go(func() { pass(near, far) })
			running.Go(func() { pass(far, near) })
		}
	})
	c.t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}
