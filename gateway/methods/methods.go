// Package methods is the allowlist: all that a node may call, and all the
// events that mean something to the gateway.
package methods

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/audit"
	"github.com/nodegate/nodegate/gateway/commands"
	"github.com/nodegate/nodegate/gateway/fleet"
	"github.com/nodegate/nodegate/pairing"
)

// Settings keeps small values across restarts.
type Settings interface {
	// Setting leaves into untouched if nothing is stored.
	Setting(key string, into any) error
	SetSetting(key string, value any) error
}

// Options are what the methods work on.
type Options struct {
	Denied   commands.Patterns
	Fleet    *fleet.Fleet
	Trail    *audit.Trail
	Settings Settings
}

// Table answers nodes. It is a bridge.Handler.
type Table struct {
	Options
	methods   map[string]method
	wakeWords wakeWords
	health    healthCache
}

// Task is the part of an answer that may wait.
type Task = func(context.Context) (frames.Payload, error)

// caller is the node that asks.
type caller struct {
	link *fleet.Link
	node *pairing.Node
}

type method struct {
	scope  pairing.Scope
	handle handler
	denied bool
}

// handler gets params that are a JSON object, or empty.
type handler func(c caller, params []byte) (frames.Payload, Task, error)

// New returns the Table.
func New(options Options) (*Table, error) {
	t := &Table{Options: options}
	const read, write = pairing.ScopeRead, pairing.ScopeWrite
	t.methods = map[string]method{
		"health":        {scope: read, handle: cached(t.healthPayload)},
		"voicewake.get": {scope: read, handle: cached(t.wakeWords.payload)},
		"voicewake.set": {scope: write, handle: slow(t.setWakeWords)},
	}
	for name, m := range t.methods {
		m.denied = t.Denied.Matches(name)
		t.methods[name] = m
	}
	return t, t.loadWakeWords()
}

// Request answers an RPC, if it is in the table and the node may call it.
func (t *Table) Request(link *fleet.Link, name string, params frames.Payload) (frames.Payload, Task, error) {
	m, known := t.methods[name]
	node := link.Node()
	switch {
	case !known || m.denied || node == nil:
		return frames.Payload{}, nil, t.forbid(link, name, "Method not allowed")
	case !node.Scopes.Has(m.scope):
		return frames.Payload{}, nil, t.forbid(link, name, fmt.Sprintf("Method not allowed: it needs the scope %s", m.scope))
	}
	text, err := objectIn(params)
	if err != nil {
		return frames.Payload{}, nil, invalidParams(name, err)
	}
	payload, later, err := m.handle(caller{link, node}, text)
	if bad, ok := errors.AsType[badParams](err); ok {
		err = invalidParams(name, bad.error)
	}
	return payload, later, err
}

func (t *Table) forbid(link *fleet.Link, method, message string) error {
	method = fmt.Sprintf("%.100s", method)
	t.Trail.Record(audit.Event{
		Kind: audit.KindRefused, NodeID: link.NodeID, Address: link.Origin.Addr.String(), Reason: "forbidden",
		Message: fmt.Sprintf("%.80q called %q: %s", link.NodeID, method, message),
	})
	return &frames.Error{Code: frames.CodeForbidden, Message: message, Details: map[string]any{"method": method}}
}

// objectIn returns the params if they are an object. Other valid JSON counts
// as none.
func objectIn(params frames.Payload) ([]byte, error) {
	text := params.Take()
	if len(text) == 0 || bytes.Equal(text, []byte("{}")) {
		return nil, nil
	}
	if err := frames.Validate(text); err != nil || text[0] != '{' {
		return nil, err
	}
	return text, nil
}

// badParams marks an error as the fault of the params.
type badParams struct{ error }

func invalidParams(method string, cause error) error {
	return frames.Errorf(frames.CodeInvalidRequest, "invalid %s params: %v", method, cause)
}

// cached adapts a method that ignores its params and has its answer ready.
func cached(answer func() frames.Payload) handler {
	return func(caller, []byte) (frames.Payload, Task, error) { return answer(), nil, nil }
}

// slow adapts a method that may wait for the disk.
func slow[P, R any](run func(caller, P) (R, error)) handler {
	return func(c caller, text []byte) (frames.Payload, Task, error) {
		params, err := decode[P](text)
		if err != nil {
			return frames.Payload{}, nil, err
		}
		return frames.Payload{}, func(context.Context) (frames.Payload, error) {
			result, err := run(c, params)
			return frames.NewPayload(result), err
		}, nil
	}
}

// lenient, embedded in params, lets unknown keys pass.
type lenient struct{}

func (lenient) allowsUnknownKeys() {}

func decode[P any](text []byte) (params P, err error) {
	if _, allowed := any(params).(interface{ allowsUnknownKeys() }); len(text) > 0 {
		err = frames.Unmarshal(text, &params, json.RejectUnknownMembers(!allowed))
	}
	if err != nil {
		return params, badParams{err}
	}
	return params, nil
}
