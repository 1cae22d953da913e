package gateway_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/gatewaytest"
)

// The fixture has rows in every table, and never changes.
func TestFormat1OpensWhole(t *testing.T) {
	const kitchen, revoked = "0ae0e8faf3b93f30785a808a253e0967", "753f1fd2ee865a0e0faaecc17b5fbdea"
	g := Start(t, func(c *config.Config) {
		packed, err := os.Open("testdata/format-1.db.gz")
		Check(t, err)
		defer packed.Close()
		reader, err := gzip.NewReader(packed)
		Check(t, err)
		database, err := io.ReadAll(reader)
		Check(t, err)
		Check(t, os.WriteFile(c.Home.Database(), database, 0o600))
	})

	n := g.Dial().Enter("kitchen", kitchen)
	Contains(t, JSON(Do(g, api.Describe, api.NodeParams{Node: "kitchen"})), "Küche", "light", "execute")
	Contains(t, n.Call("voicewake.get", nil).String(), "jeeves")
	Contains(t, n.Call("chat.history", Object{"sessionKey": "main"}).String(), "first question", "an answer", "cut off")
	Equal(t, "messages, with the end of the open run", n.Call("chat.history", Object{"sessionKey": "main"}).Len("messages"), 4)

	Equal(t, "the stored request", g.Pending(1)[0].NodeID, "stranger")
	for id, token := range map[string]string{"revoked": revoked, "stranger": "0123456789abcdef0123456789abcdef"} {
		n := g.Dial()
		n.Send(Object{"type": "hello", "nodeId": id, "token": token})
		n.Expect("error")
	}
	g.Pending(1) // The revoked token raised none.
	Contains(t, JSON(Do(g, api.ListDevices, api.None{})), "doorbell")
	Contains(t, fmt.Sprint(Do(g, api.ListEvents, api.EventsParams{}).Events), "revoked", "Küche")
}
