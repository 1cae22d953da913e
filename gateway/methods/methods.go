// Package methods is the allowlist: all that a node may call, and all the
// events that mean something to the gateway.
package methods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/audit"
	"github.com/nodegate/nodegate/gateway/chat"
	"github.com/nodegate/nodegate/gateway/commands"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/fleet"
	"github.com/nodegate/nodegate/pairing"
)

// Settings keeps small values across restarts.
type Settings interface {
	// Setting leaves into untouched if nothing is stored.
	Setting(key string, into any) error
	SetSetting(key string, value any) error
}

// Meter counts all requests, and times those that may wait. The others take
// less time than reading the clock twice and recording it would.
type Meter interface {
	RPCCounter(method string) func()
	TimeRPC(method string, took time.Duration)
}

// Options are what the methods work on.
type Options struct {
	Denied  commands.Patterns
	MayCall commands.Rules
	// UI, Talk and Skills are as the operator has set them.
	UI     config.UI
	Talk   config.Talk
	Skills config.Skills

	Chat     *chat.Chat
	Fleet    *fleet.Fleet
	Trail    *audit.Trail
	Settings Settings
	Meter    Meter
}

// Table answers nodes. It is a bridge.Handler, and needs Run.
type Table struct {
	Options
	methods map[string]method
	events  map[string]method

	wakeWords     wakeWords
	health        healthCache
	shared        sharedConfig
	subscriptions subscriptions
}

// Task is the part of an answer that may wait.
type Task = func(context.Context) (frames.Payload, error)

type object = map[string]any

// caller is the node that asks.
type caller struct {
	link *fleet.Link
	node *pairing.Node
}

type method struct {
	scope  pairing.Scope // empty for none
	handle handler
	denied bool
	count  func() // nil for events
}

func (t *Table) rows() (methods, events map[string]method) {
	const read, write, admin = pairing.ScopeRead, pairing.ScopeWrite, pairing.ScopeAdmin
	methods = map[string]method{
		"health":        {scope: read, handle: cached(t.healthPayload)},
		"voicewake.get": {scope: read, handle: cached(t.wakeWords.payload)},
		"voicewake.set": {scope: write, handle: slow(t.setWakeWords)},
		"talk.mode":     {scope: write, handle: quick(t.talkMode)},
		"models.list":   {scope: read, handle: quick(t.listModels)},
		"skills.bins":   {scope: read, handle: slow(t.skillBins)},

		"config.get":    {scope: read, handle: quick(t.getConfig)},
		"config.schema": {scope: read, handle: quick(t.configSchema)},
		"config.set":    {scope: admin, handle: slow(t.setConfig)},
		"config.patch":  {scope: admin, handle: slow(t.patchConfig)},

		"chat.history":     {scope: read, handle: slow(t.history)},
		"chat.send":        {scope: write, handle: slow(t.send)},
		"chat.abort":       {scope: write, handle: slow(t.abort)},
		"sessions.list":    {scope: read, handle: slow(t.listSessions)},
		"sessions.resolve": {scope: read, handle: slow(t.resolveSession)},
		// Outside the node's own session these also need admin.
		"chat.inject":      {scope: write, handle: slow(t.inject)},
		"sessions.patch":   {scope: write, handle: slow(t.patchSession)},
		"sessions.reset":   {scope: write, handle: slow(t.resetSession)},
		"sessions.delete":  {scope: write, handle: slow(t.deleteSession)},
		"sessions.compact": {scope: write, handle: slow(t.compactSession)},
	}
	events = map[string]method{
		"voice.transcript": {scope: write, handle: slow(t.transcript)},
		"agent.request":    {scope: write, handle: slow(t.agentRequest)},
		"chat.subscribe":   {scope: read, handle: quick(t.subscribe)},
		"chat.unsubscribe": {handle: quick(t.unsubscribe)},
		"exec.started":     {handle: quick(t.execEvent(audit.KindExecStarted))},
		"exec.finished":    {handle: quick(t.execEvent(audit.KindExecFinished))},
		"exec.denied":      {handle: quick(t.execEvent(audit.KindExecDenied))},
	}
	return methods, events
}

// Names returns all that bridge.methods.deny can match.
func Names() []string {
	methods, events := new(Table).rows()
	return slices.AppendSeq(slices.Collect(maps.Keys(methods)), maps.Keys(events))
}

// New returns the Table.
func New(options Options) (*Table, error) {
	t := &Table{Options: options, subscriptions: subscriptions{byLink: map[*fleet.Link]map[string]func(){}}}
	t.methods, t.events = t.rows()
	for _, table := range []map[string]method{t.methods, t.events} {
		for name, m := range table {
			if m.denied = t.Denied.Matches(name); t.methods[name].handle != nil {
				m.count = t.Meter.RPCCounter(name)
			}
			table[name] = m
		}
	}
	return t, cmp.Or(t.loadWakeWords(), t.loadConfig())
}

// Request answers an RPC, if it is in the table and the node may call it.
func (t *Table) Request(link *fleet.Link, name string, params frames.Payload) (frames.Payload, Task, error) {
	m, known := t.methods[name]
	if known {
		m.count()
	}
	payload, later, err := t.call(link, name, m, params)
	if later == nil {
		return payload, nil, err
	}
	began := time.Now()
	return payload, func(ctx context.Context) (frames.Payload, error) {
		defer func() { t.Meter.TimeRPC(name, time.Since(began)) }()
		return later(ctx)
	}, nil
}

func (t *Table) call(link *fleet.Link, name string, m method, params frames.Payload) (frames.Payload, Task, error) {
	node := link.Node()
	switch {
	case m.handle == nil || m.denied || node == nil:
		return frames.Payload{}, nil, t.forbid(link, name, "Method not allowed")
	case m.scope != "" && !node.Scopes.Has(m.scope):
		return frames.Payload{}, nil, t.forbid(link, name, fmt.Sprintf("Method not allowed: it needs the scope %s", m.scope))
	}
	text, err := objectIn(params)
	if err != nil {
		return frames.Payload{}, nil, invalid("invalid %s params: %v", name, err)
	}
	payload, later, err := m.handle(caller{link, node}, text)
	if bad, ok := errors.AsType[badParams](err); ok {
		err = invalid("invalid %s params: %v", name, bad.error)
	}
	return payload, later, err
}

func (t *Table) forbid(link *fleet.Link, method, message string) error {
	method = fmt.Sprintf("%.100s", method)
	t.refuse(link, "forbidden", method, message)
	return &frames.Error{Code: frames.CodeForbidden, Message: message, Details: map[string]any{"method": method}}
}

func (t *Table) refuse(link *fleet.Link, reason, name, why string) {
	t.Trail.Record(audit.Event{
		Kind: audit.KindRefused, NodeID: link.NodeID, Address: link.Origin.Addr.String(), Reason: reason,
		Message: fmt.Sprintf("refused %q of %.80q: %q", name, link.NodeID, why),
	})
}
