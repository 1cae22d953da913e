package api

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"
)

// NodeParams names a node by its id, its name or the start of its id.
type NodeParams struct {
	Node string `json:"node"`
}

// Peer is what the gateway has verified about a connection.
type Peer struct {
	RemoteIP string `json:"remoteIp,omitempty"`
	// Transport is "TLS", "plaintext", "tailnet" or "tailnet, TLS", after "OpenClaw, " if that is set.
	Transport string `json:"transport,omitempty"`
	// OpenClaw is set if it speaks OpenClaw's protocol, and not the Bridge's.
	OpenClaw bool `json:"openclaw,omitzero"`
	// Tailnet is filled in for pending requests and by describe.
	Tailnet *TailnetPeer `json:"tailnet,omitempty"`
}

// TailnetPeer is what Tailscale vouches for.
type TailnetPeer struct {
	Machine string `json:"machine"`
	User    string `json:"user"`
}

// Declaration is what a node says of itself. None of it is verified.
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
	// CommandInfo gives commands a description and a params schema.
	CommandInfo map[string]jsontext.Value `json:"commandInfo,omitempty"`
}

// Name returns the display name, or else the id.
func (d Declaration) Name() string { return cmp.Or(d.DisplayName, d.NodeID) }

// Node is a paired node. Its Declaration is the node's own word, except that
// DisplayName is the operator's once the node has been renamed.
type Node struct {
	Declaration
	Peer
	// Alias is the name that the operator has set or approved, and ClaimedName then the node's own.
	Alias       string `json:"alias,omitempty"`
	ClaimedName string `json:"claimedName,omitempty"`
	// Tags are its groups, without their "@".
	Tags      []string `json:"tags"`
	Paired    bool     `json:"paired"`
	Connected bool     `json:"connected"`

	Granted []string `json:"granted"`
	// Invokable are the commands that are declared, granted and not denied.
	Invokable []string `json:"invokable"`
	// ByNameOnly are the declared commands that no approval, invite or pattern grants.
	ByNameOnly []string `json:"byNameOnly,omitempty"`
	Scopes     []string `json:"scopes"`
	TLSOnly    bool     `json:"tlsOnly"`
	// Dangerous is filled in by Describe and WatchState. Of the commands that are declared or granted,
	// it has those that see, hear, locate, spend or execute.
	Dangerous []string `json:"dangerous,omitempty"`

	// InviteID names the invite that paired it, if one did.
	InviteID string `json:"inviteId,omitempty"`

	CreatedAt   int64   `json:"createdAtMs"`
	ApprovedAt  int64   `json:"approvedAtMs"`
	LastSeen    int64   `json:"lastSeenMs,omitzero"`
	ConnectedAt int64   `json:"connectedAtMs,omitzero"`
	RoundTripMs float64 `json:"roundTripMs,omitzero"`
	// Receiving is how much of a long result has arrived so far.
	Receiving int64 `json:"receivingBytes,omitzero"`
	// Warnings are set by a revocation that is not stored yet, or whose node's invite
	// is still open.
	Warnings []string `json:"warnings,omitempty"`
}

// NodesParams narrows the list of nodes.
type NodesParams struct {
	// Tags, unless empty, keep only the nodes that have one of them.
	Tags []string `json:"tags,omitempty"`
}

// Nodes lists the paired nodes: connected ones first, then by name.
type Nodes struct {
	TS    int64  `json:"ts"`
	Nodes []Node `json:"nodes"`
}

// Described is one node.
type Described struct {
	TS int64 `json:"ts"`
	Node
}

// Commands describes what can be invoked on a node.
type Commands struct {
	Commands []Command `json:"commands"`
}

// Command describes a node command.
type Command struct {
	Name    string  `json:"name"`
	Summary string  `json:"summary,omitempty"`
	Params  []Param `json:"params"`
	// Schema is the JSON Schema of the params, if the node gave one.
	Schema jsontext.Value `json:"schema,omitzero"`
	// Result is "image" or "video" for a command that gives one.
	Result string `json:"result,omitempty"`
	// Dangerous commands see, hear, locate, spend or execute.
	Dangerous bool `json:"dangerous"`
}

// Param is one of a command's params.
type Param struct {
	Name string `json:"name"`
	// Type is that of JSON Schema, or "strings" or "objects" for an array.
	Type     string   `json:"type"`
	Help     string   `json:"help"`
	Required bool     `json:"required,omitzero"`
	Enum     []string `json:"enum,omitempty"`
	// Min and Max bound a number. A Max of zero is none.
	Min float64 `json:"min,omitzero"`
	Max float64 `json:"max,omitzero"`
}

// The kinds of Request.
const (
	KindPair     = "pair"
	KindReplace  = "replace"
	KindAdopt    = "adopt"
	KindCommands = "commands"
	KindDevice   = "device"
)

// Request is something that waits for the operator's yes. Its Commands are
// exactly those that an approval grants.
type Request struct {
	ID   string `json:"requestId"`
	Kind string `json:"kind"`
	Declaration
	Peer
	// Dangerous are those of Commands that see, hear, locate, spend or execute.
	Dangerous []string `json:"dangerous"`
	// Withheld are the declared commands that an approval does not give.
	Withheld []string `json:"withheld"`
	// ByNameOnly are the declared commands that only a grant by name gives.
	ByNameOnly []string `json:"byNameOnly,omitempty"`
	TS         int64    `json:"ts"`
	ExpiresAt  int64    `json:"expiresAtMs,omitzero"`
	// Contested is set when another request names the same node id.
	Contested bool `json:"contested"`
	IsRepair  bool `json:"isRepair"`
	// NewName is the name that an approval gives the node.
	NewName string `json:"name,omitempty"`
	// Notes are sentences to read before approving. With Conflict, they say why
	// it cannot be approved as things are.
	Notes    []string `json:"notes,omitempty"`
	Conflict bool     `json:"conflict,omitzero"`
	// DeviceID and Scopes are those of a request of the kind "device". Of one that
	// replaces a node, Scopes are those that carry over.
	DeviceID string   `json:"deviceId,omitempty"`
	Scopes   []string `json:"scopes,omitempty"`
	// Replaces is the node that an approval continues, and whose token it kills.
	Replaces *Node `json:"replaces,omitempty"`
}

// Pending is what waits for the operator, newest first.
type Pending struct {
	Requests []Request `json:"pending"`
	// Knocking are blocked nodes that have tried to get in.
	Knocking    []Knock `json:"knocking"`
	Fingerprint string  `json:"fingerprint,omitempty"`
}

// Knock is the attempts of a rejected, revoked or replaced node.
type Knock struct {
	NodeID   string `json:"nodeId"`
	RemoteIP string `json:"remoteIp"`
	Reason   string `json:"reason"` // "rejected" or "dead-token"
	Count    int    `json:"count"`
	LastAt   int64  `json:"lastAtMs"`
}

// Choice narrows or widens an approval.
type Choice struct {
	// Commands, unless nil, are the only ones to grant.
	Commands []string `json:"commands,omitzero"`
	// Scopes add to read and write. If they name one of those, they are all.
	Scopes []string `json:"scopes,omitempty"`
}

// ApproveParams says yes to a request.
type ApproveParams struct {
	RequestID string `json:"requestId"`
	Choice
	// Name takes the place of the request's NewName.
	Name string `json:"name,omitempty"`
	// Replace names a paired node that the newcomer is to continue.
	Replace string `json:"replace,omitempty"`
}

// PreviewParams asks what approving a request would do.
type PreviewParams struct {
	RequestID string `json:"requestId"`
	// Replace is as in ApproveParams.
	Replace string `json:"replace,omitempty"`
}

// Approval is what an approval did.
type Approval struct {
	RequestID string `json:"requestId"`
	Kind      string `json:"kind"`
	Node      *Node  `json:"node,omitempty"`
	DeviceID  string `json:"deviceId,omitempty"`
}

// RejectParams says no to a request.
type RejectParams struct {
	RequestID string `json:"requestId"`
	Forever   bool   `json:"forever,omitzero"`
}

// Rejection is what a rejection did.
type Rejection struct {
	RequestID string `json:"requestId"`
	Kind      string `json:"kind"`
	NodeID    string `json:"nodeId"`
}

// Blocks lists the node ids that are blocked, in order.
type Blocks struct {
	Blocks []Block `json:"blocks"`
}

// Block is all that unblocking a node id would lift.
type Block struct {
	NodeID string `json:"nodeId"`
	Holds  []Hold `json:"holds"`
	// DeadTokens counts its revoked or replaced tokens, which raise no request.
	DeadTokens int `json:"deadTokens"`
	// Retired is "revoked" or "replaced" if no invite admits the id, nor any of Names.
	Retired string   `json:"retired,omitempty"`
	Names   []string `json:"names"`
}

// Hold keeps a rejected node from asking again from an address.
type Hold struct {
	RemoteIP string `json:"remoteIp"`
	// Until is zero for a hold that lasts for good.
	Until int64 `json:"untilMs,omitzero"`
}

// UnblockParams names what to unblock.
type UnblockParams struct {
	Node string `json:"node"`
	// RemoteIP lifts only the hold at that address. Node is then an exact id.
	RemoteIP string `json:"remoteIp,omitempty"`
}

// Unblocked counts the holds and dead tokens that were lifted.
type Unblocked struct {
	NodeID string `json:"nodeId"`
	Lifted int    `json:"lifted"`
}

// RenameParams sets the operator's name for a node. An empty one clears it.
type RenameParams struct {
	Node string `json:"node"`
	Name string `json:"name"`
}

// ReplaceParams lets the paired node With continue Node, whose token dies.
type ReplaceParams struct {
	Node string `json:"node"`
	With string `json:"with"`
}

// TagParams names tags to give or take. Node may be @TAG, for its present members.
type TagParams struct {
	Node string   `json:"node"`
	Tags []string `json:"tags"`
}

// Changed is the outcome of a change of rights or tags.
type Changed struct {
	// Node is set if the params named one node, and Members if they named a tag.
	*Node
	Members []Member `json:"members,omitempty"`
	// Warnings are set by a change that has taken effect and is not stored yet.
	Warnings []string `json:"warnings,omitempty"`
}

// Member says what a change to a tag's members did to one of them.
type Member struct {
	NodeID string `json:"nodeId"`
	// Name is the node's name, or else its id.
	Name    string `json:"name"`
	Changed bool   `json:"changed"`
	// Undeclared are the commands that a grant named and the node does not declare.
	// It was not given those.
	Undeclared []string `json:"undeclared,omitempty"`
}

// GrantParams names rights to give or take. Node may be @TAG, for its present
// members. A pattern in Commands stands for a node's present commands that match it.
type GrantParams struct {
	Node      string   `json:"node"`
	Commands  []string `json:"commands,omitempty"`
	Scopes    []string `json:"scopes,omitempty"`
	Plaintext bool     `json:"plaintext,omitzero"`
	// Literal takes no name for a pattern, since a node may call a command "*".
	Literal bool `json:"literal,omitzero"`
}

// AddParams pairs a node that has not asked.
type AddParams struct {
	NodeID   string   `json:"nodeId"`
	Name     string   `json:"name,omitempty"`
	Commands []string `json:"commands,omitempty"`
	Scopes   []string `json:"scopes,omitempty"`
}

// InviteParams approves in advance whichever nodes bring the join URL.
type InviteParams struct {
	Choice
	// Address replaces the gateway's own, as behind a port forward.
	Address string `json:"address,omitempty"`
	TTLMs   int64  `json:"ttlMs,omitzero"`
	// Uses is how many nodes it can pair, by default one.
	Uses int `json:"uses,omitzero"`
	// Tags are given to each of them.
	Tags []string `json:"tags,omitempty"`
	// OpenClaw asks for a setup code too, and QRFormat for that as an image: "svg" or "png".
	OpenClaw bool   `json:"openclaw,omitzero"`
	QRFormat string `json:"qr,omitempty"`
}

// Invitation holds the only copy of a join URL.
type Invitation struct {
	URL       string `json:"url"`
	ExpiresAt int64  `json:"expiresAtMs"`
	// ID and Uses are those of an invite. A link to the console has neither.
	ID   string `json:"inviteId,omitempty"`
	Uses int    `json:"uses,omitzero"`
	// SetupCode is the same invite for OpenClaw's clients, and QRCode its image as a data: URL.
	SetupCode string `json:"setupCode,omitempty"`
	QRCode    string `json:"qrCode,omitempty"`
}

// Invites lists those that can still pair a node, oldest first.
type Invites struct {
	Invites []InviteInfo `json:"invites"`
}

// InviteInfo is what the gateway keeps of an invite, which does not include its secret.
type InviteInfo struct {
	ID string `json:"inviteId"`
	Choice
	Tags []string `json:"tags"`
	// Uses is how many nodes it can pair in all, and Used how many it has.
	Uses      int   `json:"uses"`
	Used      int   `json:"used"`
	CreatedAt int64 `json:"createdAtMs"`
	ExpiresAt int64 `json:"expiresAtMs"`
}

// UninviteParams names an invite to end.
type UninviteParams struct {
	ID string `json:"inviteId"`
}

// Uninvited is an invite that has been ended.
type Uninvited struct {
	InviteInfo
	// Warnings are set if that has taken effect and is not stored yet.
	Warnings []string `json:"warnings,omitempty"`
}

// Added holds the only copy of a node's new token.
type Added struct {
	NodeID string `json:"nodeId"`
	Token  string `json:"token"`
	Node   Node   `json:"node"`
	// Addresses are where the node can reach the gateway, best first.
	Addresses []string `json:"addresses,omitempty"`
	// Fingerprint is that of the gateway's certificate, for the node to pin. It is empty without TLS.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Warnings are sentences for the operator.
	Warnings []string `json:"warnings,omitempty"`
}
