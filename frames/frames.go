// Package frames is the wire format of the Bridge protocol: one JSON object a
// line. It reads whatever real clients send, and writes only what the
// strictest of them accept.
//
// A [Reader] splits a stream into lines, [Frame.Decode] parses one, and
// [Frame.Append] encodes one.
package frames

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/flow"
)

// DefaultPort is the TCP port on which clients expect a gateway.
const DefaultPort = 18790

// MaxLineToNode is the longest line that every client can read.
const MaxLineToNode = 8<<20 - 1

// Type says what a frame is, and so which of its fields count.
type Type string

// The frame types, each with its sender and its fields.
const (
	TypeHello       Type = "hello"        // node: Declaration, Token
	TypePairRequest Type = "pair-request" // node: Declaration, Invite
	TypeHelloOK     Type = "hello-ok"     // gateway: Welcome
	TypePairOK      Type = "pair-ok"      // gateway: Token
	TypeError       Type = "error"        // gateway: Code, Message
	TypePing        Type = "ping"         // both: ID
	TypePong        Type = "pong"         // both: ID
	TypeRequest     Type = "req"          // node: ID, Method, Params
	TypeResponse    Type = "res"          // gateway: ID, OK, Payload or Error
	TypeEvent       Type = "event"        // both: Event, Payload
	TypeInvoke      Type = "invoke"       // gateway: ID, Command, Params
	TypeInvokeRes   Type = "invoke-res"   // node: ID, OK, Payload or Error

	// These two go only to a node that has offered FeatureCancel. The invoke
	// still gets its one invoke-res, with CodeAborted if it was stopped.
	TypeCancel  Type = "cancel"  // gateway: ID of an invoke to stop
	TypeAbandon Type = "abandon" // gateway: ID of an invoke to drop, unless it has started

	// These two belong to an invoke with Stream set, which goes only to a node that
	// has offered FeatureStream.
	TypeData   Type = "data"   // both: ID, FD, Size. Size raw bytes follow the line; 0 ends the input.
	TypeCredit Type = "credit" // both: ID, Credit
)

// FeatureStream is the addition to the protocol of TypeData and TypeCredit. It
// needs FeatureCancel.
const FeatureStream = "stream"

// FeatureReadings is the addition to the protocol of the method readings.report.
const FeatureReadings = "readings"

// FeatureCancel is the addition to the protocol of TypeCancel and TypeAbandon.
const FeatureCancel = "cancel"

// Frame is any line of the protocol. Its Type says which fields count.
type Frame struct {
	Type Type
	ID   ID

	Declaration
	Welcome
	Token  string
	Invite string
	// Features are additions to the protocol. A node offers them in its hello or
	// pair-request, and the gateway names those that it accepts in hello-ok.
	Features []string
	// WorkTimeMs is how long the node lets a command run, if it says so in its
	// hello or pair-request. Callers then wait that long by default.
	WorkTimeMs int64

	Code    Code
	Message string

	Method  string
	Command string
	Event   string
	Params  Payload
	Payload Payload
	OK      bool
	Error   *Error

	// Stream marks an invoke whose input and output travel as data frames.
	Stream bool
	// Credit is how many more data frames the receiver of this one may send. Like FD
	// and Size, it is -1 if the frame has something else than a whole number there.
	Credit int
	FD     flow.FD
	Size   int
}

// ID matches an answer to its question. A number is read as its text.
type ID string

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
	Caps            []string        `json:"caps,omitempty"`
	Commands        []string        `json:"commands,omitempty"`
	Permissions     map[string]bool `json:"permissions,omitempty"`
	// CommandInfo gives commands a description and a params schema, for agents.
	CommandInfo map[string]jsontext.Value `json:"commandInfo,omitempty"`
}

// Welcome is what the gateway says of itself in hello-ok.
type Welcome struct {
	ServerName string `json:"serverName"`
	// CanvasHostURL is repeated in Surfaces as "canvas", where later apps look.
	CanvasHostURL string            `json:"canvasHostUrl,omitempty"`
	Surfaces      map[string]string `json:"pluginSurfaceUrls,omitempty"`
	// TailnetDNS is the gateway's MagicDNS name, by which a node that leaves
	// the LAN can still reach it.
	TailnetDNS string `json:"tailnetDns,omitempty"`
}

// Fingerprint returns the pin of a DER certificate, as clients compute it.
func Fingerprint(certificate []byte) string {
	sum := sha256.Sum256(certificate)
	return hex.EncodeToString(sum[:])
}
