package canvas_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/canvas"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func connectScreen(g *Gateway, id, platform string) *Node {
	n := g.Dial()
	commands := []string{"canvas.present"}
	n.Send(Object{"type": "hello", "nodeId": id, "platform": platform, "commands": commands, "token": g.Add(id, commands...)})
	n.ExpectWelcome()
	return n
}

func present(g *Gateway, id, target string) func() (api.InvokeResult, error) {
	return g.Invoke(api.InvokeParams{Node: id, Command: "canvas.present", Params: []byte(JSON(Object{"url": target}))})
}

// urlSent returns the URL that a node gets for a target.
func urlSent(g *Gateway, n *Node, id, target string) string {
	wait := present(g, id, target)
	invoke := n.Expect("invoke")
	n.Answer(invoke, "{}")
	_, err := wait()
	Check(g.T, err)
	return invoke.Inner("paramsJSON").Text("url")
}

func TestTargetOpens(t *testing.T) {
	g := Start(t)
	phone := connectScreen(g, "phone", "iOS 26")
	for _, name := range []string{"index.html", "my page #1.html", "100%.html", "a%20b.html", "a b.html", "menü/index.html"} {
		write(g, name, "<p>"+name+"</p>")
	}
	for _, c := range []struct{ target, path, file string }{
		{"index.html", "index.html", "index.html"},
		{"/index.html", "index.html", "index.html"},
		{"./index.html", "index.html", "index.html"},
		{"/", "", "index.html"},
		{"/__clawdbot__/canvas/index.html", "index.html", "index.html"},
		{"my page #1.html", "my%20page%20%231.html", "my page #1.html"},
		{"my%20page%20%231.html", "my%20page%20%231.html", "my page #1.html"},
		{"my page #1.html?a=b c&d=%2F#top", "my%20page%20%231.html?a=b%20c&d=%2F#top", "my page #1.html"},
		{"100%.html", "100%25.html", "100%.html"},
		{"a%20b.html", "a%2520b.html", "a%20b.html"},
		{"menü?day=2", "men%C3%BC/?day=2", "menü/index.html"},
	} {
		url := urlSent(g, phone, "phone", c.target)
		_, path, _ := strings.Cut(url, "/__clawdbot__/canvas/")
		Equal(t, c.target, path, c.path)
		Contains(t, get(t, url), "200 <p>"+c.file+"</p>")
	}
	Equal(t, "a whole URL", urlSent(g, phone, "phone", "https://example.com/100%"), "https://example.com/100%")
	Equal(t, "a Mac's own page", urlSent(g, connectScreen(g, "mac", "macos"), "mac", "/own.html"), "/own.html")
}

func TestTargetThatWouldNotOpenIsRefused(t *testing.T) {
	g := Start(t)
	connectScreen(g, "phone", "Android")
	write(g, ".draft.html", "")
	write(g, "photos/a.jpg", "")
	Check(t, os.Symlink(g.Config.Home.Database(), filepath.Join(string(g.Config.CanvasHost.Root), "link")))
	for target, cause := range map[string]string{
		"missing.html":     "there is no such file",
		"/missing.html?a":  "there is no such file",
		"../nodegate.db":   "there is no such file",
		"example.com/page": "give a whole URL",
		"localhost:3000":   "give a whole URL",
		".draft.html":      "begin with a dot",
		"photos":           "without an index.html",
		"link":             "escapes",
	} {
		_, err := present(g, "phone", target)()
		Fails(t, err, target, cause)
		Lacks(t, err.Error(), string(g.Config.Home))
	}
}

func TestFileTargetNeedsTheCanvasHost(t *testing.T) {
	g := Start(t, func(c *config.Config) { c.CanvasHost.Enabled = false })
	connectScreen(g, "phone", "Android")
	_, err := present(g, "phone", "index.html")()
	Fails(t, err, "canvasHost.enabled")
}

func TestOnlyTheRendererAndOnlyOnLoopbackNeedsNoPrefix(t *testing.T) {
	host := canvas.New(filepath.Join(t.TempDir(), "canvas"), "secret", nil)
	for _, c := range []struct {
		from, path string
		want       int
	}{
		{"127.0.0.1:1", "/__clawdbot__/a2ui/?platform=android", http.StatusOK},
		{"[::1]:1", "/__clawdis__/a2ui/a2ui.js", http.StatusOK},
		{"127.0.0.1:1", "/__clawdbot__/canvas/?platform=android", http.StatusNotFound},
		{"127.0.0.1:1", "/__clawdbot__/a2ui/../canvas/?platform=android", http.StatusNotFound},
		{"127.0.0.1:1", "/__clawdbot/ws?platform=android", http.StatusNotFound},
		{"192.0.2.1:1", "/__clawdbot__/a2ui/?platform=android", http.StatusNotFound},
	} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, c.path, nil)
		request.RemoteAddr = c.from
		response := httptest.NewRecorder()
		host.ServeHTTP(response, request)
		Equal(t, c.path+" from "+c.from, response.Code, c.want)
	}
}
