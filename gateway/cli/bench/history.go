package bench

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	reporting "github.com/nodegate/nodegate/gateway/internal/readings/report"
)

const day = 24 * time.Hour

// homeWithHistory returns a state folder in which one node has reported a temperature
// every minute for that many days.
func (b *bench) homeWithHistory(ctx context.Context, days int) (*gatewayHome, error) {
	home, err := b.newHome(ctx, 1, raisedRate, fmt.Sprint("NODEGATE_READINGS_KEEPDAYS=", days+2))
	if err != nil {
		return nil, err
	}
	return home, inTurn(ctx, 1, []peer{home.peer()}, func(p peer, s *server) error {
		n, err := connect(ctx, p, s.address, 0)
		if err != nil {
			return err
		}
		defer n.close()
		return n.reportMinutes(days * 24 * 60)
	})
}

// reportMinutes reports a temperature for each of the last minutes, as a node that was offline would.
func (n *node) reportMinutes(minutes int) error {
	sensors, end := newSensors(0), time.Now()
	for minutes > 0 {
		var batch reporting.Batch
		elapsed := time.Since(end)
		for ; minutes > 0 && len(batch.Readings) < reporting.MaxBatch; minutes-- {
			s, age := sensors.temperature(), elapsed+time.Duration(minutes)*time.Minute
			batch.Readings = append(batch.Readings, reporting.Reading{Name: s.name, Value: jsontext.Value(s.value), AgeMs: age.Milliseconds()})
		}
		request := frames.Frame{Type: frames.TypeRequest, ID: "report", Method: reporting.Method, Params: frames.PayloadOf(peerjson.MustMarshal(batch))}
		if err := n.do(exchange{string(request.Line()), []string{reportStored}}); err != nil {
			return err
		}
	}
	return nil
}

// history times a year of readings, summed up by the day.
func (b *bench) history(ctx context.Context) error {
	const days = 365
	home, err := b.homeWithHistory(ctx, days)
	if err != nil {
		return err
	}
	const label = "a year of one-minute readings, as 365 days"
	return inTurn(ctx, b.rounds, []peer{home.peer()}, func(peer, *server) error {
		operator := api.Local(home.home.Socket())
		defer operator.Close()
		params := api.ReadingHistoryParams{
			ReadingsParams: api.ReadingsParams{Node: nodeID(0), Name: "temperature"},
			SinceMs:        time.Now().Add(-days * day).UnixMilli(),
			EveryMs:        day.Milliseconds(),
		}
		times, err := timeEach(during(b.duration), func() error {
			history, err := api.ReadingHistory.Call(ctx, operator, params)
			if err == nil && len(history.Readings) < days {
				return fmt.Errorf("the history has %d days, not %d", len(history.Readings), days)
			}
			return err
		})
		b.report.addTime(ours, label, median(times))
		b.report.addTime(ours, label+": the first after a start", times[0])
		return err
	})
}

// years times what must not slow down as the history grows.
func (b *bench) years(ctx context.Context) error {
	const short, long = "ten days", "ten years"
	// The short history stands in the peer's column, so that each row has the ratio.
	histories := []struct {
		column string
		days   int
		home   *gatewayHome
	}{{column: ours, days: 3653}, {column: short, days: 10}}
	for i := range histories {
		home, err := b.homeWithHistory(ctx, histories[i].days)
		if err != nil {
			return err
		}
		histories[i].home = home
	}
	for range b.rounds {
		for _, h := range histories {
			err := inTurn(ctx, 1, []peer{h.home.peer()}, func(_ peer, s *server) error {
				b.report.addTime(h.column, long+" of readings: time to listen", s.startup)
				times, err := timeEach(during(b.duration), func() error { return h.home.listReadings(ctx) })
				b.report.addTime(h.column, long+" of readings: nodegate readings", median(times))
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *gatewayHome) listReadings(ctx context.Context) error {
	var printed bytes.Buffer
	if _, err := h.runCLI(ctx, &printed, "readings"); err != nil {
		return err
	}
	if !bytes.Contains(printed.Bytes(), []byte("temperature")) {
		return fmt.Errorf("nodegate readings printed %.200q, with no temperature", printed.Bytes())
	}
	return nil
}
