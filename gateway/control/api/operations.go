// Package api declares the operator's operations and calls them over HTTP:
// POST /api/<name> with JSON params. Times are milliseconds since 1970.
package api

import (
	"net/netip"
)

// Operation names an operation with params P and one result R.
type Operation[P, R any] string

// Stream names an operation whose results come one a line until it ends.
type Stream[P, R any] string

// None is the params or the result of an operation that has none.
type None struct{}

// The operations.
const (
	GetStatus    Operation[None, Status]            = "status"
	GetActivity  Operation[None, Activity]          = "events.activity"
	ListEvents   Operation[EventsParams, Events]    = "events.list"
	FollowEvents Stream[EventsParams, Event]        = "events.follow"
	WatchEvents  Stream[EventsParams, Events]       = "events.watch"
	ListPending  Operation[None, Pending]           = "nodes.pending"
	Approve      Operation[ApproveParams, Approval] = "nodes.approve"
	Reject       Operation[RejectParams, Rejection] = "nodes.reject"
	Unblock      Operation[NodeParams, Unblocked]   = "nodes.unblock"
	ListNodes    Operation[None, Nodes]             = "nodes.status"
	// LiftHold is Unblock with its optional params.
	LiftHold   Operation[UnblockParams, Unblocked] = "nodes.unblock"
	ListBlocks Operation[None, Blocks]             = "nodes.blocks"
	Preview    Operation[PreviewParams, Request]   = "nodes.preview"
	// FilterNodes is ListNodes with its optional params.
	FilterNodes    Operation[NodesParams, Nodes]         = "nodes.status"
	Describe       Operation[NodeParams, Described]      = "nodes.describe"
	ListCommands   Operation[NodeParams, Commands]       = "nodes.commands"
	Rename         Operation[RenameParams, Node]         = "nodes.rename"
	Grant          Operation[GrantParams, Changed]       = "nodes.grant"
	Ungrant        Operation[GrantParams, Changed]       = "nodes.ungrant"
	Tag            Operation[TagParams, Changed]         = "nodes.tag"
	Untag          Operation[TagParams, Changed]         = "nodes.untag"
	Revoke         Operation[NodeParams, Node]           = "nodes.revoke"
	Replace        Operation[ReplaceParams, Node]        = "nodes.replace"
	Rotate         Operation[NodeParams, Added]          = "nodes.rotate"
	Add            Operation[AddParams, Added]           = "nodes.add"
	Invite         Operation[InviteParams, Invitation]   = "nodes.invite"
	ListInvites    Operation[None, Invites]              = "nodes.invites"
	Uninvite       Operation[UninviteParams, Uninvited]  = "nodes.uninvite"
	GetWideArea    Operation[None, WideArea]             = "dns.zone"
	Invoke         Operation[InvokeParams, InvokeResult] = "nodes.invoke"
	Cancel         Operation[CancelParams, Cancelled]    = "nodes.cancel"
	Select         Operation[SelectParams, Selection]    = "nodes.select"
	Each           Stream[EachParams, EachResult]        = "nodes.each"
	Reload         Operation[None, Reloaded]             = "reload"
	InvokeStreamed Stream[StreamParams, StreamEvent]     = "nodes.stream"
	SendInput      Operation[None, InputSent]            = "nodes.input"

	Send          Stream[SendParams, RunEvent]         = "chat.send"
	Watch         Stream[SessionParams, RunEvent]      = "chat.watch"
	Abort         Operation[AbortParams, Aborted]      = "chat.abort"
	FollowChat    Stream[FollowChatParams, ChatUpdate] = "chat.follow"
	WatchSessions Stream[SessionsParams, Sessions]     = "sessions.watch"
	GetHistory    Operation[HistoryParams, History]    = "chat.history"
	ListSessions  Operation[SessionsParams, Sessions]  = "sessions.list"
	ResetSession  Operation[SessionParams, Session]    = "sessions.reset"
	DeleteSession Operation[DeleteParams, Deleted]     = "sessions.delete"

	ListDevices  Operation[None, Devices]          = "devices.list"
	TrustDevice  Operation[DeviceParams, Device]   = "devices.trust"
	RevokeDevice Operation[DeviceParams, Device]   = "devices.revoke"
	RefreshToken Operation[None, Token]            = "token.refresh"
	IssueToken   Operation[TokenParams, Token]     = "token.issue"
	GetSecret    Operation[None, Secret]           = "token.secret"
	ConsoleLink  Operation[LinkParams, Invitation] = "console.link"
	Backup       Stream[None, Chunk]               = "backup"
)

// Reloaded lists the settings that had changed, by key.
type Reloaded struct {
	Applied []string `json:"applied"`
	// NeedRestart take effect only at the next start.
	NeedRestart []string `json:"needRestart"`
	// Warnings are those of the rules and of the MQTT patterns.
	Warnings []string `json:"warnings,omitempty"`
}

// Chunk is a piece of a file.
type Chunk struct {
	Data []byte `json:"data"`
}

// Status is the gateway at a glance.
type Status struct {
	Name      string   `json:"name"`
	Version   string   `json:"version"`
	PID       int      `json:"pid"`
	StartedAt int64    `json:"startedAtMs"`
	Home      string   `json:"home"`
	Port      uint16   `json:"port"`
	Bind      []string `json:"bind"`
	Listening []string `json:"listening"`
	// Control is the URL of the control port.
	Control string `json:"control"`
	// TLS is "optional", "required" or "off".
	TLS         string    `json:"tls"`
	Fingerprint string    `json:"fingerprint,omitempty"`
	Paired      int       `json:"paired"`
	Connected   int       `json:"connected"`
	Pending     int       `json:"pending"`
	Services    []Service `json:"services"`
	// OpenClaw is set if the bridge's port also takes OpenClaw's WebSocket protocol.
	OpenClaw bool `json:"openclaw"`
}

// Service is a part of the gateway that can fail without stopping the rest.
type Service struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	// Warnings say which of its settings would not work as things are.
	Warnings []string `json:"warnings,omitempty"`
}

// WideArea is the gateway's DNS-SD zone.
type WideArea struct {
	Domain  string `json:"domain"`
	Enabled bool   `json:"enabled"`
	// Servers are the gateway's tailnet addresses. Without any there is no Zone.
	Servers []netip.Addr `json:"servers"`
	Zone    string       `json:"zone,omitempty"`
}

// DescribeOpenClaw says in words whether OpenClaw's nodes can connect.
func (s Status) DescribeOpenClaw() string {
	if s.OpenClaw {
		return "on, so its apps and hosts can connect to the same port"
	}
	return "off, since openclaw.enabled is false"
}
