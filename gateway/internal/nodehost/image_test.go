package nodehost

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"go.uber.org/zap"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestEachCopyOfAnImageIsANode(t *testing.T) {
	const copies = 20
	for name, prepare := range map[string]func(*testing.T, string){
		"never started": func(*testing.T, string) {},
		"started, but never paired": func(t *testing.T, image string) {
			_, err := loadIdentity(filepath.Join(image, "node.json"))
			Check(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, image := Start(t), t.TempDir()
			url := Do(g, api.Invite, api.InviteParams{Address: g.Address, Uses: copies, Tags: []string{"pis"}}).URL
			prepare(t, image)

			var hosts sync.WaitGroup
			defer hosts.Wait()
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			for range copies {
				home := TempHome(t)
				Check(t, os.CopyFS(string(home), os.DirFS(image)))
				hosts.Go(func() {
					if err := Run(ctx, Options{Home: home, Address: url}, zap.NewNop()); err != nil {
						t.Error(err)
					}
				})
			}
			Eventually(t, "all are connected", func() bool { return Do(g, api.GetStatus, api.None{}).Connected == copies })
			Equal(t, "members", len(Do(g, api.FilterNodes, api.NodesParams{Tags: []string{"pis"}}).Nodes), copies)
			Equal(t, "open invites", len(Do(g, api.ListInvites, api.None{}).Invites), 0)
		})
	}
}

func TestWhichFoldersKeepTheirID(t *testing.T) {
	path := filepath.Join(t.TempDir(), "node.json")
	reload := func(stored identity) string {
		Check(t, stored.save(path))
		id, err := loadIdentity(path)
		Check(t, err)
		again, err := loadIdentity(path)
		Check(t, err)
		Equal(t, "the id at the next start", again.NodeID, id.NodeID)
		return id.NodeID
	}
	Equal(t, "where it was made", reload(identity{NodeID: "pi", Birthplace: placeOf(filepath.Dir(path))}), "pi")
	Equal(t, "from the first release", reload(identity{NodeID: "pi"}), "pi")
	moved := identity{NodeID: "pi", Birthplace: placeOf(t.TempDir())}
	Equal(t, "an unpaired copy keeps it", reload(moved) == "pi", false)
	moved.Token = "token"
	Equal(t, "paired, and moved", reload(moved), "pi")

	for adapters, want := range map[string]bool{"eth wifi": false, "wifi dongle": false, "": false, "other": true} {
		Equal(t, "elsewhere with "+adapters, birthplace{"folder", "eth wifi"}.isElsewhere(birthplace{"folder", adapters}), want)
	}
}

func TestAnInviteIsPresentedOnlyUntilItHasWorked(t *testing.T) {
	g := Start(t)
	join, err := discovery.ParseJoinURL(Do(g, api.Invite, api.InviteParams{Address: g.Address, Uses: 5}).URL)
	Check(t, err)
	options := Options{Home: TempHome(t), NodeID: "pi", Address: join.String()}
	connectOnce(t, g, options, false)

	respelled := join
	respelled.Addresses = []string{g.Address, g.Address}
	for _, address := range []string{join.String(), respelled.String(), join.String()} {
		Do(g, api.Revoke, api.NodeParams{Node: "pi"})
		Do(g, api.Unblock, api.NodeParams{Node: "pi"})
		options.Address = address
		connectOnce(t, g, options, true)
	}
	Equal(t, "uses", Do(g, api.ListInvites, api.None{}).Invites[0].Used, 1)
}
