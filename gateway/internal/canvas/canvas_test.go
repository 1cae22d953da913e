package canvas_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// connect returns a node with the URL that it was given.
func connect(g *Gateway, id string) (*Node, string) {
	n := g.Dial()
	n.Send(Object{"type": "hello", "nodeId": id, "token": g.Add(id)})
	welcome := n.ExpectWelcome()
	Equal(g.T, "the second place", welcome.Text("pluginSurfaceUrls.canvas"), welcome.Text("canvasHostUrl"))
	return n, welcome.Text("canvasHostUrl")
}

func write(g *Gateway, name, content string) {
	path := filepath.Join(string(g.Config.CanvasHost.Root), name)
	Check(g.T, os.MkdirAll(filepath.Dir(path), 0o700))
	Check(g.T, os.WriteFile(path, []byte(content), 0o600))
}

func get(t *testing.T, url string) string {
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Check(t, err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func TestServesOnlyItsRootAndOnlyUnderALivePrefix(t *testing.T) {
	g := Start(t)
	_, base := connect(g, "a/b ü")
	host, files := base[:strings.LastIndex(base, "/")], base+"/__clawdbot__/canvas"
	write(g, "app/index.html", "<body>é</BODY></html>")
	write(g, "plain/file.txt", "text")
	write(g, ".env", "secret")
	Check(t, os.Symlink(g.Config.Home.Database(), filepath.Join(string(g.Config.CanvasHost.Root), "link")))

	Contains(t, get(t, files+"/"), "200", "This is your canvas")
	Contains(t, get(t, files+"/app"), `é<script src="`, `page.js"`, `></script></BODY>`)
	Equal(t, "a file", get(t, base+"/__clawdis__/canvas/plain/file.txt"), "200 text")
	Contains(t, get(t, base+"/__clawdbot__/a2ui/?platform=ios"), "a2ui.js")
	Contains(t, get(t, base+"/__clawdbot/ws"), "426")
	forged := base[:len(host)+1] + strings.Repeat("A", 8) + base[len(host)+9:]
	for _, url := range []string{
		host + "/", host + "/__clawdbot__/canvas/", host + "/__clawdbot__/a2ui/", base, forged + "/__clawdbot__/canvas/", files + "/plain/",
		files + "/.env", files + "/link", files + "/../nodegate.db", files + "/%2e%2e/nodegate.db", files + "/app/..%2f..%2fnodegate.db", files + "//etc/passwd",
	} {
		Equal(t, url, get(t, url)[:3], "404")
	}
	Do(g, api.Revoke, api.NodeParams{Node: "a/b ü"})
	g.Add("a/b ü")
	Equal(t, "after the revocation", get(t, files+"/")[:3], "404")
}

func TestChangeInANewFolderReloads(t *testing.T) {
	g := Start(t)
	_, base := connect(g, "n")
	conn, _, err := websocket.Dial(t.Context(), base+"/__clawdbot/ws", nil) //nolint:bodyclose // Dial does.
	Check(t, err)
	defer conn.Close(websocket.StatusNormalClosure, "")
	for _, content := range []string{"one", "two"} {
		write(g, "new/deep/file", content)
		_, message, err := conn.Read(t.Context())
		Check(t, err)
		Equal(t, "the message", string(message), "reload")
	}
}

func TestIdleConnectionsLoseTheirSeats(t *testing.T) {
	g := Start(t)
	_, base := connect(g, "phone")
	for range 2048 {
		conn, err := net.Dial("tcp", strings.Split(base, "/")[2])
		Check(t, err)
		defer conn.Close()
	}
	Contains(t, get(t, base+"/__clawdbot__/canvas/"), "200", "This is your canvas")
	g.AwaitLog("evicted")
}
