package access_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

func node(id, name string, tags ...string) *pairing.Node {
	return &pairing.Node{Declaration: pairing.Declaration{NodeID: id}, Alias: name, Tags: tags}
}

func TestWhichNodesACallerFinds(t *testing.T) {
	registry := pairing.Snapshot(pairing.Change{
		Nodes: []*pairing.Node{
			node("1", "pump", "garden", "pis"), node("2", "gate", "garden"), node("3", "safe", "cellar", "pis"),
			node("@garden", ""), node("4", "@pis"), // Stored before tags were.
		},
		Devices: []pairing.Device{{ID: "script", TrustedAt: time.Now()}},
	})
	operator := access.Operator()
	script := access.Bearer(registry, access.Token{
		DeviceClaim: pairing.DeviceClaim{DeviceID: "script", Scopes: pairing.Scopes{pairing.ScopeExecute}},
		Allow:       pattern.Rules{"@garden:*"}, Expires: time.Now().Add(time.Hour),
	})
	find := func(caller access.Principal, queries string, all bool) string {
		nodes, err := caller.FindNodes(registry, strings.Fields(queries), all)
		if err != nil {
			return err.Error()
		}
		var labels []string
		for _, node := range nodes {
			labels = append(labels, node.Label())
		}
		return strings.Join(labels, " ")
	}
	Equal(t, "tags and a name", find(operator, "@pis pump @Garden", false), "gate pump safe")
	Equal(t, "all", find(operator, "", true), "@garden @pis gate pump safe")
	Equal(t, "an old id that looks like a tag", find(operator, pairing.Query("@garden"), false), "@garden")
	Contains(t, find(operator, "pump @none", false), `no node has the tag "none"`)
	Contains(t, find(access.Principal{}, "", true), "not authenticated")

	Equal(t, "all for a script", find(script, "", true), "gate pump")
	Equal(t, "a wider tag", find(script, "@pis", false), "pump")
	for hidden, absent := range map[string]string{"@cellar": "@attic", "safe": "sofa"} {
		Equal(t, "the refusal of "+hidden, find(script, hidden, false), strings.ReplaceAll(find(script, absent, false), absent, hidden))
	}
}

func BenchmarkTwentyMembersAmong100000(b *testing.B) {
	var stored pairing.Change
	for i := range 100_000 {
		stored.Nodes = append(stored.Nodes, node(fmt.Sprint("pi-", i), "", fmt.Sprint("room-", i/20)))
	}
	registry := pairing.Snapshot(stored)
	for b.Loop() {
		nodes, err := access.Operator().FindNodes(registry, []string{"@room-7"}, false)
		if len(nodes) != 20 {
			b.Fatal(len(nodes), err)
		}
	}
}
