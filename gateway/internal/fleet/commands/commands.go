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
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands/declared"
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
	// ofOpenClaw is set if the description holds only for a node that speaks OpenClaw's protocol.
	ofOpenClaw bool
	// grantedByName is set if no approval gives the command to its node.
	grantedByName bool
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

// Info is what a node says of one of its commands.
type Info = declared.Info

// Origin is what a command's description depends on, of where its node connects from.
type Origin interface {
	SpeaksOpenClaw() bool
	// NeedsGrantByName reports whether no approval gives the command to such a node.
	NeedsGrantByName(command string) bool
}

// Node is a paired node.
type Node interface {
	Origin
	// InfoOn returns what the node has said of a command, or nil.
	InfoOn(command string) jsontext.Value
}

// On describes a command of a node. Whatever decides by Dangerous or RunsPrograms asks
// here, or asks Over while there is no node yet.
func On(node Node, name string) Command {
	return Over(node, name).With(node.InfoOn(name))
}

// Over describes a command of any node that connects from origin. OpenClaw's own commands
// count only over its protocol, since a Bridge node's script may have any name. There an
// unknown command is dangerous, since OpenClaw adds some in most releases.
func Over(origin Origin, name string) Command {
	if !origin.SpeaksOpenClaw() {
		return Lookup(name)
	}
	c, known := find(openClawCatalogue, name)
	if !known {
		c, known = find(catalogue, name)
	}
	c.ofOpenClaw, c.grantedByName = true, origin.NeedsGrantByName(name)
	c.Dangerous = c.Dangerous || c.grantedByName || !known
	return c
}

// With adds what a node has said of the command. Its word never changes whether
// a command is dangerous.
func (c Command) With(said jsontext.Value) Command {
	var info Info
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
	for _, c := range slices.Concat(catalogue, openClawCatalogue) {
		names = append(names, c.Name)
	}
	return names
}

func find(among []Command, name string) (_ Command, known bool) {
	if i := slices.IndexFunc(among, func(c Command) bool { return c.Name == name }); i >= 0 {
		return among[i], true
	}
	return Command{Name: name}, false
}

// Lookup describes the command of that name on a Bridge node.
func Lookup(name string) Command {
	if c, known := find(catalogue, name); known {
		return c
	}
	// What nodegate does not know of these families is no safer than what it does.
	return Command{Name: name, Dangerous: pattern.Globs{"camera.*", "screen.*", "location.*", "sms.*"}.Matches(name)}
}

// RunsPrograms reports whether the command starts a program of the caller's
// choice, lifts the node's guard against that, can put one where it will be run,
// or drives the machine.
func (c Command) RunsPrograms() bool {
	return c.Name == Run || c.Name == SetApprovals || c.Name == FilePut || c.grantedByName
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
