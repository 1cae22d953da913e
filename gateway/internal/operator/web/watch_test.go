package web_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// mirror is what a client of state.watch has: the JSON of each node, each node's readings, and each list.
type mirror struct {
	socket *client
	parts  map[string]string
}

func watchState(g *Gateway, token string) *mirror {
	m := &mirror{dial(g, token), map[string]string{}}
	m.socket.send(Object{"type": "req", "id": "watch", "method": "state.watch"})
	for whole := false; !whole; {
		whole = m.applyNext()
	}
	return m
}

func (m *mirror) applyNext() (whole bool) {
	frame := m.socket.next()
	if frame["type"] == "ping" {
		m.socket.send(Object{"type": "pong"})
		return false
	}
	Equal(m.socket.t, "the type of "+frame.String(), frame.Text("type"), "event")
	items := func(list string) []any {
		found, _ := frame.Get("payload." + list).([]any)
		return found
	}
	for _, id := range items("gone") {
		delete(m.parts, "node "+id.(string))
		delete(m.parts, "readings "+id.(string))
	}
	for _, node := range items("nodes") {
		m.parts["node "+Object(node.(map[string]any)).Text("nodeId")] = JSON(node)
	}
	for _, item := range items("readings") {
		readings := Object(item.(map[string]any))
		key := "readings " + readings.Text("nodeId")
		m.parts[key] = readings.String()
		if readings.Len("latest") == 0 {
			delete(m.parts, key)
		}
	}
	for _, list := range []string{"status", "pending", "invites", "blocks", "devices", "rules"} {
		if value := frame.Get("payload." + list); value != nil {
			m.parts[list] = JSON(value)
		}
	}
	return frame.Get("payload.whole") == true
}

// catchUp applies changes until the mirror has what a new watcher gets.
func (m *mirror) catchUp(g *Gateway, token string) {
	g.T.Helper()
	for began := time.Now(); ; m.applyNext() {
		fresh := watchState(g, token)
		_ = fresh.socket.CloseNow()
		if maps.Equal(m.parts, fresh.parts) {
			return
		}
		if time.Since(began) > Patience {
			for key, want := range fresh.parts {
				Equal(g.T, key, m.parts[key], want)
			}
			Equal(g.T, "the parts", slices.Sorted(maps.Keys(m.parts)), slices.Sorted(maps.Keys(fresh.parts)))
		}
	}
}

func TestWatchedChangesAddUpToWhatANewWatcherGets(t *testing.T) {
	house := startChurn(t)
	token := house.g.Token("web", "read")
	m := watchState(house.g, token)
	for range 2 {
		house.change(100, false, 5*time.Millisecond)
		m.catchUp(house.g, token)
	}
	Contains(t, m.parts["node pi"], `"nodeId":"pi"`)
	Contains(t, m.parts["blocks"], "deadTokens")
}

func TestAllowNarrowsWatchedReadings(t *testing.T) {
	g := Start(t)
	for _, id := range []string{"porch", "shed"} {
		node := g.Connect(id)
		node.Emit("temperature", Object{"celsius": 20})
		node.Emit("door", Object{"open": true})
		node.Drain()
	}
	params := api.TokenParams{DeviceID: "web", Scopes: []string{"read"}, Allow: []string{"@garden:readings.temperature"}, Trust: true}
	m := watchState(g, Do(g, api.IssueToken, params).Token)
	awaitReadingsOf := func(want string) {
		for began := time.Now(); ; m.applyNext() {
			owners := slices.DeleteFunc(slices.Sorted(maps.Keys(m.parts)), func(key string) bool { return !strings.HasPrefix(key, "readings") })
			Lacks(t, m.parts["readings porch"], "door")
			Equal(t, "the shed's readings", m.parts["readings shed"], "")
			if strings.Join(owners, ",") == want {
				return
			}
			if time.Since(began) > Patience {
				t.Fatalf("the watcher has %q, want %q", owners, want)
			}
		}
	}
	awaitReadingsOf("")
	Do(g, api.Tag, api.TagParams{Node: "porch", Tags: []string{"garden"}})
	awaitReadingsOf("readings porch")
	Contains(t, m.parts["readings porch"], "temperature")
	Do(g, api.Untag, api.TagParams{Node: "porch", Tags: []string{"garden"}})
	awaitReadingsOf("")
}

func TestBlocksAreListedAndOneHoldCanBeLifted(t *testing.T) {
	g := Start(t)
	added := Do(g, api.Add, api.AddParams{NodeID: "pi", Name: "Porch"})
	Equal(t, "the fingerprint", added.Fingerprint, g.Status.Fingerprint)
	Do(g, api.Revoke, api.NodeParams{Node: "pi"})
	for _, ip := range []string{"127.0.0.3", "127.0.0.2"} {
		g.DialFrom(ip).Send(Object{"type": "pair-request", "nodeId": "pi"})
		Do(g, api.Reject, api.RejectParams{RequestID: g.Pending(1)[0].ID, Forever: true})
	}
	want := api.Block{NodeID: "pi", Holds: []api.Hold{{RemoteIP: "127.0.0.2"}, {RemoteIP: "127.0.0.3"}}, DeadTokens: 1, Retired: "revoked", Names: []string{"Porch"}}
	Equal(t, "the blocks", Do(g, api.ListBlocks, api.None{}).Blocks, []api.Block{want})

	for ip, problem := range map[string]string{"127.0.0.4": "is not held at 127.0.0.4", "porch": "must be an IP address"} {
		_, err := Try(g, api.LiftHold, api.UnblockParams{Node: "pi", RemoteIP: ip})
		Fails(t, err, problem)
	}
	Do(g, api.LiftHold, api.UnblockParams{Node: "pi", RemoteIP: "127.0.0.2"})
	g.Restart()
	want.Holds = want.Holds[1:]
	Equal(t, "the blocks after lifting a hold", Do(g, api.ListBlocks, api.None{}).Blocks, []api.Block{want})
	Do(g, api.Unblock, api.NodeParams{Node: "Porch"})
	Equal(t, "the blocks after unblocking", len(Do(g, api.ListBlocks, api.None{}).Blocks), 0)
}
