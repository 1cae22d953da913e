package access

import (
	"fmt"
	"sync/atomic"

	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/pairing"
)

// nodeHolder is a node under one token. Once that token is dead, it never
// matches a node again, whoever gets the id next.
type nodeHolder struct {
	// known is the node as it was last seen. Its id, serial and token never change.
	known atomic.Pointer[pairing.Node]
}

// Node returns the Principal of a node that has just shown its token.
func Node(node *pairing.Node) Principal {
	holder := new(nodeHolder)
	holder.known.Store(node)
	return Principal{holder: holder}
}

func (h *nodeHolder) name() string { return fmt.Sprintf("node %.80q", h.known.Load().Label()) }
func (h *nodeHolder) key() string  { return h.known.Load().Serial }

// current takes no lock unless the node has changed, since every request of a
// node comes through here.
func (h *nodeHolder) current() *pairing.Node {
	known := h.known.Load()
	node := known.Current()
	if node == known {
		return node
	}
	if node == nil || node.Token != known.Token {
		return nil
	}
	h.known.Store(node)
	return node
}

func (h *nodeHolder) scopes() (pairing.Scopes, error) {
	node := h.current()
	if node == nil {
		return nil, fault.Forbidden("the node is no longer paired under this token").Because("revoked")
	}
	return node.Scopes, nil
}

// Node returns the Principal's own node as it is now. It is nil for other
// Principals, and once the node's token is dead.
func (p Principal) Node() *pairing.Node {
	if holder, ok := p.holder.(*nodeHolder); ok {
		return holder.current()
	}
	return nil
}

// NodeID returns the id that the Principal's node has or had, or "". It is for
// records, and grants nothing.
func (p Principal) NodeID() string {
	if holder, ok := p.holder.(*nodeHolder); ok {
		return holder.known.Load().NodeID
	}
	return ""
}

// Is reports whether node is the Principal's own.
func (p Principal) Is(node *pairing.Node) bool {
	own := p.Node()
	return own != nil && own.Serial == node.Serial
}
