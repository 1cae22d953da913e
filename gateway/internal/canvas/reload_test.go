package canvas_test

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/coder/websocket"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

var versionInPage = regexp.MustCompile(`data-version="(\w+)"`)

// reloadUntil acts as a browser that shows page: it loads the page again each
// time that it is told to, until the page holds want.
func reloadUntil(t *testing.T, base, page, want string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	for !strings.Contains(page, want) {
		version := versionInPage.FindStringSubmatch(page)[1]
		conn, _, err := websocket.Dial(ctx, base+"/__clawdbot/ws?version="+version, nil) //nolint:bodyclose // Dial does.
		Check(t, err)
		_, message, err := conn.Read(ctx)
		_ = conn.CloseNow()
		Check(t, err)
		Equal(t, "the message", string(message), "reload")
		page = get(t, base+"/__clawdbot__/canvas/site/")
	}
	return page
}

func TestReloadOutlastsASiteBuild(t *testing.T) {
	for name, remove := range map[string]func(root string) error{
		"page deleted":      func(root string) error { return os.Remove(root + "/site/index.html") },
		"subfolder deleted": func(root string) error { return os.RemoveAll(root + "/site") },
		"root deleted":      os.RemoveAll,
		"root moved away":   func(root string) error { return os.Rename(root, root+".old") },
		"root becomes a link": func(root string) error {
			if err := os.Rename(root, root+".old"); err != nil {
				return err
			}
			return os.Symlink(t.TempDir(), root)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := Start(t)
			_, base := connect(g, "phone")
			page := get(t, base+"/__clawdbot__/canvas/site/")
			write(g, "site/index.html", "first build")
			page = reloadUntil(t, base, page, "first build")

			Check(t, remove(string(g.Config.CanvasHost.Root)))
			page = reloadUntil(t, base, page, "404 <!doctype html>")
			for _, content := range []string{"second build", "an edit"} {
				write(g, "site/index.html", content)
				page = reloadUntil(t, base, page, content)
			}
		})
	}
}
