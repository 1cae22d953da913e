//go:build interop

package cli

import (
	"bytes"
	"encoding/base64"
	"image"
	"os"
	"os/exec"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

func TestInteropMCP(t *testing.T) {
	g := Start(t)
	pi := g.Connect("pi", "camera.snap", "sms.send")
	tokenFile := g.Config.Home.Path("token")
	token := Do(g, api.IssueToken, api.TokenParams{DeviceID: "agent", Scopes: pairing.Scopes{"read", "execute"}, Allow: []string{"pi:camera.*"}, Trust: true})
	Check(t, os.WriteFile(tokenFile, []byte(token.Token+"\r\n"), 0o600))
	run := func(answers bool, args ...string) Object {
		var output bytes.Buffer
		cmd := exec.Command("node", append([]string{"testdata/mcp-client.cjs", "--home", string(g.Config.Home)}, args...)...)
		cmd.Stdout, cmd.Stderr = &output, os.Stderr
		Check(t, cmd.Start())
		if answers {
			pi.Answer(pi.Expect("invoke"), JSON(Object{"format": "jpg", "base64": Base64(Photo(3000, 2000))}))
		}
		Check(t, cmd.Wait())
		got := Object{"": output.String()}.Inner("")
		Equal(t, "tools", got["tools"], any([]any{"invoke", "invoke_many", "list_nodes", "take_photo"}))
		Contains(t, JSON(got["sms"]), `"isError":true`, "outside what this caller is allowed")
		Equal(t, "further invokes", len(pi.Drain()), 0)
		return got
	}

	for _, args := range [][]string{{"--allow", "pi:camera.snap"}, {"--url", g.Status.Control, "--token-file", tokenFile}} {
		got := run(true, args...)
		Contains(t, got.Text("nodes.content.0.text"), `"node":"pi"`, "Take a photo")
		photo, err := base64.StdEncoding.DecodeString(got.Text("photo.content.0.data"))
		Check(t, err)
		size, format, err := image.DecodeConfig(bytes.NewReader(photo))
		Check(t, err)
		Equal(t, "the photo", []any{got.Get("photo.content.0.type"), got.Get("photo.structuredContent"), format, size.Width, len(photo) <= 700_000}, []any{"image", nil, "jpeg", 1200, true})
	}
	got := run(false)
	Equal(t, "a photo with no --allow", got.Get("photo.isError"), any(true))
	Contains(t, got.Text("nodes.content.0.text"), `"commands":[]`)
}
