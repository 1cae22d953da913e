package gateway

import (
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/pairing"
)

// watchers tells several parts of the fleet's links.
type watchers []fleet.Watcher

func (all watchers) Attached(link *fleet.Link) {
	for _, watcher := range all {
		watcher.Attached(link)
	}
}

func (all watchers) Detached(link *fleet.Link) {
	for _, watcher := range all {
		watcher.Detached(link)
	}
}

// observers tells several parts what happens in the registry.
type observers []pairing.Observer

func (all observers) Requested(request pairing.Request) {
	for _, observer := range all {
		observer.Requested(request)
	}
}

func (all observers) Changed(nodeID string) {
	for _, observer := range all {
		observer.Changed(nodeID)
	}
}

func (all observers) Vacated(nodeID string) {
	for _, observer := range all {
		observer.Vacated(nodeID)
	}
}
