package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
)

// typed is a command of the catalogue on the command line. Its flags take their
// types, help and checks from there.
type typed struct {
	*cobra.Command
	cli    *cli
	known  commands.Command
	nodes  selection
	target api.InvokeParams
	params map[string]any
}

// typed builds such a command. Run is called for each selected node, perhaps for
// several at once, with a typed and args of that node's own. It must print through
// t.cli, and change nothing else that it has captured.
func (c *cli) typed(use, name string, args cobra.PositionalArgs, run func(ctx context.Context, t *typed, args []string) error) *typed {
	t := &typed{cli: c, known: commands.Lookup(name), target: api.InvokeParams{Command: name}, params: map[string]any{}}
	t.Command = command(use, t.known.Summary, args, func(ctx context.Context, args []string) error {
		return c.eachNode(ctx, t.nodes, t.target, func(ctx context.Context, c *cli, target api.InvokeParams) error {
			own := *t
			own.cli, own.target, own.params = c, target, maps.Clone(t.params)
			return run(ctx, &own, slices.Clone(args))
		})
	})
	t.nodes.addFlags(t.Command)
	timingFlags(t.Command, &t.target)
	return t
}

// flag adds a flag that sets a param, with a default unless that is empty.
func (t *typed) flag(name, param, preset string) *typed {
	value := paramFlag{t.params, t.known.Params[slices.IndexFunc(t.known.Params, func(p commands.Param) bool { return p.Name == param })]}
	if preset != "" {
		_ = value.Set(preset) // The presets are ours.
	}
	usage := strings.NewReplacer(", in milliseconds", "", "this many milliseconds", "this long").Replace(value.Help)
	flag := t.Flags().VarPF(value, name, "", usage+labelled(": ", list(value.Enum...)))
	if value.Param.Type == commands.Boolean {
		flag.NoOptDefVal = "true"
	}
	return t
}

type paramFlag struct {
	params map[string]any
	commands.Param
}

func (f paramFlag) isDuration() bool { return strings.HasSuffix(f.Name, "Ms") }

func (f paramFlag) Type() string {
	switch {
	case f.isDuration():
		return "duration"
	case f.Param.Type == commands.Boolean:
		return "bool"
	default:
		return string(f.Param.Type)
	}
}

func (f paramFlag) String() string {
	if value := f.params[f.Name]; value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

func (f paramFlag) Set(text string) (err error) {
	switch {
	case f.isDuration():
		var ms int64
		err = millis{&ms}.Set(text)
		f.params[f.Name] = float64(ms)
	case f.Param.Type == commands.String:
		f.params[f.Name] = text
	case f.Param.Type == commands.Boolean:
		f.params[f.Name], err = strconv.ParseBool(text)
	default:
		if f.params[f.Name], err = strconv.ParseFloat(text, 64); err != nil {
			err = fmt.Errorf("give a %s", commands.Number)
		}
	}
	return err
}

// prepare checks the params, and puts them in the target.
func (t *typed) prepare() error {
	text, err := json.Marshal(t.params, peerjson.Lenient, json.Deterministic(true))
	if err != nil {
		return err
	}
	if err := t.known.Check(text); err != nil {
		return err
	}
	t.target.Command, t.target.Params = t.known.Name, text
	return nil
}

// invoke runs the command.
func (t *typed) invoke(ctx context.Context) (api.InvokeResult, error) {
	if err := t.prepare(); err != nil {
		return api.InvokeResult{}, err
	}
	return t.cli.invoke(ctx, &t.target)
}

// invokeInto runs the command, and parses its payload.
func (t *typed) invokeInto(ctx context.Context, payload any) (api.InvokeResult, error) {
	result, err := t.invoke(ctx)
	if err != nil {
		return result, err
	}
	if err := peerjson.Unmarshal(result.Payload, payload); err != nil {
		return result, fmt.Errorf("the node's answer to %s is not what that command gives: %w", t.known.Name, err)
	}
	return result, nil
}

// confirm runs a command that has no result to show.
func (t *typed) confirm(ctx context.Context, done string) error {
	var verdict struct {
		OK    *bool  `json:"ok"`
		Error string `json:"error"`
	}
	result, err := t.invoke(ctx)
	switch _ = peerjson.Unmarshal(result.Payload, &verdict); { // A renderer's failure comes inside a success.
	case err != nil:
		return err
	case verdict.OK != nil && !*verdict.OK:
		return fmt.Errorf("the node refused: %.500q", verdict.Error)
	case t.cli.JSON:
		return t.cli.printResult(result)
	}
	t.cli.printf("%s", done)
	return nil
}

// confirms is the work of a command that has only flags and no result.
func confirms(done string) func(context.Context, *typed, []string) error {
	return func(ctx context.Context, t *typed, _ []string) error { return t.confirm(ctx, done) }
}

func (c *cli) notifyCommand() *cobra.Command {
	t := c.typed("notify", "system.notify", cobra.NoArgs, func(ctx context.Context, t *typed, _ []string) error {
		if t.params["title"] == "" && t.params["body"] == "" {
			return errors.New("give --title or --body")
		}
		return t.confirm(ctx, "notify ok")
	})
	t.Example = `  nodegate nodes notify --node mac --title Kitchen --body "Dinner is ready"
  nodegate nodes notify --node phone --body "The gate is open" --wait 1h`
	t.params["title"], t.params["body"] = "", "" // A Mac wants both.
	return t.flag("title", "title", "").flag("body", "body", "").flag("sound", "sound", "").flag("priority", "priority", "").flag("delivery", "delivery", "system").Command
}

func (c *cli) smsCommand() *cobra.Command {
	send := c.typed("send", "sms.send", cobra.NoArgs, confirms("sms send ok")).flag("to", "to", "").flag("message", "message", "").Command
	send.Example = `  nodegate nodes sms send --node phone --to +15555550123 --message "On my way"`
	return group("sms", "Use a phone's SMS", send)
}

func (c *cli) locationCommand() *cobra.Command {
	get := c.typed("get", "location.get", cobra.NoArgs, func(ctx context.Context, t *typed, _ []string) error {
		var fix struct {
			Lat      *float64 `json:"lat"`
			Lon      *float64 `json:"lon"`
			Accuracy float64  `json:"accuracyMeters"`
		}
		result, err := t.invokeInto(ctx, &fix)
		if err != nil || fix.Lat == nil || fix.Lon == nil {
			return cmp.Or(err, errors.New("the node's answer has no lat and lon"))
		}
		return t.cli.print(result.Payload, func() { t.cli.printf("%v,%v ±%.1fm", *fix.Lat, *fix.Lon, fix.Accuracy) })
	})
	get.Example = `  nodegate nodes location get --node phone
  nodegate nodes location get --node phone --accuracy precise --max-age 1m`
	return group("location", "Use a node's location", get.flag("max-age", "maxAgeMs", "").flag("accuracy", "desiredAccuracy", "").flag("location-timeout", "timeoutMs", "10s").Command)
}
