package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/media"
)

var (
	commandSchema = map[string]any{"type": "string", "description": "a command from list_nodes"}
	paramsSchema  = map[string]any{"type": "object", "description": "the command's params", "additionalProperties": true}
)

var invokeSchema = map[string]any{
	"type": "object",
	"properties": map[string]any{
		"node":    map[string]any{"type": "string", "description": "the node's id or name"},
		"command": commandSchema,
		"params":  paramsSchema,
	},
	"required":             []string{"node", "command"},
	"additionalProperties": false,
}

type invokeInput struct {
	Node    string         `json:"node"`
	Command string         `json:"command"`
	Params  jsontext.Value `json:"params"`
}

// invoke reads its own arguments, because the SDK would round each number to a float64.
func (s server) invoke(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	in, err := readInvokeInput(request.Params.Arguments)
	if err != nil {
		return failure(err), nil
	}
	content, err := s.run(ctx, in)
	if err != nil {
		return failure(err), nil
	}
	return &mcp.CallToolResult{Content: []mcp.Content{content}}, nil
}

// failure is an error that the model gets to read, unlike one of the protocol.
func failure(err error) *mcp.CallToolResult {
	var result mcp.CallToolResult
	result.SetError(err)
	return &result
}

// readArguments decodes a tool's arguments, which a host may leave out, with every digit of their numbers.
func readArguments(arguments []byte, into any) error {
	if len(arguments) == 0 {
		return nil
	}
	if err := peerjson.Unmarshal(arguments, into, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("invalid arguments: %w", err)
	}
	return nil
}

func readInvokeInput(arguments []byte) (in invokeInput, err error) {
	if err := readArguments(arguments, &in); err != nil {
		return in, err
	}
	if in.Node == "" || in.Command == "" {
		return in, errors.New(`invalid arguments: "node" and "command" are required`)
	}
	in.Params, err = paramsObject(in.Params)
	return in, err
}

// paramsObject also takes an object inside a string, as some hosts send it.
func paramsObject(params jsontext.Value) (jsontext.Value, error) {
	if params.Kind() == '"' {
		params = bytes.TrimSpace(peerjson.Unquote(params))
	}
	if len(params) == 0 || string(params) == "null" {
		return jsontext.Value("{}"), nil
	}
	if params.Kind() != '{' {
		return nil, errors.New(`"params" must be an object`)
	}
	if err := peerjson.Validate(params); err != nil {
		return nil, fmt.Errorf(`"params" must be an object: %w`, err)
	}
	return params, nil
}

func (s server) run(ctx context.Context, in invokeInput) (mcp.Content, error) {
	command := commands.Lookup(strings.TrimSpace(in.Command))
	if err := command.Check(in.Params); err != nil {
		return nil, err
	}
	answer, err := api.InvokeOrStop(ctx, s.gateway, api.InvokeParams{Node: in.Node, Command: command.Name, Params: in.Params, Allow: s.allow})
	if err != nil {
		return nil, err
	}
	if command.Result, err = s.mediaOf(ctx, answer.NodeID, command.Name); err != nil {
		return nil, err
	}
	if command.Result == "" {
		return text(string(answer.Payload), ""), nil
	}
	file, err := media.Take(answer.Payload, command.Result)
	if err != nil {
		return nil, err
	}
	if command.Result == commands.Video {
		path, err := file.Save("", command.Name)
		return text("The video is saved as "+path, ""), err
	}
	file, err = file.Fit(ctx, maxImageSide, maxImageBytes)
	return &mcp.ImageContent{Data: file.Data, MIMEType: file.MimeType}, err
}

type photoInput struct {
	Node   string `json:"node" jsonschema:"the node's id or name"`
	Facing string `json:"facing,omitempty" jsonschema:"front (the default) or back"`
}

func (s server) photo(ctx context.Context, _ *mcp.CallToolRequest, in photoInput) (*mcp.CallToolResult, any, error) {
	params := line(map[string]any{"facing": cmp.Or(in.Facing, "front"), "maxWidth": maxImageSide})
	return result(s.run(ctx, invokeInput{in.Node, "camera.snap", jsontext.Value(params)}))
}
