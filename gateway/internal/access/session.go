package access

import (
	"strings"

	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/pairing"
)

// Use is what someone wants to do with a session.
type Use int

// The uses.
const (
	// Read shows its messages and its runs.
	Read Use = iota
	// Send adds a turn, or stops one. Whoever can send can have the model
	// repeat the history.
	Send
	// Manage changes its options, adds words to it, resets it or deletes it.
	Manage
)

// OpenSession returns the canonical form of a key, if the Principal may use the
// session in that way. Every operation on a session begins here.
func (p Principal) OpenSession(key string, use Use) (string, error) {
	key = strings.TrimSpace(key)
	switch {
	case key == "":
		return "", fault.Invalid("key required")
	case len(key) > transcript.MaxKey:
		return "", fault.Invalid("a session key may have %d bytes", transcript.MaxKey)
	case p.NodeID() != "" || !transcript.IsArchive(key): // A node cannot name an archive.
		key = p.withWholeID(transcript.Canonical(key))
	}
	if err := p.mayUse(key, use); err != nil {
		return "", err
	}
	return key, nil
}

// withWholeID takes the short key by which Android names its own session. For a node with
// a key that always means its own, whoever else has an id that is or begins like that.
func (p Principal) withWholeID(key string) string {
	owner, private := transcript.Owner(key)
	if node := p.Node(); private && node != nil && node.HasKey() && owner == transcript.ShortID(node.NodeID) {
		return transcript.Rekey(key, owner, node.NodeID)
	}
	return key
}

// SeesSession reports whether the Principal may learn that a stored session exists.
func (p Principal) SeesSession(key string) bool {
	if own := p.ruleSession(); own != "" && key != own {
		return false
	}
	if p.NodeID() == "" {
		return p.Trusted() == nil
	}
	owner, private := transcript.Owner(key)
	return p.Node() != nil && !transcript.IsArchive(key) && !transcript.IsOfRule(key) && (!private || owner == p.NodeID())
}

func (p Principal) mayUse(key string, use Use) error {
	if err := p.Trusted(); err != nil {
		return err
	}
	ofRule := transcript.IsOfRule(key)
	if ofRule && !p.SeesSession(key) {
		return fault.Forbidden(`a session whose name begins with "rule-" belongs to a rule`)
	}
	if !p.SeesSession(key) {
		return fault.Forbidden("that session is private to another node")
	}
	_, private := transcript.Owner(key)
	isNode := p.NodeID() != ""
	switch {
	case use == Read:
		return p.Need(pairing.ScopeRead, "reading a session")
	case use == Manage && !isNode:
		return p.Need(pairing.ScopeAdmin, "changing a session")
	case use == Manage && !private && !p.Has(pairing.ScopeAdmin):
		return fault.Forbidden("changing a shared session needs the scope admin; this node's own is %s", transcript.PrivateKey(p.NodeID()))
	case ofRule && p.ruleSession() == "" && !p.Has(pairing.ScopeAdmin):
		return fault.Forbidden("that session belongs to a rule, so writing to it needs the scope admin").Because("scope")
	case private && !isNode && !p.Has(pairing.ScopeAdmin):
		return fault.Forbidden("that session is private to a node, so writing to it needs the scope admin").Because("scope")
	default:
		return p.Need(pairing.ScopeWrite, "writing to a session")
	}
}
