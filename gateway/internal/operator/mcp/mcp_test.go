package mcp

import (
	"bytes"
	"encoding/json"
	"image"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// connect returns a function that starts a call of a tool, and returns the one that waits for it.
func connect(t *testing.T, g *Gateway, allow ...string) func(tool, arguments string) func() *mcp.CallToolResult {
	near, far := mcp.NewInMemoryTransports()
	_, err := New(g.Operator, allow).Connect(t.Context(), far, nil)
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

func TestWhatIsAPictureDependsOnTheNode(t *testing.T) {
	g := Start(t)
	phone, script, call := g.Join(NewDevice("phone", "photos.latest")), g.Connect("pi", "photos.latest"), connect(t, g)
	photos := Object{"photos": []Object{{"format": "jpeg", "base64": Base64(Photo(40, 30)), "width": 40, "height": 30}}}

	wait := call("invoke", `{"node":"`+phone.Device.ID[:12]+`","command":"photos.latest"}`)
	phone.Answer(phone.AwaitEvent("node.invoke.request"), Object{"payload": photos})
	Equal(t, "the phone's photo", wait().Content[0].(*mcp.ImageContent).MIMEType, "image/jpeg")

	wait = call("invoke", `{"node":"pi","command":"photos.latest","params":{"maxWidth":"any"}}`)
	script.Answer(script.Expect("invoke"), `["a.jpg"]`)
	Equal(t, "the script's result", textOf(wait()), `["a.jpg"]`)
}

func TestInvokeManyGivesEachNodeItsShare(t *testing.T) {
	g := Start(t)
	a, b, call := g.Connect("a", "echo"), g.Connect("b", "echo"), connect(t, g)
	g.Add("away", "echo")
	wait := call("invoke_many", `{"all":true,"command":"echo","params":`+ExactValues+`}`)
	a.Answer(a.Expect("invoke"), JSON(strings.Repeat("long ", 100_000)))
	invoke := b.Expect("invoke")
	b.Answer(invoke, invoke.Text("paramsJSON"))
	answer := textOf(wait())
	Contains(t, answer, "2 of 3 nodes succeeded.\n\"away\" failed: node not connected", cutMark+"\n\"b\": "+ExactValues)

	for arguments, want := range map[string]string{
		`{"command":"echo"}`:                   "either nodes or all",
		`{"all":true}`:                         "command required",
		`{"all":true,"command":"camera.snap"}`: "once for each node",
	} {
		result := call("invoke_many", arguments)()
		Equal(t, "isError", result.IsError, true)
		Contains(t, textOf(result), want)
	}
}

func TestADigestOfThousandsFits(t *testing.T) {
	var all digest
	for range 5000 {
		Check(t, all.add(api.EachResult{OK: true, Payload: []byte(JSON(strings.Repeat("x", 1000)))}))
	}
	Check(t, all.add(api.EachResult{Error: &api.Error{Message: "no bulb"}}))
	answer := all.text()
	Contains(t, answer, "5000 of 5001", "no bulb", "no room")
	if length := utf8.RuneCountInString(answer); length > maxText+200 {
		t.Errorf("the answer has %d characters", length)
	}
}

func TestAPatternMayNameATag(t *testing.T) {
	g := Start(t)
	lamp, safe, call := g.Connect("lamp", "light.on"), g.Connect("safe", "light.on"), connect(t, g, "@garden:light.*")
	Do(g, api.Tag, api.TagParams{Node: "lamp", Tags: []string{"garden"}})
	Contains(t, textOf(call("list_nodes", "{}")()), `{"commands":["light.on"],"name":"lamp"`, `"tags":["garden"]`, `{"commands":[],"name":"safe"`)
	wait := call("invoke_many", `{"all":true,"command":"light.on"}`)
	lamp.Answer(lamp.Expect("invoke"), "1")
	Equal(t, "the answer", textOf(wait()), "1 of 1 nodes succeeded.\n\"lamp\": 1")
	Equal(t, "frames to the other node", len(safe.Drain()), 0)
}
