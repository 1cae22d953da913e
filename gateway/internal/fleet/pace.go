package fleet

import (
	"fmt"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

// Each node has a rate for what costs others something. Its unit is one small
// request or event.
const (
	bytesPerUnit = 32 << 10
	// BroadcastCost is that of a request which every node hears of.
	BroadcastCost = 200
)

// CostOf returns the cost of a request, an event or an answer of that many bytes.
func CostOf(size int) int { return 1 + size/bytesPerUnit }

// Spend charges the node. Past its rate, Pause tells its transport to wait.
func (l *Link) Spend(cost int) {
	pause, first := l.fleet.rate.Spend(l.Who.Key(), cost)
	if pause > 0 {
		l.resumeAt.Store(new(time.Now().Add(pause)))
	}
	if first {
		l.fleet.trail.Record(audit.Event{
			Kind: audit.KindWarning, Actor: l.Who.Key(), NodeID: l.NodeID, Reason: "rate",
			Message: fmt.Sprintf("%.80q asks or reports faster than limits.nodeRate (%d a second) allows, and is being slowed",
				l.Label(), l.fleet.policy.Load().NodeRate),
		})
	}
}

// Pause returns how long the transport must wait before it takes more from the node.
func (l *Link) Pause() time.Duration {
	resumeAt := l.resumeAt.Load()
	if resumeAt == nil {
		return 0
	}
	pause := time.Until(*resumeAt)
	if pause <= 0 {
		l.resumeAt.CompareAndSwap(resumeAt, nil)
	}
	return pause
}
