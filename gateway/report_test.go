package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestDroppedReadingsAreRecordedOnce(t *testing.T) {
	g := Start(t)
	pi := g.Connect("pi")
	for _, loss := range []Object{{"id": "a", "count": 5}, {"id": "a", "count": 5}, {"id": "a", "count": 12}, {"id": "b", "count": 3}} {
		pi.Call("readings.report", Object{"dropped": loss})
	}
	g.AwaitLog("dropped 3 readings")
	Contains(t, g.Log(), "dropped 5 readings", "dropped 7 readings")
	Equal(t, "records", strings.Count(g.Log(), "its spool was full"), 3)
}

func TestImageIsRecognisedAfterManyBoots(t *testing.T) {
	g := Start(t)
	pi := g.Connect("pi")
	image := Object{"sequence": "imaged", "readings": []Object{{"seq": 1, "name": "old", "atMs": 1 << 62}}}
	pi.Call("readings.report", image)
	for boot := range 100 {
		pi.Call("readings.report", Object{"sequence": fmt.Sprint(boot), "readings": []Object{{"seq": 1, "name": "new"}}})
	}
	pi.Call("readings.report", image)
	history := Do(g, api.ReadingHistory, api.ReadingHistoryParams{ReadingsParams: api.ReadingsParams{Node: "pi", Name: "old"}})
	Equal(t, "readings of the image", len(history.Readings), 1)
}

func TestReadingsThatWouldPassForRepeatsAreRefused(t *testing.T) {
	g := Start(t)
	pi := g.Connect("pi")
	numbered := func(numbers ...any) Object {
		var readings []Object
		for _, seq := range numbers {
			readings = append(readings, Object{"seq": seq, "name": "n", "ageMs": 40.5})
		}
		return Object{"sequence": "u", "readings": readings}
	}
	for _, batch := range []Object{{"sequence": "u", "readings": []Object{{"name": "n"}}}, numbered(1, nil), numbered(0, 0), numbered(1, 3, 2)} {
		Contains(t, pi.Refused("INVALID_REQUEST", "readings.report", batch), "seq")
	}
	pi.Call("readings.report", numbered(-1, 0))
	pi.Call("readings.report", numbered(0, 1))
	receipt := pi.Call("readings.report", Object{"readings": []Object{{"name": "n", "atMs": 1e15 + 0.5}, {"name": "a:b"}}})
	Contains(t, JSON(receipt), `"index":1`)
	history := Do(g, api.ReadingHistory, api.ReadingHistoryParams{ReadingsParams: api.ReadingsParams{Node: "pi", Name: "n"}})
	Equal(t, "readings", len(history.Readings), 4)
}
