//go:build unix

package nodehost

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// valve runs until the file "go" exists. It notes its start, its trap and its end.
const valve = `#!/bin/sh
cd "$(dirname "$0")/.."
trap 'echo closing; echo closed >> notes; exit 0' TERM
echo open >> notes
until [ -e go ]; do sleep 0.2; done
echo done >> notes
`

// scripted plays the gateway to a host.
type scripted struct {
	t        *testing.T
	dir      string
	listener *net.TCPListener
	conn     net.Conn
	lines    *bufio.Reader
	stopHost func()
}

func startScripted(t *testing.T) *scripted {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	home := TempHome(t)
	Check(t, os.MkdirAll(home.Path("commands"), 0o700))
	flood := "#!/bin/sh\ntrap 'echo closing; echo closed >&2; exit' TERM\nyes\n"
	for name, text := range map[string]string{"valve": valve, "flood": flood} {
		Check(t, os.WriteFile(filepath.Join(home.Path("commands"), name), []byte(text), 0o700))
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		options := Options{Home: home, Address: listener.Addr().String(), Token: "token", Plaintext: true, AllowRun: []string{"*"}}
		if err := Run(ctx, options, zap.NewNop()); err != nil {
			t.Error(err)
		}
	})
	g := &scripted{t: t, dir: filepath.Dir(home.Path("commands")), listener: listener}
	g.stopHost = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(g.stopHost)
	g.accept()
	return g
}

func (g *scripted) accept() {
	Check(g.t, g.listener.SetDeadline(time.Now().Add(Patience)))
	conn, err := g.listener.Accept()
	Check(g.t, err)
	g.t.Cleanup(func() { _ = conn.Close() })
	g.conn, g.lines = conn, bufio.NewReader(conn)
	Contains(g.t, g.await("hello").String(), `"features":["cancel","readings","stream"]`, `"workTimeMs":600000`)
	g.send(Object{"type": "hello-ok", "features": []string{"cancel"}})
}

func (g *scripted) send(frame Object) {
	_, err := fmt.Fprintln(g.conn, frame)
	Check(g.t, err)
}

func (g *scripted) await(frameType string) Object {
	g.t.Helper()
	Check(g.t, g.conn.SetDeadline(time.Now().Add(Patience)))
	for {
		line, err := g.lines.ReadBytes('\n')
		Check(g.t, err)
		var frame Object
		Check(g.t, json.Unmarshal(line, &frame))
		if frame.Text("type") == frameType {
			return frame
		}
	}
}

func (g *scripted) invoke(id any, command string) {
	params := Object{"command": []string{filepath.Join(g.dir, "commands", "valve")}}
	g.send(Object{"type": "invoke", "id": fmt.Sprint(id), "command": command, "paramsJSON": params.String()})
}

func (g *scripted) notes() string {
	text, _ := os.ReadFile(filepath.Join(g.dir, "notes"))
	return strings.Join(strings.Fields(string(text)), " ")
}

func (g *scripted) awaitOpen(count int) {
	Eventually(g.t, "the scripts start", func() bool { return strings.Count(g.notes(), "open") >= count })
}

func (g *scripted) letFinish() { Check(g.t, os.WriteFile(filepath.Join(g.dir, "go"), nil, 0o600)) }

func TestStopping(t *testing.T) {
	for _, command := range []string{"valve", "system.run"} {
		open := func(t *testing.T) *scripted {
			g := startScripted(t)
			g.invoke(1, command)
			g.awaitOpen(1)
			return g
		}
		t.Run("a cancel is confirmed after the trap of "+command, func(t *testing.T) {
			g := open(t)
			g.send(Object{"type": "cancel", "id": "1"})
			Equal(t, "the code", g.await("invoke-res").Text("error.code"), "ABORTED")
			Equal(t, "the notes", g.notes(), "open closed")
		})
		t.Run("the host waits for the trap of "+command, func(t *testing.T) {
			g := open(t)
			g.stopHost()
			Equal(t, "the notes", g.notes(), "open closed")
		})
		t.Run("a lost connection does not stop "+command, func(t *testing.T) {
			g := open(t)
			Check(t, g.conn.Close())
			g.accept()
			g.letFinish()
			Eventually(t, "it finishes", func() bool { return g.notes() == "open done" })
		})
	}
}

func TestTimeoutIsNoSuccessWhateverTheTrapSays(t *testing.T) {
	params := runParams{Command: []string{"sh", "-c", "trap 'exit 0' TERM; while :; do sleep 0.05; done"}, TimeoutMs: 200}
	result := execute(t.Context(), "sh", nil, params, nil, func() {})
	Equal(t, "timedOut and success", []bool{result.TimedOut, result.Success}, []bool{true, false})
}

func TestFloodIsStoppedAndItsTrapMayPrint(t *testing.T) {
	g := startScripted(t)
	g.invoke(1, "flood")
	Contains(t, g.await("invoke-res").Text("error.message"), "more than 140 MiB", "closed")
}

func TestAbandonedInvokesNeverStart(t *testing.T) {
	const invokes = 300
	g := startScripted(t)
	for id := range invokes {
		g.invoke(id, "valve")
	}
	g.awaitOpen(maxRunning)
	for _, command := range []string{"device.info", "system.which"} {
		g.invoke(command, command)
		Equal(t, "the answer", g.await("invoke-res").Text("id"), command)
	}
	for id := range invokes {
		g.send(Object{"type": "abandon", "id": fmt.Sprint(id)})
	}
	for range invokes - maxRunning {
		Equal(t, "the code", g.await("invoke-res").Text("error.code"), "ABORTED")
	}
	g.letFinish()
	for range maxRunning {
		Equal(t, "the code", g.await("invoke-res").Text("error.code"), "")
	}
	g.invoke("last", "valve")
	Equal(t, "the answer", g.await("invoke-res").Text("id"), "last")
	Equal(t, "the scripts that started", strings.Count(g.notes(), "open"), maxRunning+1)
}

func TestOnlyALostCallerLimitsAStreamedProgram(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lost := make(chan struct{})
		ctx, release := limitOrphan(t.Context(), lost)
		defer release()
		time.Sleep(100 * time.Hour)
		close(lost)
		began := time.Now()
		<-ctx.Done()
		if took := time.Since(began); took != orphanTime {
			t.Errorf("it was stopped %v after the loss, want %v", took, orphanTime)
		}
	})
}
