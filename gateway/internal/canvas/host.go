// Package canvas serves the pages that nodes show: the operator's files, with
// live reload, and a renderer for A2UI. Each node has a secret path of its own.
package canvas

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodegate/nodegate/gateway/internal/network/httpserve"
	"github.com/nodegate/nodegate/pairing"
)

//go:embed assets
var assets embed.FS

// maxPage is the most HTML that gets the page script.
const maxPage = 16 << 20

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
	return &Host{root: root, secret: []byte(secret), registry: registry, reloads: reloads{changed: make(chan struct{})}}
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

// route splits a path into the prefix, the part of the host and the file.
var route = regexp.MustCompile(`^(/[\w-]+)/__clawd(?:bot|is)(?:__/(canvas|a2ui)(/.*)?|/(ws))$`)

func (h *Host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	match := route.FindStringSubmatch(r.URL.Path)
	var node *pairing.Node
	if match != nil {
		node = h.nodeAt(match[1])
	}
	if node == nil {
		http.NotFound(w, r)
		return
	}
	done, ok := httpserve.Vouch(r, node.Serial)
	if !ok {
		http.Error(w, "this node has its share of connections open", http.StatusServiceUnavailable)
		return
	}
	defer done()
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer") // The path is a secret.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch prefix, part, name := match[1], match[2]+match[4], match[3]; {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "only GET and HEAD", http.StatusMethodNotAllowed)
	case part == "ws":
		h.serveReloads(w, r, prefix)
	case part == "a2ui":
		files, _ := fs.Sub(assets, "assets") // It is embedded.
		serveFile(w, r, files, name, prefix)
	default:
		root, err := os.OpenRoot(h.root) // No name or link leads out of it.
		if err != nil {
			http.NotFound(w, r)
			return
		}
		defer root.Close()
		serveFile(w, r, root.FS(), name, prefix)
	}
}

var bodyEnd = regexp.MustCompile(`(?is)^(.*)</body>`)

// serveFile lists no folder, and serves nothing whose name begins with a dot.
func serveFile(w http.ResponseWriter, r *http.Request, files fs.FS, name, prefix string) {
	hidden := strings.Contains(name, "/.")
	name = path.Join(".", name)
	info, err := fs.Stat(files, name)
	if err == nil && info.IsDir() && !hidden {
		if !strings.HasSuffix(r.URL.Path, "/") { // Or the page's relative links would miss.
			http.Redirect(w, r, (&url.URL{Path: r.URL.Path + "/", RawQuery: r.URL.RawQuery}).String(), http.StatusFound)
			return
		}
		name = path.Join(name, "index.html")
		info, err = fs.Stat(files, name)
	}
	var file fs.File
	if err == nil && !hidden && info.Mode().IsRegular() {
		file, _ = files.Open(name)
	}
	content, ok := file.(io.ReadSeeker)
	if !ok {
		http.NotFound(w, r)
		return
	}
	defer file.Close()
	if strings.HasPrefix(mime.TypeByExtension(path.Ext(name)), "text/html") && info.Size() <= maxPage {
		content, err = withPageScript(content, prefix)
	}
	if err != nil {
		http.Error(w, "the file cannot be read", http.StatusInternalServerError)
		return
	}
	http.ServeContent(w, r, name, time.Time{}, content)
}

func withPageScript(file io.Reader, prefix string) (io.ReadSeeker, error) {
	// A page is UTF-8 from here on, as its Content-Type says.
	page, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	at := len(page)
	if match := bodyEnd.FindSubmatchIndex(page); match != nil {
		at = match[3]
	}
	return bytes.NewReader(fmt.Appendf(nil, `%s<script src="%s/__clawdbot__/a2ui/page.js"></script>%s`, page[:at], prefix, page[at:])), err
}
