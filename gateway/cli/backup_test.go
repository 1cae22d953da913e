package cli

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestBackupUnderLoadRestores(t *testing.T) {
	g := Start(t)
	tokens := map[string]string{}
	for i := range 50 {
		tokens[fmt.Sprint("node-", i)] = g.Add(fmt.Sprint("node-", i))
	}
	var load sync.WaitGroup
	load.Go(func() {
		for i := range 200 {
			_, _ = Try(g, api.Add, api.AddParams{NodeID: fmt.Sprint("meanwhile-", i)})
		}
	})
	file := filepath.Join(t.TempDir(), "backup.tar.gz")
	_, err := begin(g, "backup "+file)()
	load.Wait()
	Check(t, err)

	restored := Start(t, func(c *config.Config) { Check(t, exec.Command("tar", "-xzf", file, "-C", string(c.Home)).Run()) })
	Equal(t, "the fingerprint", restored.Status.Fingerprint, g.Status.Fingerprint)
	for id, token := range tokens {
		restored.Dial().TLS().Enter(id, token)
	}
}

func TestMetricsHaveNoLabelFromOutside(t *testing.T) {
	g := Start(t)
	n := g.Connect("made-up-id")
	n.Call("health", nil)
	n.Refused("FORBIDDEN", "made.up", nil)
	n.Say("main", "hello")
	response, err := http.Get(g.Status.Control + "/metrics")
	Check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Check(t, err)
	Contains(t, string(text), "nodegate_nodes_online 1", `nodegate_refusals_total{reason="forbidden"} 1`,
		`nodegate_rpcs_total{method="health"} 1`, `nodegate_rpc_duration_seconds_count{method="chat.send"} 1`, `nodegate_runs_total{state="error"} 1`)
	Lacks(t, string(text), "made.up", "made-up")
}
