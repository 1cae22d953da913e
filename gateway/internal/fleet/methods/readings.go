package methods

import (
	"context"
	"fmt"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

// takeReading takes an event that the protocol does not define. It returns a Task if
// the node is ahead of the disk.
func (t *Table) takeReading(link *fleet.Link, name string, payload []byte) Task {
	node := link.Who.Node()
	if node == nil {
		return nil
	}
	// Followers share a log of readings, which one node's burst must not fill.
	if kib := len(payload) >> 10; kib > 0 {
		link.Spend(kib)
	}
	backlog, err := t.Readings.Take(node, name, payload)
	if err != nil {
		t.refuse(link, "bad-reading", fmt.Sprintf("%.100s", name), err.Error())
	}
	if backlog == nil {
		return nil
	}
	return func(ctx context.Context) (*fleet.Message, error) { return nil, backlog.Wait(ctx) }
}

// refuseReading records why an event is not taken. OpenClaw's nodes send theirs unasked and
// all day, so their refusals are only shown to those who follow the events.
func (t *Table) refuseReading(link *fleet.Link, reason, name, why string) {
	refusal := refusalOf(link, reason, fmt.Sprintf("%.100s", name), why)
	if !link.Origin.Keyed {
		t.Trail.Record(refusal)
	} else if t.Trail.Watched() {
		t.Trail.Publish(refusal)
	}
}

var plainReceipt = fleet.NewAnswer(report.Receipt{})

// readingsPerUnit is how many readings of a batch are about as much work as one request.
const readingsPerUnit = 50

// batchCost returns what a batch of that many bytes costs beyond its request. Each name
// is a row to rewrite, while a further reading under the same name is only appended.
func batchCost(batch report.Batch, size int) int {
	names := map[string]struct{}{}
	for _, reading := range batch.Readings {
		names[reading.Name] = struct{}{}
	}
	return max(len(names)-1, 0) + len(batch.Readings)/readingsPerUnit + size>>10
}

// takeReport queues a batch at once and only waits in its Task, so that all the batches
// that a node has in flight share one write to the disk.
func (t *Table) takeReport(link *fleet.Link, params []byte) (*fleet.Message, Task, error) {
	var sent sentBatch
	if err := peerjson.Unmarshal(params, &sent); err != nil {
		return nil, nil, badParams{err}
	}
	batch, err := sent.checked()
	if err != nil {
		return nil, nil, err
	}
	node := link.Who.Node()
	if node == nil {
		return nil, nil, link.Who.Trusted()
	}
	if more := batchCost(batch, len(params)); more > 0 {
		link.Spend(more)
	}
	receipt, commit, err := t.Readings.Report(node, link.LastContact, batch)
	if err != nil {
		return nil, nil, err
	}
	if count := len(receipt.Refused); count > 0 {
		t.refuse(link, "bad-reading", report.Method, fmt.Sprintf("%d of its readings; the first: %s", count, receipt.Refused[0].Message))
	}
	answer := plainReceipt
	if receipt.Refused != nil || receipt.Names != nil {
		answer = fleet.NewAnswer(receipt)
	}
	lossCommit := commit
	if batch.Dropped.Count > 0 {
		lossCommit = t.Readings.ReportLoss(node, batch.Dropped, func(count int64) {
			t.Trail.Record(audit.Event{
				Kind: audit.KindWarning, Actor: node.Serial, NodeID: node.NodeID, Reason: "readings-dropped",
				Message: fmt.Sprintf("%.80q dropped %d readings, because its spool was full or damaged", node.Label(), count),
			})
		})
	}
	return nil, func(ctx context.Context) (*fleet.Message, error) {
		if err := commit.Wait(ctx); err != nil {
			return nil, err
		}
		return answer, lossCommit.Wait(ctx)
	}, nil
}

// showReading passes a reading to those who follow the events.
func (t *Table) showReading(r readings.Reading) {
	if t.Trail.Watched() {
		t.Trail.Publish(audit.Event{
			Kind: audit.KindNodeEvent, Actor: r.Node.Serial, NodeID: r.Node.NodeID, Name: r.Name, Payload: r.Value,
			Message: fmt.Sprintf("%.80q reported %.80q", r.Node.Label(), r.Name),
		})
	}
}
