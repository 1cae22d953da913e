// Package pairing decides who may connect and what they may be asked.
//
// A [Registry] holds the paired nodes, the requests that wait for the
// operator, and the blocks that keep refused nodes from asking again. It knows
// no sockets and no SQL: connections appear as an [Applicant], and the
// database as a [Store].
package pairing

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// GuardCommand can lift a node's own guard on running programs. No approval
// includes it: only a grant by name does.
const GuardCommand = "system.execApprovals.set"

// Node is a paired node. A Node that a Registry hands out never changes, and
// must not be changed. Its JSON is a stored format.
type Node struct {
	Declaration `json:"declared"`
	Token       TokenHash `json:"-"`
	// Serial tells this pairing from every other that had or will have its id.
	// It stays when the node gets a new token, or is continued by another device.
	Serial string `json:"serial"`
	// Alias is the node's name, which the operator has set or approved. Unlike
	// DisplayName, the node cannot change it.
	Alias string `json:"alias,omitempty"`
	// Tags are the groups that the operator has put it in: sorted, and without "@".
	Tags    []string `json:"tags,omitempty"`
	Granted []string `json:"granted,omitempty"`
	// Declined are commands that the operator has said no to, so that
	// declaring them does not ask again.
	Declined []string `json:"declined,omitempty"`
	Scopes   Scopes   `json:"scopes,omitempty"`
	// TLSOnly refuses the node on connections that are not encrypted.
	TLSOnly bool `json:"tlsOnly,omitzero"`
	// Ask is the node's open request for further commands.
	Ask *Ask `json:"ask,omitempty"`
	// InviteID names the invite that paired it, if one did.
	InviteID string `json:"inviteId,omitempty"`
	// UnheardTokens counts the tokens that its invite has sent it. It is zero once
	// the node is known to have one.
	UnheardTokens int `json:"unheardTokens,omitzero"`

	CreatedAt  time.Time `json:"createdAt"`
	ApprovedAt time.Time `json:"approvedAt"`
	LastSeen   time.Time `json:"lastSeen,omitzero"`
	LastOrigin Origin    `json:"lastOrigin,omitzero"`
	// SeenBefore is what LastSeen was before the last hello.
	SeenBefore time.Time `json:"-"`

	registry *Registry
	// outdated is set once the Registry has replaced or removed this Node.
	outdated *atomic.Bool
}

// Current returns the node as it is now, or nil if its pairing has ended. It
// takes no lock unless the node has changed.
func (n *Node) Current() *Node {
	if !n.outdated.Load() {
		return n
	}
	if node := n.registry.Node(n.NodeID); node != nil && node.Serial == n.Serial {
		return node
	}
	return nil
}

// Declares reports whether the node offers a command.
func (n *Node) Declares(command string) bool { return holds(n.Commands, command) }

// IsGranted reports whether the operator has granted a command.
func (n *Node) IsGranted(command string) bool { return holds(n.Granted, command) }

// Ask is a paired node's request for commands that it was not granted.
type Ask struct {
	ID       string    `json:"id"`
	Commands []string  `json:"commands"`
	At       time.Time `json:"at"`
}

// Name returns what to call the node in front of a person.
func (n *Node) Name() string { return cmp.Or(n.Alias, n.Declaration.Name()) }

// Label returns the node's name, or else its id. Unlike Name, it is never a claim.
func (n *Node) Label() string { return cmp.Or(n.Alias, n.NodeID) }

// SortByLabel puts nodes in the order in which they are shown.
func SortByLabel(nodes []*Node) { slices.SortFunc(nodes, CompareLabels) }

// CompareLabels gives the order of SortByLabel.
func CompareLabels(a, b *Node) int {
	if order := strings.Compare(a.Label(), b.Label()); order != 0 {
		return order
	}
	return strings.Compare(a.NodeID, b.NodeID)
}

// Declaration is what a node claims about itself. It converts from the wire's
// type, whose JSON must be free to differ from what is stored.
type Declaration struct {
	NodeID          string          `json:"nodeId"`
	DisplayName     string          `json:"displayName,omitempty"`
	Platform        string          `json:"platform,omitempty"`
	Version         string          `json:"version,omitempty"`
	CoreVersion     string          `json:"coreVersion,omitempty"`
	UIVersion       string          `json:"uiVersion,omitempty"`
	DeviceFamily    string          `json:"deviceFamily,omitempty"`
	ModelIdentifier string          `json:"modelIdentifier,omitempty"`
	Caps            []string        `json:"caps"`
	Commands        []string        `json:"commands"`
	Permissions     map[string]bool `json:"permissions,omitempty"`
	// CommandInfo gives commands a description and a params schema, for agents.
	CommandInfo map[string]jsontext.Value `json:"commandInfo,omitempty"`
}

// Name returns the display name, or else the id.
func (d Declaration) Name() string { return cmp.Or(d.DisplayName, d.NodeID) }

// InfoOn returns what the node has said of a command, or nil.
func (d Declaration) InfoOn(command string) jsontext.Value { return d.CommandInfo[command] }

// normal gives equal declarations one spelling.
func (d Declaration) normal() Declaration {
	d.NodeID, d.DisplayName = strings.TrimSpace(d.NodeID), strings.TrimSpace(d.DisplayName)
	d.Caps, d.Commands = union(d.Caps), union(d.Commands)
	if len(d.Permissions) == 0 {
		d.Permissions = nil
	}
	return d
}

// equal leaves out CommandInfo, which grants nothing and which storing respells.
func (d Declaration) equal(other Declaration) bool {
	d.CommandInfo, other.CommandInfo = nil, nil
	return reflect.DeepEqual(d, other)
}

// updated lays a newer declaration over d. What the newer one omits stays.
func (d Declaration) updated(newer Declaration) Declaration {
	d.DisplayName = cmp.Or(newer.DisplayName, d.DisplayName)
	d.Platform = cmp.Or(newer.Platform, d.Platform)
	d.Version = cmp.Or(newer.Version, d.Version)
	d.CoreVersion = cmp.Or(newer.CoreVersion, d.CoreVersion)
	d.UIVersion = cmp.Or(newer.UIVersion, d.UIVersion)
	d.DeviceFamily = cmp.Or(newer.DeviceFamily, d.DeviceFamily)
	d.ModelIdentifier = cmp.Or(newer.ModelIdentifier, d.ModelIdentifier)
	if len(newer.Caps) > 0 {
		d.Caps = newer.Caps
	}
	if len(newer.Commands) > 0 {
		d.Commands, d.CommandInfo = newer.Commands, newer.CommandInfo
	}
	if len(newer.Permissions) > 0 && !maps.Equal(d.Permissions, newer.Permissions) {
		d.Permissions = newer.Permissions
	}
	return d
}

// Origin is what the gateway itself knows about a connection.
type Origin struct {
	Addr    netip.Addr `json:"addr"`
	TLS     bool       `json:"tls,omitzero"`
	Tailnet bool       `json:"tailnet,omitzero"`
	// Keyed is set if it speaks OpenClaw's protocol, whose handshake shows a key.
	Keyed bool `json:"keyed,omitzero"`
}

// Encrypted reports whether nobody on the way can read the connection.
func (o Origin) Encrypted() bool { return o.TLS || o.Tailnet || o.Addr.IsLoopback() }

// Transport names what protects the connection, for people.
func (o Origin) Transport() string {
	if o.Keyed {
		return "OpenClaw, " + o.protection()
	}
	return o.protection()
}

func (o Origin) protection() string {
	switch {
	case o.TLS && o.Tailnet:
		return "tailnet, TLS"
	case o.TLS:
		return "TLS"
	case o.Tailnet:
		return "tailnet"
	default:
		return "plaintext"
	}
}

// Source returns the unit by which strangers are counted: an IPv4 address, or
// an IPv6 /64, since one machine can use all of that.
func (o Origin) Source() netip.Prefix {
	source, _ := o.Addr.Prefix(min(o.Addr.BitLen(), 64)) // Fails only for lengths out of range.
	return source
}

// TokenHash is all that the gateway keeps of a token.
type TokenHash [sha256.Size]byte

// HashToken hashes a token as a node presents it.
func HashToken(token string) TokenHash { return sha256.Sum256([]byte(strings.TrimSpace(token))) }

func (h TokenHash) matches(other TokenHash) bool {
	return subtle.ConstantTimeCompare(h[:], other[:]) == 1
}

// newSecret returns 128 random bits.
func newSecret() string { return randomHex(16) }

func randomHex(size int) string {
	random := make([]byte, size)
	rand.Read(random)
	return hex.EncodeToString(random)
}
