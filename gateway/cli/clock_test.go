//go:build netns && soak

package cli

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// settableClock builds nodegate with a wall clock that is off by the duration
// in a file. Linux has no namespace for that clock, and Go reads it without libc.
func settableClock(t *testing.T) (dir string, set func(time.Duration)) {
	dir = t.TempDir()
	root, err := exec.Command("go", "env", "GOROOT").Output()
	Check(t, err)
	// An overlay would be refused for a toolchain in the module cache.
	toolchain := t.TempDir()
	Check(t, os.CopyFS(toolchain, os.DirFS(strings.TrimSpace(string(root)))))
	original := filepath.Join(toolchain, "src", "time", "time.go")
	source, err := os.ReadFile(original)
	Check(t, err)
	patched := strings.Replace(string(source), "runtimeNow()\n\tif mono", "runtimeNow()\n\tsec += shift\n\tif mono", 1) + `
var shift int64
func readShift() {
	text, _ := readFile("shift")
	if d, err := ParseDuration(string(text)); err == nil { shift = int64(d / Second) }
}
func init() { readShift(); go func() { for { Sleep(Millisecond); readShift() } }() }`
	Check(t, os.WriteFile(original, []byte(patched), 0o600))
	build := exec.Command(filepath.Join(toolchain, "bin", "go"), "build", "-trimpath", "-o", dir, "../../cmd/nodegate")
	build.Env = append(os.Environ(), "GOROOT="+toolchain, "GOTOOLCHAIN=local")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return dir, func(d time.Duration) {
		Check(t, os.WriteFile(filepath.Join(dir, "shift"), []byte(d.String()), 0o600))
		time.Sleep(1500 * time.Millisecond) // Past a sweep.
	}
}

func TestSoakClockJumps(t *testing.T) {
	dir, setClock := settableClock(t)
	home, prelude := TempHome(t), fmt.Sprintf(`cd %q; PATH="$PWD:$PATH";`, dir)
	to1970 := time.Until(time.Unix(10, 0))
	setClock(to1970)
	b := serveBinary(t, home, prelude)
	steady, tokens := b.Connect("steady"), map[string]string{}
	Equal(t, "the gateway's year", time.UnixMilli(Do(b.Gateway, api.ListEvents, api.EventsParams{}).Events[0].TS).UTC().Year(), 1970)

	for i, shift := range []time.Duration{0, time.Hour, -time.Hour, to1970} {
		id, n := fmt.Sprint("node-", i), b.Dial()
		n.Send(Object{"type": "pair-request", "nodeId": id})
		b.Pending(1)
		setClock(shift)
		b.Approve()
		tokens[id] = n.Expect("pair-ok").Text("token")
		steady.Call("health", nil)
	}

	b.kill()
	b = serveBinary(t, home, prelude)
	certificate, err := os.ReadFile(home.Certificate("bridge"))
	Check(t, err)
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(certificate)
	for id, token := range tokens {
		conn, err := tls.Dial("tcp", b.Address, &tls.Config{RootCAs: trusted, ServerName: "localhost"})
		Check(t, err)
		NewNode(t, conn).Enter(id, token)
	}
}
