package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
)

// minShare is the least that is shown of one node's line, in characters.
const minShare = 300

var invokeManySchema = map[string]any{
	"type": "object",
	"properties": map[string]any{
		"nodes": map[string]any{
			"type": "array", "items": map[string]any{"type": "string"}, "description": "the nodes' ids or names, or @TAG for a group",
		},
		"all":     map[string]any{"type": "boolean", "description": "instead of nodes: every node that has the command"},
		"command": commandSchema,
		"params":  paramsSchema,
	},
	"required":             []string{"command"},
	"additionalProperties": false,
}

type invokeManyInput struct {
	Nodes   []string       `json:"nodes"`
	All     bool           `json:"all"`
	Command string         `json:"command"`
	Params  jsontext.Value `json:"params"`
}

// invokeMany reads its own arguments, as invoke does.
func (s server) invokeMany(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	params, err := readEachParams(request.Params.Arguments)
	if err != nil {
		return failure(err), nil
	}
	params.Allow = s.allow
	all := digest{ofPrograms: params.Command == commands.Run}
	err = api.EachOrStop(ctx, s.gateway, params, all.add)
	switch {
	case err != nil && all.count() == 0:
		return failure(err), nil
	case err != nil:
		return failure(fmt.Errorf("%w; the command may have run on more nodes than these.\n%s", err, all.text())), nil
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: all.text()}}, IsError: len(all.succeeded) == 0}, nil
}

func readEachParams(arguments []byte) (api.EachParams, error) {
	var in invokeManyInput
	if err := readArguments(arguments, &in); err != nil {
		return api.EachParams{}, err
	}
	command := commands.Lookup(strings.TrimSpace(in.Command))
	if command.Result != "" {
		return api.EachParams{}, errors.New("that command gives a photo or a video: use the tool invoke, once for each node")
	}
	params, err := paramsObject(in.Params)
	if err != nil {
		return api.EachParams{}, err
	}
	selection := api.SelectParams{Nodes: in.Nodes, All: in.All, Command: command.Name}
	return api.EachParams{SelectParams: selection, Params: params}, command.Check(params)
}

// digest fits the results of a fan-out into one answer, with a line for each node.
type digest struct {
	// ofPrograms is set if a result can say that its program has failed.
	ofPrograms        bool
	failed, succeeded []string
}

func (d *digest) programFailed(payload []byte) bool {
	var ran struct {
		Success *bool `json:"success"`
	}
	return d.ofPrograms && peerjson.Unmarshal(payload, &ran) == nil && ran.Success != nil && !*ran.Success
}

func (d *digest) count() int { return len(d.failed) + len(d.succeeded) }

func (d *digest) add(result api.EachResult) error {
	// Nothing beyond a line's share will be shown, and the share only shrinks.
	keep := utf8.UTFMax * (shareOf(d.count()+1) + 1)
	payload := []byte(result.Payload[:min(len(result.Payload), keep)])
	switch {
	case !result.OK:
		d.failed = append(d.failed, fmt.Sprintf("%s failed: %.*s", line(result.Name), keep, result.Error.Message))
	case d.programFailed(result.Payload):
		d.failed = append(d.failed, fmt.Sprintf("%s failed: %s", line(result.Name), payload))
	default:
		d.succeeded = append(d.succeeded, fmt.Sprintf("%s: %s", line(result.Name), payload))
	}
	return nil
}

func shareOf(nodes int) int { return max(maxText/nodes-len(cutMark)-1, minShare) }

const cutMark = "… (cut off)"

// text has the failures first, since the end may not fit.
func (d *digest) text() string {
	slices.Sort(d.failed)
	slices.Sort(d.succeeded)
	lines := []string{fmt.Sprintf("%d of %d nodes succeeded.", len(d.succeeded), d.count())}
	room := maxText
	for i, whole := range slices.Concat(d.failed, d.succeeded) {
		shown := fmt.Sprintf("%.*s", shareOf(d.count()), whole)
		if shown != whole {
			shown += cutMark
		}
		room -= utf8.RuneCountInString(shown) + 1
		if room < 0 {
			lines = append(lines, fmt.Sprintf("(The command has ended on %d more, for whose results there is no room.)", d.count()-i))
			break
		}
		lines = append(lines, shown)
	}
	return strings.Join(lines, "\n")
}
