package methods

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

// sentBatch is a report.Batch as any node may write it: a seq may be missing, and a
// time may have a fraction.
type sentBatch struct {
	report.Batch
	Readings []struct {
		Seq   *int64         `json:"seq"`
		Name  string         `json:"name"`
		Value jsontext.Value `json:"value"`
		AgeMs float64        `json:"ageMs"`
		AtMs  *float64       `json:"atMs"`
	} `json:"readings"`
}

// checked refuses a batch whose readings would be taken for repeats of each other.
func (s sentBatch) checked() (report.Batch, error) {
	batch := s.Batch
	batch.Readings = make([]report.Reading, len(s.Readings))
	for i, sent := range s.Readings {
		reading := report.Reading{Name: sent.Name, Value: sent.Value, AgeMs: wholeMs(sent.AgeMs)}
		if sent.Seq != nil {
			reading.Seq = *sent.Seq
		}
		if sent.AtMs != nil {
			reading.AtMs = new(wholeMs(*sent.AtMs))
		}
		switch {
		case s.Sequence == "":
		case sent.Seq == nil:
			return batch, fault.Invalid("readings[%d] has no seq: number every reading, or leave out sequence", i)
		case i > 0 && reading.Seq <= batch.Readings[i-1].Seq:
			return batch, fault.Invalid("readings[%d] has seq %d, which must be above the %d before it", i, reading.Seq, batch.Readings[i-1].Seq)
		}
		batch.Readings[i] = reading
	}
	return batch, nil
}

func wholeMs(ms float64) int64 { return int64(min(max(ms, 0), 1<<62)) }
