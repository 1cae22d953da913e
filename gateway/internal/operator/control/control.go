// Package control is the operator's operations, written once. Every interface
// goes through [Control.Do], which checks the caller's scope.
package control

import (
	"context"
	"errors"
	"net/netip"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/chat"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// Options are what the operations work on.
type Options struct {
	Registry *pairing.Registry
	Fleet    *fleet.Fleet
	Trail    *audit.Trail
	Readings *readings.Keeper
	Chat     *chat.Chat
	Rules    Rules
	// Warnings say which rules and MQTT patterns would not work as things are.
	Warnings func() []string
	Spool    *spool.Space
	// Answers is the memory of large results while they are made and sent.
	Answers *share.Pool
	// Reload applies the settings as they are now.
	Reload   func(access.Principal) (api.Reloaded, error)
	Home     config.Home
	Database Database
	// Secret signs and checks tokens.
	Secret api.Secret
	// Fingerprint is that of the bridge's certificate, and empty without TLS.
	Fingerprint string
	// Status reports what only the gateway's wiring knows.
	Status  func() api.Status
	Network Network
}

// Network is where the gateway can be reached, and by whom.
type Network interface {
	// BridgeAddresses returns those to give to a node, best first.
	BridgeAddresses() []string
	WideArea() api.WideArea
	// ConsoleURL returns where a browser reaches the control port.
	ConsoleURL() string
	// WhoIs returns what Tailscale vouches for about an address, or nil.
	WhoIs(context.Context, netip.Addr) *api.TailnetPeer
}

// Control is the table of operations, safe for concurrent use.
type Control struct {
	Options
	operations  map[string]operation
	devices     devices
	cancellable cancellable
	decisions   decisions
	unfed       unfed
	// params and calls are what callers share: the memory of long params, and the
	// number of operations in flight.
	params, calls *share.Pool
	// fanOuts is the memory of the invokes that nodes.each has in flight.
	fanOuts *share.Pool
}

// maxCalls is for all bearers of tokens together. One device can have half.
const maxCalls = 8192

// Reply delivers one result. It must not retain it.
type Reply = func(result any) error

type operation struct {
	scope   pairing.Scope
	streams bool
	run     func(ctx context.Context, caller access.Principal, params []byte, reply Reply) error
}

// New returns the table.
func New(options Options) *Control {
	c := &Control{Options: options, operations: map[string]operation{}}
	c.devices.open = map[string]map[*context.CancelCauseFunc]struct{}{}
	c.devices.links = map[pairing.TokenHash]consoleLink{}
	c.cancellable.calls = map[callKey]context.CancelCauseFunc{}
	c.params, c.calls = share.NewPool(paramsMemory), share.NewPool(maxCalls)
	c.fanOuts = share.NewPool(fanOutMemory)
	const read, write, execute, admin = pairing.ScopeRead, pairing.ScopeWrite, pairing.ScopeExecute, pairing.ScopeAdmin

	unary(c, api.GetStatus, read, c.status)
	stream(c, api.WatchState, read, c.watchState)
	unary(c, api.GetWideArea, read, c.wideArea)
	unary(c, api.GetActivity, read, c.activity)
	unary(c, api.ListEvents, read, c.listEvents)
	stream(c, api.FollowEvents, read, c.followEvents)
	stream(c, api.WatchEvents, read, c.watchEvents)

	unary(c, api.LatestReadings, read, c.lookup().Latest)
	unary(c, api.ReadingHistory, read, c.lookup().History)
	unary(c, api.EraseReadings, admin, c.eraseReadings)

	unary(c, api.ListPending, read, c.pending)
	unary(c, api.Approve, admin, c.approve)
	unary(c, api.Reject, admin, c.reject)
	unary(c, api.Preview, read, c.preview)
	unary(c, api.ListBlocks, read, c.listBlocks)
	unary(c, api.LiftHold, admin, c.unblock)

	unary(c, api.FilterNodes, read, c.listNodes)
	unary(c, api.Describe, read, c.describe)
	unary(c, api.ListCommands, read, c.listCommands)
	unary(c, api.Rename, admin, c.rename)
	unary(c, api.Grant, admin, c.grant)
	unary(c, api.Ungrant, admin, c.ungrant)
	unary(c, api.Tag, admin, c.tag)
	unary(c, api.Untag, admin, c.untag)
	unary(c, api.Revoke, admin, c.revoke)
	unary(c, api.Replace, admin, c.replace)
	unary(c, api.Rotate, admin, c.rotate)
	unary(c, api.Invite, admin, c.invite)
	unary(c, api.ListInvites, read, c.listInvites)
	unary(c, api.Uninvite, admin, c.uninvite)
	unary(c, api.Add, admin, c.add)
	register(c, string(api.Invoke), operation{scope: execute}, c.invoke)
	register(c, string(api.Each), operation{scope: execute, streams: true}, c.each)
	unary(c, api.ListCallable, execute, c.listCallable)
	unary(c, api.Select, execute, c.listReached)
	register(c, string(api.InvokeStreamed), operation{scope: execute, streams: true}, c.invokeStreamed)
	unary(c, api.SendInput, execute, refuseInput)
	unary(c, api.Cancel, execute, c.cancel)
	unary(c, api.Reload, admin, c.reload)
	unary(c, api.ListRules, read, c.listRules)
	unary(c, api.RunRule, admin, c.runRule)

	stream(c, api.Send, write, c.send)
	stream(c, api.Watch, read, c.watch)
	stream(c, api.FollowChat, read, c.followChat)
	stream(c, api.WatchSessions, read, c.watchSessions)
	unary(c, api.Abort, write, c.abort)
	unary(c, api.GetHistory, read, c.history)
	unary(c, api.ListSessions, read, c.listSessions)
	unary(c, api.ResetSession, admin, c.resetSession)
	unary(c, api.DeleteSession, admin, c.deleteSession)

	unary(c, api.ListDevices, read, c.listDevices)
	unary(c, api.TrustDevice, admin, c.trustDevice)
	unary(c, api.RevokeDevice, admin, c.revokeDevice)
	unary(c, api.RefreshToken, pairing.ScopeRefresh, c.refreshToken)
	unary(c, api.IssueToken, access.ScopeLocal, c.issueToken)
	unary(c, api.GetSecret, access.ScopeLocal, c.tokenSecret)
	stream(c, api.Backup, access.ScopeLocal, c.backup)
	unary(c, api.ConsoleLink, access.ScopeLocal, c.consoleLink)
	return c
}

// Allow returns why caller may not run an operation, or nil.
func (c *Control) Allow(caller access.Principal, name string) error {
	op, known := c.operations[name]
	if !known {
		return fault.Invalid("there is no operation %.80q", name)
	}
	return caller.Need(op.scope, name)
}

// Do runs an operation and passes its results to reply: exactly one, unless
// the operation Streams or fails.
func (c *Control) Do(ctx context.Context, caller access.Principal, name string, params []byte, reply Reply) *fault.Error {
	if err := c.Allow(caller, name); err != nil {
		return fault.From(err)
	}
	if !caller.Has(access.ScopeLocal) { // The operator can always get through, if only to revoke.
		if !c.calls.Take(caller.Key(), 1) {
			return fault.Unavailable("this client has its share of calls in flight: wait for some to end").Because("busy")
		}
		defer c.calls.Return(caller.Key(), 1)
	}
	ctx, done := context.WithCancel(ctx) // What the operation holds ends with it.
	defer done()
	err := c.operations[name].run(ctx, caller, params, reply)
	if err == nil {
		return nil
	}
	if _, invalid := errors.AsType[*pairing.InvalidError](err); invalid {
		return fault.Invalid("%v", err)
	}
	return fault.From(err)
}

// Scopes returns the scope that each operation needs.
func Scopes() map[string]pairing.Scope {
	scopes := map[string]pairing.Scope{}
	for name, op := range New(Options{}).operations {
		scopes[name] = op.scope
	}
	return scopes
}

// Streams reports whether an operation has any number of results.
func (c *Control) Streams(name string) bool { return c.operations[name].streams }

func unary[P, R any](c *Control, name api.Operation[P, R], scope pairing.Scope, run func(context.Context, access.Principal, P) (R, error)) {
	register(c, string(name), operation{scope: scope}, func(ctx context.Context, caller access.Principal, params P, reply func(R) error) error {
		result, err := run(ctx, caller, params)
		if err != nil {
			return err
		}
		return reply(result)
	})
}

func stream[P, R any](c *Control, name api.Stream[P, R], scope pairing.Scope, run func(context.Context, access.Principal, P, func(R) error) error) {
	register(c, string(name), operation{scope: scope, streams: true}, run)
}

func register[P, R any](c *Control, name string, op operation, run func(context.Context, access.Principal, P, func(R) error) error) {
	op.run = func(ctx context.Context, caller access.Principal, text []byte, reply Reply) error {
		var params P
		if len(text) > 0 {
			if err := peerjson.Unmarshal(text, &params, json.RejectUnknownMembers(true)); err != nil {
				return fault.Invalid("invalid %s params: %v", name, err)
			}
		}
		return run(ctx, caller, params, func(result R) error { return reply(result) })
	}
	c.operations[name] = op
}
