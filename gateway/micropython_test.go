//go:build micropython

package gateway_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// board is the manual's program, running under MicroPython.
type board struct {
	t       *testing.T
	logPath string
}

func manualProgram(t *testing.T) string {
	program, err := os.ReadFile("../docs/guides/main.py")
	Check(t, err)
	return string(program)
}

// startBoard pairs the node and runs it. Changes are assignments that replace those of
// settings.py or of the program.
func startBoard(t *testing.T, g *Gateway, changes ...string) *board {
	program := manualProgram(t)
	settings := []string{
		`WIFI = ("name", "password")`,
		gatewayAt(g.Address),
		`NODE_ID = "esp32"`,
		fmt.Sprintf("TOKEN = %q", g.Add("esp32", "led")),
		fmt.Sprintf("FINGERPRINT = %q", g.Status.Fingerprint),
		"REPORT_SECONDS = 60",
	}
	for _, change := range changes {
		name, _, _ := strings.Cut(change, " ")
		Contains(t, program, name)
		program = regexp.MustCompile("(?m)^"+name+" = .*$").ReplaceAllLiteralString(program, change)
		settings = append(settings, change)
	}
	dir := t.TempDir()
	Check(t, os.WriteFile(filepath.Join(dir, "settings.py"), []byte(strings.Join(settings, "\n")), 0o600))
	Check(t, os.CopyFS(dir, os.DirFS("testdata/micropython")))
	Check(t, os.WriteFile(filepath.Join(dir, "main.py"), []byte(program), 0o600))

	b := &board{t: t, logPath: filepath.Join(dir, "log")}
	log, err := os.Create(b.logPath)
	Check(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), "micropython", "main.py")
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // The test's end has killed it.
		if t.Failed() {
			t.Logf("the board printed:\n%s", b.printed())
		}
	})
	return b
}

func gatewayAt(address string) string {
	host, port, _ := net.SplitHostPort(address)
	return fmt.Sprintf("GATEWAY = (%q, %s)", host, port)
}

func (b *board) printed() string {
	text, err := os.ReadFile(b.logPath)
	Check(b.t, err)
	return string(text)
}

func (b *board) awaitPrinted(text string, times int) {
	b.t.Helper()
	Eventually(b.t, "the board prints "+text, func() bool { return strings.Count(b.printed(), text) >= times })
}

func switchLED(g *Gateway, params string) (api.InvokeResult, error) {
	return Try(g, api.Invoke, api.InvokeParams{Node: "esp32", Command: "led", Params: []byte(params)})
}

func TestMicroPythonProgramIsShort(t *testing.T) {
	if lines := strings.Count(manualProgram(t), "\n"); lines == 0 || lines >= 80 {
		t.Errorf("the program has %d lines, want under 80", lines)
	}
}

func TestMicroPythonTakesCommandsAndReportsAcrossARestart(t *testing.T) {
	t.Parallel()
	g := Start(t)
	b := startBoard(t, g, "REPORT_SECONDS = 1")
	g.AwaitConnected("esp32", true)
	result, err := switchLED(g, `{"on":true}`)
	Check(t, err)
	Equal(t, "the result", string(result.Payload), `{"on": true}`)
	b.awaitPrinted("The pin is 1", 1)
	_, err = switchLED(g, `{}`)
	Fails(t, err, "KeyError")

	awaitReadingSince(g, time.Time{})
	Contains(t, b.printed(), "No reading")
	Lacks(t, b.printed(), "Trying again")
	g.AwaitLog(`"esp32" connected from 127.0.0.1 (TLS)`)

	g.Restart()
	restarted := time.Now()
	g.AwaitConnected("esp32", true)
	_, err = switchLED(g, `{"on":false}`)
	Check(t, err)
	b.awaitPrinted("The pin is 0", 1)
	awaitReadingSince(g, restarted)
}

func awaitReadingSince(g *Gateway, since time.Time) {
	g.T.Helper()
	var latest []api.Reading
	Eventually(g.T, "a reading is stored", func() bool {
		latest = Do(g, api.LatestReadings, api.ReadingsParams{Node: "esp32"}).Readings
		return len(latest) == 1 && latest[0].AtMs > since.UnixMilli()
	})
	Equal(g.T, "the reading", latest[0].Name+" "+string(latest[0].Value), `temperature {"celsius":21.5}`)
}

// The token is valid, so the gateway would admit the node if it were sent.
func TestMicroPythonKeepsItsTokenFromAnotherCertificate(t *testing.T) {
	t.Parallel()
	g := Start(t)
	b := startBoard(t, g, fmt.Sprintf("FINGERPRINT = %q", Start(t).Status.Fingerprint))
	b.awaitPrinted("does not match FINGERPRINT", 2)
	Lacks(t, g.Log(), `"esp32" connected`)
}

func TestMicroPythonAnswersPings(t *testing.T) {
	t.Parallel()
	g := Start(t)
	startBoard(t, g)
	g.AwaitConnected("esp32", true)
	time.Sleep(25 * time.Second) // The gateway pings after 30 s of silence.
	Eventually(t, "the gateway knows the round trip", func() bool {
		return Do(g, api.Describe, api.NodeParams{Node: "esp32"}).RoundTripMs > 0
	})
}

func TestMicroPythonReconnectsAfterASilentLoss(t *testing.T) {
	t.Parallel()
	g := Start(t)
	relay := startLossyRelay(t, g.Address)
	b := startBoard(t, g, gatewayAt(relay.Addr().String()), "QUIET_SECONDS = 3")
	g.AwaitConnected("esp32", true)
	time.Sleep(8 * time.Second) // Its own pings must keep a quiet link up.
	Lacks(t, b.printed(), "Trying again")

	relay.losses.Add(1)
	b.awaitPrinted("gone silent", 1)
	Eventually(t, "a command works again", func() bool {
		_, err := switchLED(g, `{"on":true}`)
		return err == nil
	})
}

// lossyRelay passes connections on. Raising losses makes those that are open drop all
// bytes from then on, with no sign to either side.
type lossyRelay struct {
	net.Listener
	losses atomic.Int64
}

func startLossyRelay(t *testing.T, target string) *lossyRelay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	r := &lossyRelay{Listener: listener}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			defer near.Close()
			far, err := net.Dial("tcp", target)
			if err != nil {
				return
			}
			defer far.Close()
			losses := r.losses.Load()
			running.Go(func() { r.pass(near, far, losses) })
			running.Go(func() { r.pass(far, near, losses) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return r
}

func (r *lossyRelay) pass(from io.Reader, to io.Writer, lossesAtStart int64) {
	buffer := make([]byte, 4096)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if r.losses.Load() == lossesAtStart {
			_, _ = to.Write(buffer[:n]) // The other direction's read sees a failure.
		}
	}
}
