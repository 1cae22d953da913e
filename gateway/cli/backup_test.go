package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

func TestBackupUnderLoadRestores(t *testing.T) {
	g := Start(t)
	tokens := map[string]string{}
	for i := range 50 {
		tokens[fmt.Sprint("node-", i)] = g.Add(fmt.Sprint("node-", i))
	}
	Do(g, api.Tag, api.TagParams{Node: "node-7", Tags: []string{"garden"}})
	g.Connect("porch").Call(report.Method, Object{"readings": []Object{{"name": "temperature", "value": 21.5}}})
	join, err := discovery.ParseJoinURL(Do(g, api.Invite, api.InviteParams{Uses: 2, Tags: []string{"garden"}}).URL)
	Check(t, err)
	var load sync.WaitGroup
	load.Go(func() {
		for i := range 200 {
			_, _ = Try(g, api.Add, api.AddParams{NodeID: fmt.Sprint("meanwhile-", i)})
		}
	})
	file := filepath.Join(t.TempDir(), "backup.tar.gz")
	_, err = begin(g, "backup "+file)()
	load.Wait()
	Check(t, err)

	restored := Start(t, func(c *config.Config) { Check(t, exec.Command("tar", "-xzf", file, "-C", string(c.Home)).Run()) })
	Equal(t, "the fingerprint", restored.Status.Fingerprint, g.Status.Fingerprint)
	Contains(t, JSON(Do(restored, api.ReadingHistory, api.ReadingHistoryParams{ReadingsParams: api.ReadingsParams{Node: "porch"}})), "21.5")
	for id, token := range tokens {
		restored.Dial().TLS().Enter(id, token)
	}
	invited := restored.Dial().TLS()
	invited.Send(Object{"type": "pair-request", "nodeId": "invited", "invite": join.Secret})
	invited.Expect("pair-ok")
	Equal(t, "the tag's members", len(Do(restored, api.FilterNodes, api.NodesParams{Tags: []string{"garden"}}).Nodes), 2)
}

func TestBackupFollowsLinks(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("links need privileges")
	}
	elsewhere := t.TempDir()
	g := Start(t, func(c *config.Config) { Check(t, os.Symlink(elsewhere, c.Home.Path("tls"))) })
	home := g.Config.Home
	for _, name := range []string{"tls/extra", "nodegate.db.old", "earlier.tgz"} {
		Check(t, os.WriteFile(home.Path(name), []byte("kept"), 0o600))
	}
	for name, target := range map[string]string{
		"file": "tls/extra", "twin": "tls", "tls/loop": ".", "dangling": "nowhere", "itself": "itself", "live": "nodegate.db",
	} {
		Check(t, os.Symlink(target, home.Path(name)))
	}
	file := filepath.Join(t.TempDir(), "backup.tar.gz")
	output, err := begin(g, "backup "+file)()
	Check(t, err)
	Contains(t, output, `"tls/loop" is saved only as a link`, `"dangling" is saved only`, `"itself" is saved only`,
		`"live" is left out`, `"earlier.tgz" is left out`)
	Lacks(t, output, "control.sock")

	Check(t, os.RemoveAll(elsewhere))
	restored := Start(t, func(c *config.Config) { Check(t, exec.Command("tar", "-xzf", file, "-C", string(c.Home)).Run()) })
	Equal(t, "the fingerprint", restored.Status.Fingerprint, g.Status.Fingerprint)
	for _, name := range []string{"file", "twin/extra", "nodegate.db.old"} {
		text, err := os.ReadFile(restored.Config.Home.Path(name))
		Check(t, err)
		Equal(t, name, string(text), "kept")
	}
}

func namesIn(t *testing.T, dir, pattern string) (names []string) {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	Check(t, err)
	for _, path := range paths {
		names = append(names, filepath.Base(path))
	}
	return names
}

func TestKilledBackupsLeaveNothingForGood(t *testing.T) {
	g := Start(t, func(c *config.Config) {
		for folder, file := range map[string]string{".backup-123": "nodegate.db", ".backup-2026": "the-operators-own"} {
			Check(t, os.Mkdir(c.Home.Path(folder), 0o700))
			Check(t, os.WriteFile(c.Home.Path(folder, file), nil, 0o600))
		}
	})
	Equal(t, "the state folder", namesIn(t, string(g.Config.Home), ".backup-*"), []string{".backup-2026"})

	dir, longAgo := t.TempDir(), time.Now().Add(-2*abandonedAfter)
	for _, name := range []string{"abandoned", "running"} {
		Check(t, os.WriteFile(filepath.Join(dir, draftPrefix+name), nil, 0o600))
	}
	Check(t, os.Chtimes(filepath.Join(dir, draftPrefix+"abandoned"), longAgo, longAgo))
	_, err := begin(g, "backup "+filepath.Join(dir, "saved"))()
	Check(t, err)
	g.Stop()
	_, err = begin(g, "backup "+filepath.Join(dir, "failed"))()
	Fails(t, err, "nodegate serve")
	Equal(t, "the backup's folder", namesIn(t, dir, "*"), []string{draftPrefix + "running", "saved"})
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

func TestBackupReplacesOnlyAnotherBackup(t *testing.T) {
	g, dir := Start(t), t.TempDir()
	letter := filepath.Join(dir, "letter.txt")
	Check(t, os.WriteFile(letter, []byte("Dear all"), 0o600))
	for path, want := range map[string]string{
		g.Config.Home.Database():          "not what is saved",
		g.Config.Home.ConfigFile():        "not what is saved",
		letter:                            "would be lost",
		dir:                               "name a file",
		filepath.Join(dir, "no", "a.tgz"): "no: no such file",
	} {
		_, err := begin(g, "backup "+path)()
		Fails(t, err, path, want)
	}
	for range 2 {
		_, err := begin(g, "backup "+g.Config.Home.Path("a.tgz"))()
		Check(t, err)
	}
	g.Restart()
}
