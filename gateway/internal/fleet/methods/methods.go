// Package methods is the allowlist: all that a node may call, and all the
// events that mean something to the gateway.
package methods

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/chat"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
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
	// UI, Talk and Skills are as the operator has set them.
	UI     config.UI
	Talk   config.Talk
	Skills config.Skills

	Chat     *chat.Chat
	Fleet    *fleet.Fleet
	Trail    *audit.Trail
	Readings *readings.Keeper
	Settings Settings
	Meter    Meter
}

// Table answers nodes, on any transport. It needs Run.
type Table struct {
	Options
	methods map[string]method
	events  map[string]method
	phones  map[string]method               // of a phone's operator socket
	denied  atomic.Pointer[map[string]bool] // by name

	wakeWords     wakeWords
	health        healthCache
	shared        sharedConfig
	subscriptions subscriptions
}

// Task is the part of an answer that may wait.
type Task = func(context.Context) (*fleet.Message, error)

type object = map[string]any

// method is a row of the table of requests, or of events.
type method struct {
	scope  pairing.Scope
	handle handler
	// free is set for an answer that is ready, which costs nobody else anything.
	free  bool
	count func() // nil for events
}

func (t *Table) rows() (methods, events map[string]method) {
	const read, write, admin = pairing.ScopeRead, pairing.ScopeWrite, pairing.ScopeAdmin
	methods = map[string]method{
		"health":        {scope: read, free: true, handle: cached(t.healthMessage)},
		"voicewake.get": {scope: read, free: true, handle: cached(t.wakeWords.answer.Load)},
		"voicewake.set": {scope: write, handle: slow(t.setWakeWords)},
		"talk.mode":     {scope: write, handle: quick(t.talkMode)},
		"models.list":   {scope: read, handle: quick(t.listModels)},
		"skills.bins":   {scope: read, handle: slow(t.skillBins)},

		report.Method: {scope: write, handle: t.takeReport},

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
		"chat.unsubscribe": {scope: read, handle: quick(t.unsubscribe)},
		"exec.started":     {scope: write, handle: quick(t.execEvent(audit.KindExecStarted))},
		"exec.finished":    {scope: write, handle: quick(t.execEvent(audit.KindExecFinished))},
		"exec.denied":      {scope: write, handle: quick(t.execEvent(audit.KindExecDenied))},
	}
	return methods, events
}

// Scopes returns the scope that each method and each known event needs.
func Scopes() (methods, events map[string]pairing.Scope) {
	scopesOf := func(rows map[string]method) map[string]pairing.Scope {
		scopes := map[string]pairing.Scope{}
		for name, row := range rows {
			scopes[name] = row.scope
		}
		return scopes
	}
	methodRows, eventRows := new(Table).rows()
	return scopesOf(methodRows), scopesOf(eventRows)
}

// Names returns all that bridge.methods.deny can match.
func Names() []string {
	methods, events := Scopes()
	names := slices.AppendSeq(slices.Collect(maps.Keys(methods)), maps.Keys(events))
	names = slices.AppendSeq(names, maps.Keys(new(Table).phoneRows()))
	slices.Sort(names)
	return slices.Compact(names)
}

// New returns the Table.
func New(options Options) (*Table, error) {
	t := &Table{Options: options, subscriptions: subscriptions{byLink: map[*fleet.Link]map[string]func(){}}}
	t.methods, t.events = t.rows()
	t.phones = t.phoneRows()
	for _, rows := range []map[string]method{t.methods, t.phones} {
		for name, row := range rows {
			row.count = t.Meter.RPCCounter(name)
			rows[name] = row
		}
	}
	t.Deny(nil)
	t.Readings.Observe(t.showReading)
	if err := t.loadWakeWords(); err != nil {
		return nil, err
	}
	return t, t.loadConfig()
}

// Deny sets the patterns of the methods and events that no node may use.
func (t *Table) Deny(globs pattern.Globs) {
	var denied map[string]bool // Looking into nil costs nothing.
	for _, name := range Names() {
		if !globs.Matches(name) {
			continue
		}
		if denied == nil {
			denied = map[string]bool{}
		}
		denied[name] = true
	}
	if denied["config.get"] { // It would give a part of the same.
		denied["talk.config"] = true
	}
	t.denied.Store(&denied)
}

// Request answers an RPC, if it is in the table and the node may call it.
func (t *Table) Request(link *fleet.Link, name string, params []byte) (*fleet.Message, Task, error) {
	return t.request(link, name, t.methods[name], params)
}

func (t *Table) request(link *fleet.Link, name string, row method, params []byte) (*fleet.Message, Task, error) {
	if row.count != nil {
		row.count()
	}
	err := t.allow(link, name, row)
	if err != nil || !row.free || len(params) > maxFreeParams {
		link.Spend(fleet.CostOf(len(params)))
	}
	if err != nil {
		return nil, nil, err
	}
	answer, later, err := row.start(link, name, params)
	if later == nil {
		return answer, nil, err
	}
	return nil, t.metered(link, name, t.checkedAgain(link, name, row, later)), nil
}

// CheckRequest returns why the node may not call a method, which it also records, or nil.
func (t *Table) CheckRequest(link *fleet.Link, name string) error {
	return t.allow(link, name, t.methods[name])
}

const maxFreeParams = 1 << 10

// metered times a task, and charges the node for a long answer.
func (t *Table) metered(link *fleet.Link, name string, task Task) Task {
	began := time.Now()
	return func(ctx context.Context) (*fleet.Message, error) {
		answer, err := task(ctx)
		t.Meter.TimeRPC(name, time.Since(began))
		if err == nil {
			link.Spend(fleet.CostOf(len(answer.Payload)) - 1)
		}
		return answer, err
	}
}

// checkedAgain makes queued work run only if the node still has the right to it.
func (t *Table) checkedAgain(link *fleet.Link, name string, row method, task Task) Task {
	return func(ctx context.Context) (*fleet.Message, error) {
		if err := t.allow(link, name, row); err != nil {
			return nil, err
		}
		return task(ctx)
	}
}

// allow returns why a node may not use a row, which it also records, or nil.
func (t *Table) allow(link *fleet.Link, name string, row method) error {
	switch denied := row.handle == nil || (*t.denied.Load())[name]; {
	case !denied && link.Who.Has(row.scope):
		return nil
	case link.IsCompanion:
		return t.forbid(link, name, phoneRefusal(link, row.scope, denied))
	case denied:
		return t.forbid(link, name, "Method not allowed")
	default:
		return t.forbid(link, name, "Method not allowed: it needs the scope "+row.scope)
	}
}

func (m method) start(link *fleet.Link, name string, params []byte) (*fleet.Message, Task, error) {
	text, err := objectIn(params)
	if err != nil {
		return nil, nil, fault.Invalid("invalid %s params: %v", name, err)
	}
	answer, later, err := m.handle(link, text)
	if bad, ok := errors.AsType[badParams](err); ok {
		err = fault.Invalid("invalid %s params: %v", name, bad.error)
	}
	return answer, later, err
}

func (t *Table) forbid(link *fleet.Link, method, message string) error {
	method = fmt.Sprintf("%.100s", method)
	t.refuse(link, "forbidden", method, message)
	return fault.Forbidden("%s", message).With("method", method)
}

func (t *Table) refuse(link *fleet.Link, reason, name, why string) {
	t.Trail.Record(refusalOf(link, reason, name, why))
}

func refusalOf(link *fleet.Link, reason, name, why string) audit.Event {
	return audit.Event{
		Kind: audit.KindRefused, Actor: link.Who.Key(), NodeID: link.NodeID, Address: link.Origin.Addr.String(), Reason: reason,
		Message: fmt.Sprintf("refused %q of %.80q: %q", name, link.Label(), why),
	}
}
