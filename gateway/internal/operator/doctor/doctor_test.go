package doctor_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/operator/doctor"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
	"github.com/nodegate/nodegate/pairing"
)

// complaints returns the findings that are not OK, for settings beyond the quiet ones.
func complaints(t *testing.T, home config.Home, settings string) (text string) {
	file := `{"bridge.bind": "loopback", "control.port": 0, "canvasHost.port": 0, ` + settings + "}"
	Check(t, os.WriteFile(home.ConfigFile(), []byte(file), 0o600))
	gateway := api.Local(home.Socket())
	defer gateway.Close()
	for _, f := range doctor.Examine(t.Context(), home, gateway) {
		if f.Verdict != doctor.OK && f.Check != "gateway" {
			Equal(t, f.Check+" names a fix", f.Fix != "", true)
			text += fmt.Sprintln(f)
		}
	}
	return text
}

func TestWithTheGatewayDown(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	defer busy.Close()
	model := StartModel(t, func(r *ModelRequest) {
		if r.Header.Get("Authorization") == "Bearer right" {
			r.Say("OK")
		} else {
			r.Refuse(401, "{}")
		}
	})
	const free = `"bridge.port": 0, `
	agent := func(provider, key string) string {
		return fmt.Sprintf(free+`agent: {provider: %q, model: "m", baseUrl: %q, apiKey: %q}`, provider, model.URL, key)
	}
	Equal(t, "complaints when all is well", complaints(t, TempHome(t), agent("openai", "right")), "")
	for settings, want := range map[string][]string{
		fmt.Sprint(`"bridge.port": `, busy.Addr().(*net.TCPAddr).Port): {"address already in use", "change bridge.port"},
		`bridge: {prot: 1}`:                      {"did you mean bridge.port"},
		agent("openai", "wrong"):                 {"refused the key", "agent.apiKey"},
		agent("anthropic", "wrong"):              {"refused the key"},
		agent("openclaw", "wrong"):               {"refused the key"},
		free + `"bridge.commands.deny": "cam.*"`: {`"cam.*"`, "matches nothing"},
	} {
		Contains(t, complaints(t, TempHome(t), settings), want...)
	}

	home := TempHome(t)
	Check(t, os.WriteFile(home.Database(), []byte("what a power cut has left of it"), 0o600))
	Check(t, os.Chmod(string(home), 0o755))
	Contains(t, complaints(t, home, free), "nodegate.db is damaged", "restore a backup", "chmod 700")
}

func TestStoredNamesThatCollideAreListed(t *testing.T) {
	home := TempHome(t)
	db, err := store.Open(home.Database())
	Check(t, err)
	var stored pairing.Change
	for id, name := range map[string]string{"lock": "door", "door": "", "a": "Twin", "b": "twin", "c": "@c", "fine": "Fine"} {
		stored.Nodes = append(stored.Nodes, &pairing.Node{Declaration: pairing.Declaration{NodeID: id}, Alias: name})
	}
	Check(t, errors.Join(db.SavePairing(stored), db.Close()))
	found := complaints(t, home, `"bridge.port": 0`)
	Contains(t, found, "nodes rename lock ", "nodes rename a ", "nodes rename b ", "nodes rename c ")
	Lacks(t, found, "fine")
}

func TestNodesInTrouble(t *testing.T) {
	g := Start(t)
	token := g.Add("clone")
	for n := range 7 {
		conn := g.Dial().Enter("clone", token)
		if n < 6 {
			defer conn.ExpectClosed()
		}
	}
	stale := g.Dial()
	stale.Send(Object{"type": "hello", "nodeId": "old", "token": "x"})
	stale.ExpectError("UNAUTHORIZED")
	Eventually(t, "all are on record", func() bool { return len(Do(g, api.ListEvents, api.EventsParams{Node: "clone"}).Events) == 15 })
	for range 2 { // With the gateway up, and down.
		Contains(t, complaints(t, g.Config.Home, `"bridge.port": 0`), "two machines share its identity", "s ago", "remove node.json", `"old": its token is unknown`)
		g.Stop()
	}
}

func TestOnlyTheLastHoursRefusalsAreListed(t *testing.T) {
	home := TempHome(t)
	db, err := store.Open(home.Database())
	Check(t, err)
	refusal := func(id string, age time.Duration) audit.Event {
		return audit.Event{TS: time.Now().Add(-age).UnixMilli(), Kind: audit.KindRefused, NodeID: id, Reason: "bad-token", Message: "refused " + id}
	}
	events := []audit.Event{refusal("earlier", 70*time.Minute), refusal("lately", 50*time.Minute)}
	Check(t, errors.Join(db.AppendEvents(events, audit.Keep), db.Close()))
	found := complaints(t, home, `"bridge.port": 0`)
	Contains(t, found, "refused lately")
	Lacks(t, found, "earlier")
}
