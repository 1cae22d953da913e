// Package commands is the catalogue of the node commands that nodegate knows.
// A node may offer others; they get the defaults.
package commands

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames"
)

// Run is the command that runs a program on a node.
const Run = "system.run"

const defaultDeadline = 30 * time.Second

// Command describes a node command.
type Command struct {
	Name string
	// Dangerous commands see, hear, locate, spend or execute.
	Dangerous bool
	// deadline covers the command at its default duration.
	deadline time.Duration
}

var catalogue = []Command{
	{Name: "camera.snap", Dangerous: true},
	{Name: "camera.clip", Dangerous: true, deadline: 90 * time.Second},
	{Name: "screen.record", Dangerous: true, deadline: 120 * time.Second},
	{Name: "location.get", Dangerous: true},
	{Name: "sms.send", Dangerous: true},
	{Name: "canvas.eval", Dangerous: true},
	{Name: "canvas.snapshot", Dangerous: true},
	{Name: Run, Dangerous: true},
	{Name: "system.execApprovals.set", Dangerous: true},
}

// Lookup describes the command of that name.
func Lookup(name string) Command {
	if i := slices.IndexFunc(catalogue, func(c Command) bool { return c.Name == name }); i >= 0 {
		return catalogue[i]
	}
	return Command{Name: name}
}

// Deadline returns how long to wait for the result by default: longer than
// any duration that params ask for.
func (c Command) Deadline(params []byte) time.Duration {
	var asked struct {
		Duration float64 `json:"durationMs"`
		Timeout  float64 `json:"timeoutMs"`
		Delay    float64 `json:"delayMs"`
	}
	_ = frames.Unmarshal(params, &asked) // Other params are the node's to judge.
	own := min(max(asked.Duration, asked.Timeout, 0)+max(asked.Delay, 0), float64(24*time.Hour/time.Millisecond))
	return cmp.Or(c.deadline, defaultDeadline) + time.Duration(own)*time.Millisecond
}

// Prepare returns params as they are to be sent: compact, because Android
// scans them as text, and for Run without rawCommand, because nodes check that
// against their allowlist but run command.
func (c Command) Prepare(params []byte) ([]byte, error) {
	if len(params) == 0 {
		return []byte("{}"), nil
	}
	if err := frames.Validate(params); err != nil {
		return nil, err
	}
	if c.Name == Run {
		var fields map[string]jsontext.Value
		if frames.Unmarshal(params, &fields) != nil {
			return nil, errors.New("the JSON must be an object")
		}
		delete(fields, "rawCommand")
		return json.Marshal(fields, frames.Lenient, json.Deterministic(true))
	}
	compact := jsontext.Value(params).Clone()
	err := compact.Compact()
	return compact, err
}
