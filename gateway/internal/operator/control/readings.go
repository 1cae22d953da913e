package control

import (
	"context"
	"fmt"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/readings/lookup"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/state/metrics"
)

func (c *Control) lookup() lookup.Lookup {
	return lookup.Lookup{Registry: c.Registry, Keeper: c.Readings, Answers: c.Answers}
}

func (c *Control) eraseReadings(ctx context.Context, caller access.Principal, params api.EraseParams) (api.Erased, error) {
	erased, err := c.lookup().Erase(ctx, caller, params)
	if erased.Erased > 0 { // Some may be gone even after an error.
		which := fmt.Sprintf("of %.80q", params.Node)
		if params.Name != "" {
			which = fmt.Sprintf("named %.128q %s", params.Name, which)
		}
		if params.BeforeMs != nil {
			which += " from before " + time.UnixMilli(*params.BeforeMs).Format(time.RFC3339)
		}
		c.record(caller, audit.KindChanged, erased.NodeID, "erased the readings %s (%d in all)", which, erased.Erased)
	}
	return erased, err
}

// showsLive reports whether a follower may see an event. A reading is checked against
// its node as that is now, so a changed tag counts at once.
func (c *Control) showsLive(view access.ReadingView, event audit.Event) bool {
	if event.Kind != audit.KindNodeEvent || !view.Narrowed() {
		return true
	}
	node := c.Registry.Node(event.NodeID)
	return node != nil && node.Serial == event.Actor && view.Shows(node, event.Name)
}

// ReadingMetrics returns the caller's part of /metrics, in pieces. They keep a part of
// its share of memory until ctx ends.
func (c *Control) ReadingMetrics(ctx context.Context, caller access.Principal) ([][]byte, error) {
	if err := c.Answers.Hold(ctx, caller.Key(), 3*metrics.ReadingBytes); err != nil {
		return nil, err
	}
	view, err := caller.Readings()
	if err != nil {
		return nil, err
	}
	var nodes []metrics.Node
	for _, node := range c.Registry.Nodes() {
		if view.Mentions(node) {
			nodes = append(nodes, metrics.Node{
				Serial: node.Serial, ID: node.NodeID, Label: node.Label(), Online: c.Fleet.LinkOf(node) != nil,
				Shows: func(name string) bool { return view.Shows(node, name) },
			})
		}
	}
	return metrics.Readings(ctx, c.Readings, nodes)
}
