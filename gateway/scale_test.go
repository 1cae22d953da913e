package gateway_test

import (
	"fmt"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	stored "github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
	"github.com/nodegate/nodegate/pairing"
)

// BenchmarkCrowd shows that the cost of a lookup does not grow with what is stored.
func BenchmarkCrowd(b *testing.B) {
	for _, count := range []int{100, 100_000} {
		g := StartIn(b, crowdedHome(b, count))
		phone := g.Connect("phone")
		b.Run(fmt.Sprint("sessions.list/", count), func(b *testing.B) {
			for b.Loop() {
				Equal(b, "sessions", phone.Call("sessions.list", Object{"limit": 50}).Len("sessions"), 50)
			}
		})
		for by, query := range map[string]string{"id": "id-77", "name": "name 77"} {
			b.Run(fmt.Sprint("invoke by ", by, "/", count), func(b *testing.B) {
				for b.Loop() {
					_, err := Try(g, api.Invoke, api.InvokeParams{Node: query, Command: "ring"})
					Fails(b, err, `"Name 77" does not declare`)
				}
			})
		}
		g.Stop()
	}
}

func crowdedHome(b *testing.B, count int) config.Home {
	home := TempHome(b)
	db, err := store.Open(home.Database())
	Check(b, err)
	defer db.Close()
	var nodes pairing.Change
	Check(b, db.UpdateChat(func(tx stored.Tx) error {
		for i := range count {
			id := fmt.Sprint("id-", i)
			nodes.Nodes = append(nodes.Nodes, &pairing.Node{Declaration: pairing.Declaration{NodeID: id}, Alias: fmt.Sprint("Name ", i)})
			Check(b, tx.Save(&stored.Session{Key: "agent:main:" + id, ID: id, UpdatedAt: int64(i + 1)}))
		}
		return nil
	}))
	Check(b, db.SavePairing(nodes))
	return home
}
