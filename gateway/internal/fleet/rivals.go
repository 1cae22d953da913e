package fleet

import (
	"errors"
	"fmt"
	"net/netip"
	"time"
)

// Two machines with one token displace each other for ever. A phone that starts
// its app, or changes networks, displaces its own connection once or twice.
const (
	rivalDisplacements = 4
	// RivalPause is longer than any client waits before it reconnects.
	RivalPause = 40 * time.Second
)

// SharedTokenFix says how a copied machine becomes a node of its own.
const SharedTokenFix = `on the copy, stop the node host, remove node.json from its state folder (~/.nodegate), and start it again; ` +
	`then run "nodegate nodes approve" on the gateway`

// rivalry is a run of displacements under one pairing, with no long pause. It
// passes from each link to the one that displaces it, and never changes.
type rivalry struct {
	displacements int
	// displaced is the address of the link before.
	displaced netip.Addr
}

// displaces notes that l takes the place of older, and reports whether that is
// the moment to warn. The caller holds the Fleet's mu.
func (l *Link) displaces(older *Link) (warn bool) {
	if older == nil || older.Who.Node() == nil {
		return false
	}
	l.rivalry = &rivalry{displacements: 1, displaced: older.Origin.Addr}
	if older.rivalry != nil && time.Since(older.Since) < RivalPause {
		l.rivalry.displacements += older.rivalry.displacements
	}
	return l.rivalry.displacements == rivalDisplacements
}

func (l *Link) describeRivalry() string {
	return fmt.Sprintf(`two machines, at %s and %s, share the token of %.80q and keep displacing each other, as after cloning a disk; %s`,
		l.rivalry.displaced, l.Origin.Addr, l.Label(), SharedTokenFix)
}

// Status fails while two machines keep displacing each other, and else says nothing.
func (f *Fleet) Status() (string, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	var worst *Link
	for _, link := range f.links {
		contested := link.rivalry != nil && link.rivalry.displacements >= rivalDisplacements && time.Since(link.Since) < RivalPause
		if contested && (worst == nil || link.rivalry.displacements > worst.rivalry.displacements) {
			worst = link
		}
	}
	if worst == nil {
		return "", nil
	}
	return "", errors.New(worst.describeRivalry())
}
