package chat

import (
	"strings"

	"github.com/nodegate/nodegate/frames"
)

const (
	// MainKey is the session that all devices share unless they name another.
	MainKey = agentPrefix + "main"
	// ArchivePrefix begins the keys of transcripts that a reset, a deletion or a
	// compaction has put aside. No node can name one.
	ArchivePrefix = "archived:"

	agentPrefix   = "agent:main:"
	privatePrefix = "node-"
	maxKey        = 512
)

// Canonical returns the one spelling under which a session is stored.
func Canonical(key string) string {
	key = strings.TrimSpace(key)
	if _, named := afterAgent(key); named || key == "global" || key == "unknown" {
		return key
	}
	return agentPrefix + key
}

func afterAgent(key string) (rest string, ok bool) {
	parts := strings.SplitN(key, ":", 3)
	if len(parts) == 3 && parts[0] == "agent" && parts[1] != "" && parts[2] != "" {
		return parts[2], true
	}
	return "", false
}

// PrivateKey returns the key of a node's own session.
func PrivateKey(nodeID string) string { return privatePrefix + nodeID }

// Owner returns the id of the node to which a canonical key is private.
func Owner(key string) (nodeID string, private bool) {
	rest, _ := afterAgent(key)
	return strings.CutPrefix(rest, privatePrefix)
}

// Viewer is who looks at sessions: a node by its id, or the Operator.
type Viewer string

// Operator sees every session.
const Operator Viewer = ""

// Sees reports whether a canonical key is open to the viewer.
func (v Viewer) Sees(key string) bool {
	owner, private := Owner(key)
	return v == Operator || !strings.HasPrefix(key, ArchivePrefix) && (!private || owner == string(v))
}

// Open returns the canonical form of a key that the viewer may use. Every
// operation on a session begins here.
func (v Viewer) Open(key string) (string, error) {
	key = strings.TrimSpace(key)
	switch canonical := Canonical(key); {
	case key == "":
		return "", invalid("key required")
	case len(key) > maxKey:
		return "", invalid("a session key may have %d bytes", maxKey)
	case v == Operator && strings.HasPrefix(key, ArchivePrefix):
		return key, nil
	case !v.Sees(canonical):
		return "", frames.Errorf(frames.CodeForbidden, "that session is private to another node")
	default:
		return canonical, nil
	}
}

func invalid(format string, args ...any) error {
	return frames.Errorf(frames.CodeInvalidRequest, format, args...)
}
