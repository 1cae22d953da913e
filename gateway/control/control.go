// Package control is the operator's operations, written once. Every interface
// goes through [Control.Do], which checks the caller's scope.
package control

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/audit"
	"github.com/nodegate/nodegate/gateway/chat"
	"github.com/nodegate/nodegate/gateway/commands"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/fleet"
	"github.com/nodegate/nodegate/pairing"
)

// Caller is who asks for an operation.
type Caller struct {
	// Name stands for the caller in the audit trail.
	Name   string
	Scopes pairing.Scopes
	// Allow, unless nil, narrows the scope execute.
	Allow commands.Rules

	// These are those of a JWT's bearer.
	DeviceID string
	Expires  time.Time
	claims   *claims
	trusted  func() bool
}

func (c Caller) present() bool { return c.trusted == nil || c.trusted() }

// narrow is the caller's part of the invoke check.
func (c Caller) narrow(node *pairing.Node, command string) *frames.Error {
	if c.Allow == nil || c.Allow.Allow(node.NodeID, node.Alias, false, command) {
		return nil
	}
	refusal := frames.Errorf(frames.CodeForbidden, "%q on %q is outside what this caller is allowed (--allow %q)", command, node.NodeID, []string(c.Allow))
	refusal.Details = map[string]any{"reason": "not-allowed"}
	return refusal
}

// scopeLocal guards what would let a token outgrow its own rights. No token has it.
const scopeLocal pairing.Scope = "local"

// Operator is whoever can open the control socket.
func Operator() Caller {
	return Caller{Name: "the operator", Scopes: pairing.Scopes{pairing.ScopeRead, pairing.ScopeWrite, pairing.ScopeExecute, pairing.ScopeAdmin, scopeLocal}}
}

// Options are what the operations work on.
type Options struct {
	Registry *pairing.Registry
	Fleet    *fleet.Fleet
	Trail    *audit.Trail
	Chat     *chat.Chat
	// MayCall is what the agent may invoke beyond its defaults.
	MayCall commands.Rules
	Home    config.Home
	// Snapshot copies the database to a new file.
	Snapshot func(ctx context.Context, path string) error
	// Secret signs and checks tokens.
	Secret api.Secret
	// Status reports what only the gateway's wiring knows.
	Status  func() api.Status
	Network Network
}

// Network is where the gateway can be reached, and by whom.
type Network interface {
	// Addresses returns the bridge's addresses to give to a node, best first.
	Addresses() []string
	WideArea() api.WideArea
	// ConsoleURL returns where a browser reaches the control port.
	ConsoleURL() string
	// WhoIs returns what Tailscale vouches for about an address, or nil.
	WhoIs(context.Context, netip.Addr) *api.TailnetPeer
}

// Control is the table of operations, safe for concurrent use.
type Control struct {
	Options
	operations map[string]operation
	devices    devices
}

// Reply delivers one result. It must not retain it.
type Reply = func(result any) error

type operation struct {
	scope   pairing.Scope
	streams bool
	run     func(ctx context.Context, caller Caller, params []byte, reply Reply) error
}

// New returns the table.
func New(options Options) *Control {
	c := &Control{Options: options, operations: map[string]operation{}}
	c.devices.open, c.devices.links = map[string]map[*context.CancelCauseFunc]struct{}{}, map[pairing.TokenHash]consoleLink{}
	const read, write, execute, admin = pairing.ScopeRead, pairing.ScopeWrite, pairing.ScopeExecute, pairing.ScopeAdmin

	unary(c, api.GetStatus, read, c.status)
	unary(c, api.GetWideArea, read, c.wideArea)
	unary(c, api.GetActivity, read, c.activity)
	unary(c, api.ListEvents, read, c.listEvents)
	stream(c, api.FollowEvents, read, c.followEvents)

	unary(c, api.ListPending, read, c.pending)
	unary(c, api.Approve, admin, c.approve)
	unary(c, api.Reject, admin, c.reject)
	unary(c, api.Unblock, admin, c.unblock)

	unary(c, api.ListNodes, read, c.listNodes)
	unary(c, api.Describe, read, c.describe)
	unary(c, api.ListCommands, read, c.listCommands)
	unary(c, api.Rename, admin, c.rename)
	unary(c, api.Grant, admin, c.grant)
	unary(c, api.Ungrant, admin, c.ungrant)
	unary(c, api.Revoke, admin, c.revoke)
	unary(c, api.Invite, admin, c.invite)
	unary(c, api.Add, admin, c.add)
	register(c, string(api.Invoke), operation{scope: execute}, c.invoke)

	stream(c, api.Send, write, c.send)
	stream(c, api.Watch, read, c.watch)
	unary(c, api.Abort, write, c.abort)
	unary(c, api.GetHistory, read, c.history)
	unary(c, api.ListSessions, read, c.listSessions)
	unary(c, api.ResetSession, admin, c.resetSession)
	unary(c, api.DeleteSession, admin, c.deleteSession)

	unary(c, api.ListDevices, read, c.listDevices)
	unary(c, api.TrustDevice, admin, c.trustDevice)
	unary(c, api.RevokeDevice, admin, c.revokeDevice)
	unary(c, api.RefreshToken, pairing.ScopeRefresh, c.refreshToken)
	unary(c, api.IssueToken, scopeLocal, c.issueToken)
	unary(c, api.GetSecret, scopeLocal, c.tokenSecret)
	stream(c, api.Backup, scopeLocal, c.backup)
	unary(c, api.ConsoleLink, scopeLocal, c.consoleLink)
	return c
}

// Do runs an operation and passes its results to reply: exactly one, unless
// the operation Streams or fails.
func (c *Control) Do(ctx context.Context, caller Caller, name string, params []byte, reply Reply) *frames.Error {
	op, known := c.operations[name]
	if !known {
		return frames.Errorf(frames.CodeInvalidRequest, "there is no operation %.80q", name)
	}
	if !caller.present() {
		return frames.AsError(revoked())
	}
	if op.scope == scopeLocal && !caller.Scopes.Has(scopeLocal) {
		return frames.Errorf(frames.CodeForbidden, "%s works only on the gateway's own command line", name)
	}
	if !caller.Scopes.Has(op.scope) {
		return frames.Errorf(frames.CodeForbidden, "%s needs the scope %s", name, op.scope)
	}
	err := op.run(ctx, caller, params, reply)
	if _, invalid := errors.AsType[*pairing.InvalidError](err); invalid {
		return frames.Errorf(frames.CodeInvalidRequest, "%v", err)
	} else if err != nil {
		return frames.AsError(err)
	}
	return nil
}

// Streams reports whether an operation has any number of results.
func (c *Control) Streams(name string) bool { return c.operations[name].streams }

func unary[P, R any](c *Control, name api.Operation[P, R], scope pairing.Scope, run func(context.Context, Caller, P) (R, error)) {
	register(c, string(name), operation{scope: scope}, func(ctx context.Context, caller Caller, params P, reply func(R) error) error {
		result, err := run(ctx, caller, params)
		if err != nil {
			return err
		}
		return reply(result)
	})
}

func stream[P, R any](c *Control, name api.Stream[P, R], scope pairing.Scope, run func(context.Context, Caller, P, func(R) error) error) {
	register(c, string(name), operation{scope: scope, streams: true}, run)
}

func register[P, R any](c *Control, name string, op operation, run func(context.Context, Caller, P, func(R) error) error) {
	op.run = func(ctx context.Context, caller Caller, text []byte, reply Reply) error {
		var params P
		if len(text) > 0 {
			if err := frames.Unmarshal(text, &params, json.RejectUnknownMembers(true)); err != nil {
				return invalid("invalid %s params: %v", name, err)
			}
		}
		return run(ctx, caller, params, func(result R) error { return reply(result) })
	}
	c.operations[name] = op
}

func invalid(format string, args ...any) error {
	return frames.Errorf(frames.CodeInvalidRequest, format, args...)
}
