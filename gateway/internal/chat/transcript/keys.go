package transcript

import (
	"strings"
)

const (
	// MainKey is the session that all devices share unless they name another.
	MainKey = agentPrefix + "main"
	// ArchivePrefix begins the keys of transcripts that a reset, a deletion or a
	// compaction has put aside. No node can name one.
	ArchivePrefix = "archived:"

	agentPrefix   = "agent:main:"
	privatePrefix = "node-"
	rulePrefix    = "rule-"
	// MaxKey is the most bytes in a key.
	MaxKey = 512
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

// ShortID returns as much of a node's id as OpenClaw's Android app puts into its private key.
func ShortID(nodeID string) string { return nodeID[:min(len(nodeID), 12)] }

// RuleKey returns the key of the session in which a rule's turns are kept.
func RuleKey(rule string) string { return rulePrefix + rule }

// IsOfRule reports whether a canonical key is one that RuleKey could have given.
func IsOfRule(key string) bool {
	rest, _ := afterAgent(key)
	return strings.HasPrefix(rest, rulePrefix)
}

// Rekey returns what a node's private key becomes when the node's id changes.
func Rekey(key, oldID, newID string) string { return strings.TrimSuffix(key, oldID) + newID }

// IsArchive reports whether a key names a transcript that was put aside.
func IsArchive(key string) bool { return strings.HasPrefix(key, ArchivePrefix) }

// Owner returns the id of the node to which a canonical key is private.
func Owner(key string) (nodeID string, private bool) {
	rest, _ := afterAgent(key)
	return strings.CutPrefix(rest, privatePrefix)
}
