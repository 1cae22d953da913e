package mcp

import (
	"bytes"
	"encoding/json"
	"image"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// connect returns a function that starts a call of a tool, and returns the one that waits for it.
func connect(t *testing.T, g *Gateway) func(tool, arguments string) func() *mcp.CallToolResult {
	near, far := mcp.NewInMemoryTransports()
	_, err := New(g.Operator, nil).Connect(t.Context(), far, nil)
	Check(t, err)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), near, nil)
	Check(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return func(tool, arguments string) func() *mcp.CallToolResult {
		var result *mcp.CallToolResult
		done := make(chan error, 1)
		go func() {
			var err error
			result, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
			done <- err
		}()
		return func() *mcp.CallToolResult {
			Check(t, <-done)
			return result
		}
	}
}

func textOf(result *mcp.CallToolResult) string { return result.Content[0].(*mcp.TextContent).Text }

func TestValuesPassUnchanged(t *testing.T) {
	g := Start(t)
	n, call := g.Connect("pi", "echo"), connect(t, g)
	for params, want := range map[string]string{
		ExactValues: ExactValues, JSON(" " + ExactValues): ExactValues, `null`: `{}`, `""`: `{}`,
	} {
		wait := call("invoke", `{"node":"pi","command":"echo","params":`+params+`}`)
		invoke := n.Expect("invoke")
		Equal(t, "the params", invoke.Text("paramsJSON"), want)
		n.Answer(invoke, want)
		Equal(t, "the result", textOf(wait()), want)
	}
}

func TestASchemaKeepsItsNumbers(t *testing.T) {
	g := Start(t)
	n := g.Dial()
	schema := json.RawMessage(`{"type":"object","properties":{"id":{"const":9007199254740993}}}`)
	n.Send(Object{"type": "hello", "nodeId": "pi", "token": g.Add("pi", "echo"), "commands": []string{"echo"},
		"commandInfo": Object{"echo": Object{"params": schema}}})
	n.ExpectWelcome()
	Contains(t, textOf(connect(t, g)("list_nodes", "{}")()), "9007199254740993")
}

func TestBadArgumentsAreExplained(t *testing.T) {
	g := Start(t)
	n, call := g.Connect("pi", "echo", "camera.snap"), connect(t, g)
	for arguments, want := range map[string]string{
		`{"node":"pi"}`: "required",
		`{"node":"pi","command":"echo","on":true}`:                               `"on" is not a known field`,
		`{"node":"pi","command":"echo","params":[1]}`:                            "must be an object",
		`{"node":"pi","command":"echo","params":"on"}`:                           "must be an object",
		`{"node":"pi","command":"echo","params":"{on}"}`:                         "invalid JSON",
		`{"node":"pi","command":"camera.snap","params":"{\"facing\":\"rear\"}"}`: "must be one of",
	} {
		result := call("invoke", arguments)()
		Equal(t, "isError", result.IsError, true)
		Contains(t, textOf(result), want)
	}
	Equal(t, "frames sent", len(n.Drain()), 0)
}

func TestAWebcamPhotoComesAsAPicture(t *testing.T) {
	g := Start(t)
	n, call := g.Connect("pi", "camera.snap"), connect(t, g)
	for _, width := range []int{640, 1920} {
		wait := call("take_photo", `{"node":"pi"}`)
		n.Answer(n.Expect("invoke"), JSON(Object{"format": "jpg", "base64": Base64(WebcamPhoto(width, 100))}))
		picture, _, err := image.Decode(bytes.NewReader(wait().Content[0].(*mcp.ImageContent).Data))
		Check(t, err)
		Equal(t, "the width", picture.Bounds().Dx(), min(width, maxImageSide))
	}
}
