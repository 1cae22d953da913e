// Package canvas serves the pages that nodes show: the operator's files, with
// live reload, and a renderer for A2UI. Each node has a secret path of its own.
package canvas

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"net/http"
	"net/netip"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/nodegate/nodegate/gateway/internal/network/httpserve"
	"github.com/nodegate/nodegate/pairing"
)

//go:embed assets
var assets embed.FS

// Host is an http.Handler, and needs Run for live reload.
type Host struct {
	root     string
	secret   []byte
	registry *pairing.Registry
	reloads  reloads
}

// New returns the Host of the files in root. If root does not exist, it is
// made, with a first page.
func New(root, secret string, registry *pairing.Registry) *Host {
	if _, err := os.Stat(root); err != nil && os.MkdirAll(root, 0o700) == nil {
		page, _ := assets.ReadFile("assets/welcome.html")            // It is embedded.
		_ = os.WriteFile(path.Join(root, "index.html"), page, 0o600) // The host works without it.
	}
	return &Host{root: root, secret: []byte(secret), registry: registry, reloads: reloads{version: rand.Text(), changed: make(chan struct{})}}
}

// Prefix returns the path under which a node is served. It dies with the
// node's token, and tells nothing about that.
func (h *Host) Prefix(node *pairing.Node) string {
	mac := hmac.New(sha256.New, h.secret)
	mac.Write(node.Token[:])
	return "/" + base64.RawURLEncoding.EncodeToString(append(mac.Sum(nil)[:16], node.NodeID...))
}

// nodeAt returns the node that is served under a prefix, or nil.
func (h *Host) nodeAt(prefix string) *pairing.Node {
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(prefix, "/"))
	if err != nil || len(decoded) <= 16 {
		return nil
	}
	if node := h.registry.Node(string(decoded[16:])); node != nil && hmac.Equal([]byte(h.Prefix(node)), []byte(prefix)) {
		return node
	}
	return nil
}

// The parts of the host.
const (
	partFiles    = "canvas"
	partRenderer = "a2ui"
	partReloads  = "ws"
)

// route is what a URL's path names. It is zero for a path that names nothing.
type route struct {
	prefix, part string
	// name is the file's, and is empty or begins with a slash.
	name string
}

var routePattern = regexp.MustCompile(`^(/[\w-]+)?/__clawd(?:bot|is)(?:__/(canvas|a2ui)(/.*)?|/(ws))$`)

func parseRoute(path string) route {
	match := routePattern.FindStringSubmatch(path)
	if match == nil {
		return route{}
	}
	return route{prefix: match[1], part: match[2] + match[4], name: match[3]}
}

func (h *Host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer") // The path is a secret.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "only GET and HEAD", http.StatusMethodNotAllowed)
		return
	}
	at := parseRoute(r.URL.Path)
	if isRendererForAndroid(r, at) {
		h.serveFile(w, r, at)
		return
	}
	node := h.nodeAt(at.prefix)
	if node == nil {
		http.Error(w, noSuchPath, http.StatusNotFound)
		return
	}
	done, ok := httpserve.Vouch(r, node.Serial)
	if !ok {
		http.Error(w, "this node has its share of connections open", http.StatusServiceUnavailable)
		return
	}
	defer done()
	if at.part == partReloads {
		h.serveReloads(w, r, at.prefix)
	} else {
		h.serveFile(w, r, at)
	}
}

const noSuchPath = `The canvas host serves each paired node under a secret path, and this is not one.
Links between pages must be relative. To open a page on a node: nodegate nodes canvas present --node NODE --target FILE`

// isRendererForAndroid reports whether a request comes from an Android app that
// was given a URL on loopback, from which it drops the path. The renderer holds no
// data, so it can do without the secret.
func isRendererForAndroid(r *http.Request, at route) bool {
	if at.prefix != "" || at.part != partRenderer {
		return false
	}
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // The server has just formatted it.
	isAsset := path.Ext(at.name) == ".js" || path.Ext(at.name) == ".css"
	return remote.Addr().Unmap().IsLoopback() && (isAsset || r.URL.Query().Get("platform") == "android")
}
