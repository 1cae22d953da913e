// Package commands is the catalogue of the node commands that nodegate knows.
// A node may offer others; they get the defaults.
package commands

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
)

const defaultDeadline = 30 * time.Second

// stopTime lets a node stop a command whose time is up, and say so.
const stopTime = 10 * time.Second

// Result is the kind of media that a command gives, if any.
type Result string

// The kinds of media.
const (
	Image Result = "image"
	Video Result = "video"
)

// Command describes a node command.
type Command struct {
	Name    string  `json:"name"`
	Summary string  `json:"summary,omitempty"`
	Params  []Param `json:"params"`
	// OwnSchema is the params' JSON Schema, if the node gave one.
	OwnSchema jsontext.Value `json:"schema,omitzero"`
	Result    Result         `json:"result,omitempty"`
	// Dangerous commands see, hear, locate, spend or execute.
	Dangerous bool `json:"dangerous"`
	// Shows is set for commands that only put something before a person.
	Shows bool `json:"-"`
	// deadline covers the command at its default duration.
	deadline time.Duration
}

// Offer is a command with the nodes on which someone may invoke it.
type Offer struct {
	Command
	Nodes []Target
}

// Target is a node, as an agent gets to know it.
type Target struct {
	ID, Name     string
	Self, Online bool
}

// Info is what a node may say of a command in its hello's commandInfo.
type Info struct {
	Description string         `json:"description,omitempty"`
	Params      jsontext.Value `json:"params,omitzero"`
}

// Describe is Lookup with what the node has said of the command. The node's
// word never changes whether a command is dangerous.
func Describe(name string, said jsontext.Value) Command {
	c, info := Lookup(name), Info{}
	if said != nil && peerjson.Unmarshal(said, &info) == nil {
		c.Summary = cmp.Or(fmt.Sprintf("%.500s", info.Description), c.Summary)
		if info.Params.Kind() == '{' {
			c.Params, c.OwnSchema = nil, info.Params
		}
	}
	return c
}

// Names returns the names of the known commands.
func Names() (names []string) {
	for _, c := range catalogue {
		names = append(names, c.Name)
	}
	return names
}

// Lookup describes the command of that name.
func Lookup(name string) Command {
	if i := slices.IndexFunc(catalogue, func(c Command) bool { return c.Name == name }); i >= 0 {
		return catalogue[i]
	}
	// What nodegate does not know of these families is no safer than what it does.
	return Command{Name: name, Dangerous: pattern.Globs{"camera.*", "screen.*", "location.*", "sms.*"}.Matches(name)}
}

// RunsPrograms reports whether the command starts a program of the caller's
// choice, lifts the node's guard against that, or can put one where it will be run.
func (c Command) RunsPrograms() bool {
	return c.Name == Run || c.Name == SetApprovals || c.Name == FilePut
}

// Deadline returns how long to wait for the result by default: longer than
// any duration that params ask for, and than the time for which the node says
// that it works. WorkTime is 0 if it does not say.
func (c Command) Deadline(params []byte, workTime time.Duration) time.Duration {
	var asked struct {
		Duration float64 `json:"durationMs"`
		Timeout  float64 `json:"timeoutMs"`
		Delay    float64 `json:"delayMs"`
	}
	_ = peerjson.Unmarshal(params, &asked) // Other params are the node's to judge.
	own := min(max(asked.Duration, asked.Timeout, 0)+max(asked.Delay, 0), float64(24*time.Hour/time.Millisecond))
	deadline := cmp.Or(c.deadline, defaultDeadline) + time.Duration(own)*time.Millisecond
	if c.Name == Run && asked.Timeout <= 0 { // No node limits a program by itself to less.
		workTime = max(workTime, 10*time.Minute)
	}
	if workTime == 0 {
		return deadline
	}
	return max(deadline, workTime+stopTime)
}

// Prepare returns params as they are to be sent: compact, because Android
// scans them as text, and for Run without rawCommand, because nodes check that
// against their allowlist but run command. A page of the canvas host becomes the
// URL at which the node gets it. A Mac gets both texts of a notification, as it demands.
func (c Command) Prepare(params []byte, canvas Canvas) ([]byte, error) {
	if len(params) == 0 {
		return []byte("{}"), nil
	}
	if err := peerjson.Validate(params); err != nil {
		return nil, err
	}
	notifiesMac := c.Name == Notify && canvas.isMac()
	if c.Name == Run || c.opensPage() || notifiesMac {
		var fields map[string]jsontext.Value
		if err := peerjson.Unmarshal(params, &fields); err != nil {
			return nil, err
		}
		delete(fields, "rawCommand")
		for _, name := range []string{"title", "body"} {
			if notifiesMac && fields != nil && fields[name].Kind() != '"' {
				fields[name] = jsontext.Value(`""`)
			}
		}
		if page := pageIn(fields["url"]); page != "" && c.opensPage() {
			url, err := canvas.urlOf(page)
			if err != nil {
				return nil, err
			}
			fields["url"] = peerjson.AppendQuoted(nil, []byte(url))
		}
		return json.Marshal(fields, peerjson.Lenient, json.Deterministic(true))
	}
	compact := jsontext.Value(params).Clone()
	err := compact.Compact()
	return compact, err
}
