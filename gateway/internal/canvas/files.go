package canvas

import (
	"bytes"
	"errors"
	"fmt"
	"html"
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
)

// maxPage is the most HTML that gets the page script.
const maxPage = 16 << 20

// Why a name is not served. None gives away where the folder is.
var (
	errMissing = errors.New("there is no such file")
	errHidden  = errors.New("names that begin with a dot are not served")
	errNoIndex = errors.New("it is a folder without an index.html")
	errSpecial = errors.New("it is not an ordinary file")
	errNoRoot  = errors.New("the canvas folder is missing or cannot be read")
)

// servedFile is an open file, which the caller closes.
type servedFile struct {
	fs.File
	info fs.FileInfo
	// isIndex is set if the route named its folder.
	isIndex bool
}

// open returns the file that a route names, or why none is served.
func (h *Host) open(at route) (servedFile, error) {
	if at.part == partRenderer {
		files, _ := fs.Sub(assets, "assets") // It is embedded.
		return openIn(files, at.name)
	}
	root, err := os.OpenRoot(h.root) // No name or link leads out of it.
	if err != nil {
		return servedFile{}, errNoRoot
	}
	defer root.Close()
	return openIn(root.FS(), at.name)
}

// openIn lists no folder, and opens nothing whose name begins with a dot.
func openIn(files fs.FS, name string) (servedFile, error) {
	if strings.Contains(name, "/.") {
		return servedFile{}, errHidden
	}
	name = path.Join(".", name)
	info, err := fs.Stat(files, name)
	isIndex := err == nil && info.IsDir()
	if isIndex {
		name = path.Join(name, "index.html")
		info, err = fs.Stat(files, name)
	}
	switch {
	case isIndex && errors.Is(err, fs.ErrNotExist):
		return servedFile{}, errNoIndex
	case err != nil:
		return servedFile{}, withoutPath(err)
	case !info.Mode().IsRegular():
		return servedFile{}, errSpecial
	}
	file, err := files.Open(name)
	if err != nil {
		return servedFile{}, withoutPath(err)
	}
	return servedFile{File: file, info: info, isIndex: isIndex}, nil
}

func withoutPath(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errMissing
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

func (h *Host) serveFile(w http.ResponseWriter, r *http.Request, at route) {
	// The version is read before the file, so that a change in between reloads the page.
	version, _ := h.reloads.current()
	script := fmt.Sprintf(`<script src="%s/__clawdbot__/a2ui/page.js" data-version="%s"></script>`, at.prefix, version)
	file, err := h.open(at)
	if err != nil {
		serveNotFound(w, at.name, err, script)
		return
	}
	defer file.Close()
	if file.isIndex && !strings.HasSuffix(r.URL.Path, "/") { // Or the page's relative links would miss.
		http.Redirect(w, r, (&url.URL{Path: r.URL.Path + "/", RawQuery: r.URL.RawQuery}).String(), http.StatusFound)
		return
	}
	content, ok := file.File.(io.ReadSeeker)
	if ok && strings.HasPrefix(mime.TypeByExtension(path.Ext(file.info.Name())), "text/html") && file.info.Size() <= maxPage {
		content, err = withScript(content, script)
	}
	if !ok || err != nil {
		http.Error(w, "the file cannot be read", http.StatusInternalServerError)
		return
	}
	http.ServeContent(w, r, file.info.Name(), time.Time{}, content)
}

const notFoundPage = `<!doctype html>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Not found</title>
<body style="font: 1.1rem system-ui; margin: 2rem">
<h1>Not found</h1>
<p>%s</p>
<p>This page reloads when the canvas folder changes.</p>
%s</body>
`

// serveNotFound answers with a page that reloads, since a site build removes files for a while.
func serveNotFound(w http.ResponseWriter, name string, cause error, script string) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(http.StatusNotFound)
	_, _ = fmt.Fprintf(w, notFoundPage, html.EscapeString(fmt.Sprintf("%.200s: %v.", name, cause)), script) // The node may have left.
}

var bodyEnd = regexp.MustCompile(`(?is)^(.*)</body>`)

func withScript(file io.Reader, script string) (io.ReadSeeker, error) {
	// A page is UTF-8 from here on, as its Content-Type says.
	page, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	at := len(page)
	if match := bodyEnd.FindSubmatchIndex(page); match != nil {
		at = match[3]
	}
	return bytes.NewReader(fmt.Appendf(nil, "%s%s%s", page[:at], script, page[at:])), err
}
