package fleet

import "github.com/nodegate/nodegate/pairing"

// A companion is the second connection that OpenClaw's phone apps open for chat. It is
// the same principal as its node, but takes no commands, and does not make the node online.

// AttachCompanion is Attach for a node's companion.
func (f *Fleet) AttachCompanion(node *pairing.Node, origin pairing.Origin, conn Conn, welcome func(*Link)) (*Link, error) {
	link := f.newLink(node, origin, conn)
	link.IsCompanion = true
	f.mu.Lock()
	if link.Who.Node() == nil {
		f.mu.Unlock()
		return nil, ErrStale
	}
	welcome(link)
	older := f.companions[link.NodeID]
	f.companions[link.NodeID] = link
	f.mu.Unlock()
	if older != nil {
		older.Close(Displaced)
	}
	return link, nil
}

// CompanionUnder is LinkUnder for companions.
func (f *Fleet) CompanionUnder(nodeID string) *Link {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.companions[nodeID]
}

func (f *Fleet) detachCompanion(link *Link) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.companions[link.NodeID] == link {
		delete(f.companions, link.NodeID)
	}
}
