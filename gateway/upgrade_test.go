package gateway_test

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/gatewaytest"
	"github.com/nodegate/nodegate/gateway/store"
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

		// A running gateway would drop this request, which has expired.
		opened, err := store.Open(c.Home.Database())
		Check(t, err)
		stored, err := opened.LoadPairing()
		Check(t, errors.Join(err, opened.Close()))
		Contains(t, JSON(stored.Adoptions), "03b87f2e", "stranger")
	})

	n := g.Dial().Enter("kitchen", kitchen)
	Contains(t, JSON(Do(g, api.Describe, api.NodeParams{Node: "kitchen"})), "Küche", "light", "execute")
	Contains(t, n.Call("voicewake.get", nil).String(), "jeeves")
	Contains(t, n.Call("chat.history", Object{"sessionKey": "main"}).String(), "first question", "an answer", "cut off")
	Equal(t, "messages, with the end of the open run", n.Call("chat.history", Object{"sessionKey": "main"}).Len("messages"), 4)

	n = g.Dial()
	n.Send(Object{"type": "hello", "nodeId": "revoked", "token": revoked})
	n.ExpectError("UNAUTHORIZED")
	Lacks(t, JSON(Do(g, api.ListPending, api.None{}).Requests), "revoked")
	Contains(t, JSON(Do(g, api.ListDevices, api.None{})), "doorbell")
	Contains(t, fmt.Sprint(Do(g, api.ListEvents, api.EventsParams{}).Events), "revoked", "Küche")
}
