package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
)

const (
	maxTools       = 100
	maxListedNodes = 30
)

// Invoker is the node commands that one turn may use.
type Invoker interface {
	Offers() []commands.Offer
	// Invoke checks for itself what is allowed. It calls use with the result.
	Invoke(ctx context.Context, session, node, command string, params map[string]any, use func(result io.Reader, size int64)) error
}

// builtinOfferer is an Invoker that has tools of the gateway's own too.
type builtinOfferer interface{ Builtins() []commands.Builtin }

// describer is an Invoker whose nodes may mean different things by one command's name.
type describer interface {
	CommandOn(node, command string) (_ commands.Command, found bool)
}

type tool struct {
	commands.Offer
	name, description string
	schema            map[string]any
	// run is set, in place of the Offer, for a tool of the gateway's own.
	run func(ctx context.Context, arguments []byte) (string, error)
}

var notInToolName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

// toolName has a prefix, because a backend may have tools of its own.
func toolName(command string) string {
	return fmt.Sprintf("node_%.50s", notInToolName.ReplaceAllString(command, "_"))
}

func toolsOf(invoker Invoker) (tools []tool) {
	if invoker == nil {
		return nil
	}
	if offerer, ok := invoker.(builtinOfferer); ok {
		for _, builtin := range offerer.Builtins() {
			tools = append(tools, tool{name: builtin.Name, description: builtin.Description, schema: builtin.Schema, run: builtin.Run})
		}
	}
	offers := invoker.Offers()
	for _, offer := range offers[:min(len(offers), maxTools)] {
		t := tool{Offer: offer, name: toolName(offer.Name), schema: schemaOf(offer.Command)}
		if slices.ContainsFunc(tools, func(other tool) bool { return other.name == t.name }) {
			t.name += fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(offer.Name)))
		}
		t.description = fmt.Sprintf("%s (the node command %s). Nodes: %s.", cmp.Or(offer.Summary, "Run a command of the owner's"), offer.Name, listNodes(offer.Nodes))
		tools = append(tools, t)
	}
	return tools
}

func schemaOf(command commands.Command) map[string]any {
	schema := command.Schema()
	schema["properties"].(map[string]any)["node"] = map[string]any{"type": "string", "description": "the id of the node"}
	return schema
}

func (t tool) hasOwnSchema() bool { return t.OwnSchema != nil }

// withoutOwnSchemas moves the schemas that nodes wrote into the descriptions.
// Each service takes its own subset of JSON Schema, and refuses the whole
// request for one tool outside it.
func withoutOwnSchemas(tools []tool) []tool {
	tools = slices.Clone(tools)
	for i := range tools {
		if t := &tools[i]; t.hasOwnSchema() {
			t.description += fmt.Sprintf(" Its further params follow this JSON Schema: %.2000s", []byte(t.OwnSchema))
			t.OwnSchema = nil
			t.schema = schemaOf(t.Command)
		}
	}
	return tools
}

func listNodes(nodes []commands.Target) string {
	rank := func(node commands.Target) int {
		switch {
		case node.Self:
			return 0
		case node.Online:
			return 1
		default:
			return 2
		}
	}
	remarks := []string{" (the one that is speaking)", "", " (offline)"}
	nodes = slices.SortedStableFunc(slices.Values(nodes), func(a, b commands.Target) int { return rank(a) - rank(b) })
	var listed []string
	for _, node := range nodes[:min(len(nodes), maxListedNodes)] {
		listed = append(listed, fmt.Sprintf("id %q, named %.60q%s", node.ID, node.Name, remarks[rank(node)]))
	}
	if len(nodes) > maxListedNodes {
		listed = append(listed, fmt.Sprintf("and %d more, by id or name", len(nodes)-maxListedNodes))
	}
	return strings.Join(listed, "; ")
}

// callPart returns a tool call. Arguments that are no JSON object are kept as
// one, so that the transcript stays valid and the model hears of its mistake.
func callPart(id, name, arguments string) Part {
	value := jsontext.Value(cmp.Or(strings.TrimSpace(arguments), "{}"))
	if value.Kind() != '{' || !value.IsValid() {
		value = fmt.Appendf(nil, `{"%s":%s}`, unparsedArguments, peerjson.AppendQuoted(nil, value))
	}
	return Part{Type: PartToolCall, ID: id, Name: name, Arguments: value}
}

const unparsedArguments = "_unparsed"

var (
	errRoundFull = fmt.Errorf("not run: at most %d tool calls run at once, so ask for this one again", maxRoundCalls)
	errTurnFull  = fmt.Errorf("not run: at most %d tool calls run in one turn, so stop and tell the user what is left", maxTurnCalls)
)

// runTools returns a result for every call, since a call without one spoils a
// transcript. Listeners hear only of the calls that are within the limits.
func (r *request) runTools(ctx context.Context, calls []Part) (results []Message) {
	for i, call := range calls {
		switch {
		case r.callsRun >= maxTurnCalls:
			results = append(results, toolResult(call, nil, errTurnFull))
		case i >= maxRoundCalls:
			results = append(results, toolResult(call, nil, errRoundFull))
		default:
			r.callsRun++
			call.NodeID = r.nodeOf(call)
			r.OnTool(call, nil)
			content, err := r.invoke(ctx, call)
			result := toolResult(call, content, err)
			result.NodeID = call.NodeID
			r.OnTool(call, &result)
			results = append(results, result)
		}
	}
	return results
}

// nodeOf returns the id of the node that a call is for, or "" if that is none of its tool's.
func (r *request) nodeOf(call Part) string {
	var params struct {
		Node string `json:"node"`
	}
	i := slices.IndexFunc(r.tools, func(t tool) bool { return t.name == call.Name })
	if i < 0 || peerjson.Unmarshal(call.Arguments, &params) != nil {
		return ""
	}
	t := r.tools[i]
	named := t.nodeFor(params.Node)
	for _, node := range t.Nodes {
		if node.ID == named || node.Self && named == pattern.Self {
			return node.ID
		}
	}
	return ""
}

// nodeFor returns the node that the model has named, or else the obvious one, or "".
func (t tool) nodeFor(named string) string {
	switch {
	case named != "":
		return named
	case slices.ContainsFunc(t.Nodes, func(n commands.Target) bool { return n.Self }):
		return pattern.Self
	case len(t.Nodes) == 1:
		return t.Nodes[0].ID
	}
	return ""
}

func toolResult(call Part, content []Part, err error) Message {
	if err != nil {
		text := err.Error() // It may be a node's, and of any length.
		content = []Part{{Type: PartText, Text: shorten(text, int64(len(text)))}}
	}
	result := NewMessage(RoleTool, "")
	result.Content, result.ToolCallID, result.ToolName, result.IsError = content, call.ID, call.Name, err != nil
	return result
}

func (r *request) invoke(ctx context.Context, call Part) (content []Part, err error) {
	i := slices.IndexFunc(r.tools, func(t tool) bool { return t.name == call.Name })
	if i < 0 {
		return nil, fmt.Errorf("there is no tool %.80q for this speaker: a command must be granted, and allowed by agent.mayCall", call.Name)
	}
	if ctx.Err() != nil {
		return nil, errors.New("the turn ended before this ran")
	}
	t, params := r.tools[i], map[string]any{}
	if err := peerjson.Unmarshal(call.Arguments, &params); err != nil || params[unparsedArguments] != nil {
		return nil, errors.New("the arguments must be a JSON object")
	}
	if t.run != nil {
		text, err := t.run(ctx, call.Arguments)
		return []Part{{Type: PartText, Text: text}}, err
	}
	node, _ := params["node"].(string)
	delete(params, "node")
	maps.DeleteFunc(params, func(_ string, value any) bool { return value == nil })
	if node = t.nodeFor(node); node == "" {
		return nil, errors.New(`name the node in "node"`)
	}
	if err := t.Check(call.Arguments); err != nil {
		return nil, err
	}
	if nodes, ok := r.Tools.(describer); ok {
		if command, found := nodes.CommandOn(node, t.Name); found {
			t.Result = command.Result
		}
	}
	if t.Result == commands.Image && r.pictureBytes >= maxTurnPictures {
		return nil, errManyPictures
	}
	var exact map[string]jsontext.Value // Decoded numbers may have lost digits.
	if err := peerjson.Unmarshal(call.Arguments, &exact); err != nil {
		return nil, err
	}
	for name := range params {
		params[name] = exact[name]
	}
	invokeErr := r.Tools.Invoke(ctx, r.SessionKey, node, t.Name, params, func(result io.Reader, size int64) {
		content, err = r.present(ctx, t.Result, result, size)
	})
	if invokeErr != nil {
		return nil, invokeErr
	}
	return content, err
}
