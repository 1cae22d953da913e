package client_test

import (
	"testing"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestReportOutlastsAStoppedGateway(t *testing.T) {
	g := Start(t)
	credentials := client.Credentials{Address: g.Address, Token: g.Add("lamp")}
	g.Stop()
	node, await := run(t, client.Config{Declaration: frames.Declaration{NodeID: "lamp"}, Credentials: credentials})
	reported := make(chan error)
	go func() {
		reported <- node.Report(t.Context(), client.Reading{Name: "lux", Value: 12.5, At: time.Now().Add(-24 * time.Hour)})
	}()
	await(client.Offline)
	g.Restart()
	Check(t, <-reported)
	Fails(t, node.Report(t.Context(), client.Reading{Name: "a:b"}, client.Reading{Name: "lux", Value: "dark"}), `refused "a:b"`)

	rows := Do(g, api.ReadingHistory, api.ReadingHistoryParams{ReadingsParams: api.ReadingsParams{Node: "lamp"}}).Readings
	Equal(t, "readings", len(rows), 2)
	Equal(t, "their values", string(rows[0].Value)+string(rows[1].Value), `12.5"dark"`)
	Equal(t, "the age of the first", time.Since(time.UnixMilli(rows[0].AtMs)).Round(time.Hour), 24*time.Hour)

	Do(g, api.Ungrant, api.GrantParams{Node: "lamp", Scopes: []string{"write"}})
	Fails(t, node.Report(t.Context(), client.Reading{Name: "lux"}), "write")
}
