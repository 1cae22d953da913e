//go:build linux

package cli

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// copyRig is a gateway and a node host that offers a folder, each a process.
type copyRig struct {
	*binary
	node          *exec.Cmd
	nodeHome      config.Home
	token, folder string
}

func newCopyRig(t *testing.T, folder string) *copyRig {
	r := &copyRig{binary: serveBinary(t, TempHome(t), ""), nodeHome: TempHome(t), folder: folder}
	r.token = r.Add("pi", "file.get", "file.put")
	r.startNode()
	r.T.Cleanup(r.killNode)
	return r
}

func (r *copyRig) startNode() {
	r.node = exec.Command("nodegate", "node", "--home", string(r.nodeHome), "--node-id", "pi", "--token", r.token, "--allow-files", r.folder, r.Address)
	Check(r.T, r.node.Start())
	Eventually(r.T, "the node is connected", func() bool { return Do(r.Gateway, api.Describe, api.NodeParams{Node: "pi"}).Connected })
}

func (r *copyRig) killNode() {
	_ = r.node.Process.Kill()
	_ = r.node.Wait()
}

func (r *copyRig) cp(source, destination string) *exec.Cmd {
	return exec.Command("nodegate", "--home", string(r.Config.Home), "nodes", "cp", source, destination)
}

func TestKilledCopyLeavesTheOldFileOrTheNew(t *testing.T) {
	here, there, old, content := t.TempDir(), t.TempDir(), []byte("old"), make([]byte, 24<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	r, random := newCopyRig(t, there), rand.New(rand.NewPCG(1, 2))
	kills := []func(copying *exec.Cmd){
		func(copying *exec.Cmd) { _ = copying.Process.Kill() },
		func(copying *exec.Cmd) { _ = copying.Process.Signal(os.Interrupt) },
		func(*exec.Cmd) {
			r.killNode()
			Eventually(t, "the node is gone", func() bool { return !Do(r.Gateway, api.Describe, api.NodeParams{Node: "pi"}).Connected })
			r.startNode()
		},
		func(*exec.Cmd) {
			r.kill()
			r.killNode() // The next gateway has another port.
			r.binary = serveBinary(t, r.Config.Home, "")
			r.startNode()
		},
	}
	for _, way := range []struct{ from, to, source, destination string }{
		{here, there, filepath.Join(here, "source"), "pi:copy"},
		{there, here, "pi:source", filepath.Join(here, "copy")},
	} {
		Check(t, os.WriteFile(filepath.Join(way.from, "source"), content, 0o600))
		began := time.Now()
		output, err := r.cp(way.source, way.destination).CombinedOutput()
		Contains(t, string(output), "copy (25165824 bytes)")
		Check(t, err)
		whole, path := time.Since(began), filepath.Join(way.to, "copy")
		for round := range 3 * len(kills) {
			Check(t, os.WriteFile(path, old, 0o600))
			copying := r.cp(way.source, way.destination)
			Check(t, copying.Start())
			time.Sleep(time.Duration(random.Int64N(int64(whole))))
			kills[round%len(kills)](copying)
			succeeded := copying.Wait() == nil
			got, err := os.ReadFile(path)
			Check(t, err)
			if !bytes.Equal(got, content) && (succeeded || !bytes.Equal(got, old)) {
				t.Fatalf("round %d to %s (succeeded: %v) left %d bytes", round, way.destination, succeeded, len(got))
			}
		}
		Check(t, r.cp(way.source, way.destination).Run())
		litter, err := filepath.Glob(filepath.Join(way.to, ".*"))
		Check(t, err)
		Equal(t, "litter", litter, nil)
	}
}
