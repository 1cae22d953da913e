package lookup_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

// send reports values of one name, all with the same time, and waits until they are stored.
func send(node *Node, name string, values ...any) {
	var batch []Object
	for _, value := range values {
		batch = append(batch, Object{"name": name, "value": value})
	}
	node.Call(report.Method, Object{"readings": batch})
}

func text(rows []api.Reading) string {
	var lines []string
	for _, row := range rows {
		lines = append(lines, fmt.Sprintf("%s %s %s", row.Node, row.Name, row.Value))
	}
	return strings.Join(lines, "; ")
}

func latest(g *Gateway, params api.ReadingsParams) string {
	g.T.Helper()
	return text(Do(g, api.LatestReadings, params).Readings)
}

func twoNodes(t *testing.T) (g *Gateway, porch, shed *Node) {
	g = Start(t)
	porch, shed = g.Connect("porch"), g.Connect("shed")
	send(porch, "temperature", 1, 2, 6)
	send(porch, "door", "open")
	send(shed, "temperature", 9)
	Do(g, api.Tag, api.TagParams{Node: "porch", Tags: []string{"garden"}})
	return g, porch, shed
}

func TestOnlyPatternsThatSpellReadingsCoverThem(t *testing.T) {
	g, _, _ := twoNodes(t)
	for rule, want := range map[string]string{
		"*:readings.*":           `porch door "open"; porch temperature 6; shed temperature 9`,
		"shed:readings.*":        "shed temperature 9",
		"@garden:readings.temp*": "porch temperature 6",
		"nobody:readings.*":      "",
	} {
		Equal(t, rule, latest(g, api.ReadingsParams{Allow: []string{rule, "*:*"}}), want)
	}
	for _, rule := range []string{"*:*", "porch:readings*", "porch:*.door", "porch:door", "shed:readings.*", "porch:readings.temperature"} {
		_, err := Try(g, api.ReadingHistory, api.ReadingHistoryParams{ReadingsParams: api.ReadingsParams{Node: "porch", Name: "door", Allow: []string{rule}}})
		Fails(t, err, `"porch:readings.door"`)
	}
}

func TestPagesOfAnySizeGiveEveryRowOnce(t *testing.T) {
	g, _, _ := twoNodes(t)
	Do(g, api.Tag, api.TagParams{Node: "shed", Tags: []string{"garden"}})
	for name, fetch := range map[string]func(api.ReadingsParams) api.Readings{
		"latest": func(p api.ReadingsParams) api.Readings { return Do(g, api.LatestReadings, p) },
		"history": func(p api.ReadingsParams) api.Readings {
			return Do(g, api.ReadingHistory, api.ReadingHistoryParams{ReadingsParams: p})
		},
		"intervals": func(p api.ReadingsParams) api.Readings {
			return Do(g, api.ReadingHistory, api.ReadingHistoryParams{ReadingsParams: p, EveryMs: 3600_000})
		},
	} {
		whole := fetch(api.ReadingsParams{Node: "@garden"})
		Contains(t, text(whole.Readings), "porch door", "shed temperature")
		for limit := 1; limit < 6; limit++ {
			var rows []api.Reading
			Check(t, api.EachPage(t.Context(), func(_ context.Context, after string) (api.Readings, error) {
				return fetch(api.ReadingsParams{Node: "@garden", Limit: limit, After: after}), nil
			}, func(page []api.Reading) error {
				rows = append(rows, page...)
				return nil
			}))
			Equal(t, name, text(rows), text(whole.Readings))
		}
	}
}

func TestAnIntervalHasTheShapeOfItsReadingsAndTheCallersMidnight(t *testing.T) {
	g := Start(t)
	node := g.Connect("air")
	send(node, "dust", Object{"pm2.5": 1}, Object{"pm2.5": 2}, Object{"pm2": Object{"5": 7}}, "text")
	for zone, offset := range map[string]time.Duration{"Asia/Tokyo": 9 * time.Hour, "-03:30": -210 * time.Minute} {
		params := api.ReadingHistoryParams{ReadingsParams: api.ReadingsParams{Node: "air"}, EveryMs: 86400_000, TimeZone: zone}
		rows := Do(g, api.ReadingHistory, params).Readings
		Equal(t, "the day", text(rows), `air dust {"pm2.5":{"min":1,"mean":1.5,"max":2,"count":2},"pm2":{"5":{"min":7,"mean":7,"max":7,"count":1}}}`)
		Equal(t, "its count", rows[0].Count, 4)
		Equal(t, "its start", time.UnixMilli(rows[0].AtMs).UTC().Add(offset).Format(time.TimeOnly), "00:00:00")
	}
}

func TestBadQuestionsAreRefused(t *testing.T) {
	g, _, _ := twoNodes(t)
	porch := api.ReadingsParams{Node: "porch"}
	for want, params := range map[string]api.ReadingHistoryParams{
		"needs a node":     {},
		"unknown node":     {ReadingsParams: api.ReadingsParams{Node: "attic"}},
		"before its start": {ReadingsParams: porch, SinceMs: 2, UntilMs: 1},
		"an interval":      {ReadingsParams: porch, EveryMs: 1 << 62},
		"no time zone":     {ReadingsParams: porch, TimeZone: "../passwd"},
		"negative":         {ReadingsParams: api.ReadingsParams{Node: "porch", Limit: -1}},
		"earlier answer":   {ReadingsParams: api.ReadingsParams{Node: "porch", After: "?"}},
	} {
		_, err := Try(g, api.ReadingHistory, params)
		Fails(t, err, want)
	}
	for _, params := range []api.EraseParams{{All: true}, {Node: "porch"}, {Node: "@garden", All: true}, {Node: "porch", Name: "door", All: true}} {
		_, err := Try(g, api.EraseReadings, params)
		Fails(t, err)
	}
	Contains(t, latest(g, porch), "door", "temperature")
}

func TestReadingsStayWithTheirPairing(t *testing.T) {
	g, _, _ := twoNodes(t)
	Do(g, api.Rename, api.RenameParams{Node: "shed", Name: "barn"})
	Equal(t, "after a rename", latest(g, api.ReadingsParams{Node: "barn"}), "barn temperature 9")
	Do(g, api.Revoke, api.NodeParams{Node: "barn"})
	Lacks(t, latest(g, api.ReadingsParams{}), "9")
	Equal(t, "by the old name", latest(g, api.ReadingsParams{Node: "barn"}), "shed temperature 9")
	for _, revoked := range []bool{false, true} {
		_, err := Try(g, api.LatestReadings, api.ReadingsParams{Node: "shed", Revoked: revoked, Allow: []string{"*:readings.*"}})
		Fails(t, err, "allow")
	}

	send(g.Connect("shed"), "wind", 3)
	Equal(t, "the successor's", latest(g, api.ReadingsParams{Node: "shed"}), "shed wind 3")
	Equal(t, "the predecessor's", latest(g, api.ReadingsParams{Revoked: true}), "shed temperature 9")
	Equal(t, "erased", Do(g, api.EraseReadings, api.EraseParams{Node: "shed", All: true, Revoked: true}).Erased, 1)
	Equal(t, "the predecessor's", latest(g, api.ReadingsParams{Revoked: true}), "")
	Equal(t, "the successor's", latest(g, api.ReadingsParams{Node: "shed"}), "shed wind 3")
	g.AwaitLog(`erased the readings of "shed" (1 in all)`)
}

func TestANodeCannotAskForReadings(t *testing.T) {
	g, porch, _ := twoNodes(t)
	g.Grant("porch", "admin", "execute")
	for _, method := range []string{"readings.latest", "readings.history", "readings.erase", "events.follow"} {
		porch.Refused("FORBIDDEN", method, Object{"node": "porch", "all": true})
	}
}
