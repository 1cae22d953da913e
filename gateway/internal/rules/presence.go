package rules

import (
	"sync"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

const (
	// returnGrace is how long after a start the nodes have to come back.
	returnGrace = 2 * time.Minute
	// presenceKey is the journal's key for the nodes that count as online.
	presenceKey = "online"
)

// presence is who counts as online. It outlives a restart, so node.online and
// node.offline take turns for each node, whatever happens to the gateway.
type presence struct {
	mu sync.Mutex
	// links has each node's newest link, by Serial.
	links map[string]*fleet.Link
	// expected has the id of each node that was online before the start, and is not back.
	expected map[string]string
	until    time.Time
}

func (p *presence) restore(online map[string]mark) {
	p.links, p.expected, p.until = map[string]*fleet.Link{}, map[string]string{}, time.Now().Add(returnGrace)
	for serial, was := range online {
		p.expected[serial] = was.NodeID
	}
}

// patienceFor returns how much longer a node is expected back from a restart.
func (p *presence) patienceFor(serial string) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, expected := p.expected[serial]; !expected {
		return 0
	}
	return max(time.Until(p.until), 0)
}

// Attached implements [fleet.Watcher].
func (e *Engine) Attached(link *fleet.Link) {
	p, serial := &e.presence, link.Who.Key()
	p.mu.Lock()
	defer p.mu.Unlock()
	_, expected := p.expected[serial]
	wasOnline := expected || p.links[serial] != nil
	delete(p.expected, serial)
	p.links[serial] = link
	if e.firings.Err() != nil {
		return
	}
	for _, r := range e.active.Load().all {
		if r.source == fromOffline {
			r.nodeReturned(serial)
		}
	}
	if !wasOnline {
		e.journal.put(markKey{presenceKey, serial}, mark{NodeID: link.NodeID})
		e.raise(report.NodeOnline, serial, link.NodeID)
	}
}

// Detached implements [fleet.Watcher]. A link that a newer one has displaced means nothing.
func (e *Engine) Detached(link *fleet.Link) {
	p, serial := &e.presence, link.Who.Key()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links[serial] == link {
		delete(p.links, serial)
		e.wentOffline(serial, link.NodeID)
	}
}

// giveUpOnAbsent raises node.offline for those that have not come back from a restart.
func (e *Engine) giveUpOnAbsent() {
	p := &e.presence
	for { // One at a time, since each new connection needs the lock too.
		p.mu.Lock()
		left := len(p.expected)
		for serial, id := range p.expected {
			delete(p.expected, serial)
			e.wentOffline(serial, id)
			break
		}
		p.mu.Unlock()
		if left == 0 {
			return
		}
	}
}

func (e *Engine) wentOffline(serial, id string) {
	if e.firings.Err() == nil {
		e.journal.remove(markKey{presenceKey, serial})
		e.raise(report.NodeOffline, serial, id)
	}
}

// raise offers one of the gateway's own events, unless its node has been revoked.
func (e *Engine) raise(name, serial, id string) {
	for _, r := range e.active.Load().all {
		if r.source != gatewayEvents[name] {
			continue
		}
		node := e.nodeOf(serial, id)
		if node == nil {
			return
		}
		if r.covers(node) {
			r.take(trigger{Serial: serial, NodeID: node.NodeID, Name: name, At: time.Now()}, node.Label(), true)
		}
	}
}
