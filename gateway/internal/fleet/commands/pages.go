package commands

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// Pages is the canvas host's files.
type Pages interface {
	// Locate returns what follows a node's canvas URL to make that of a page, or
	// why the page would not be served.
	Locate(page string) (string, error)
}

// Canvas is the canvas host as one node sees it.
type Canvas struct {
	// Pages is nil without a canvas host.
	Pages Pages
	// URL returns where the node reaches the canvas host.
	URL func() string
	// Platform is what the node says that it runs on.
	Platform string
}

var (
	urlScheme   = regexp.MustCompile(`^\s*[a-zA-Z][a-zA-Z0-9+.-]*:`)
	hostAndPort = regexp.MustCompile(`^[\w.-]+:\d+(/|$)`)
)

func (c Command) opensPage() bool { return c.Name == "canvas.present" || c.Name == "canvas.navigate" }

// pageIn returns the text of a url param that is not a whole URL, or else "".
func pageIn(param jsontext.Value) string {
	var page string
	_ = peerjson.Unmarshal(param, &page) // Then there is no page.
	if urlScheme.MatchString(page) && !hostAndPort.MatchString(page) {
		return ""
	}
	return page
}

// mayBeOnMac reports whether a Mac would look for a page among its own files.
func mayBeOnMac(page string) bool {
	return strings.HasPrefix(page, "/") && !strings.HasPrefix(page, "/__clawdbot__/")
}

func (c Canvas) isMac() bool { return strings.HasPrefix(strings.ToLower(c.Platform), "mac") }

// urlOf returns what to send for a page. Phones open only whole URLs, while a Mac
// also has a canvas folder of its own.
func (c Canvas) urlOf(page string) (string, error) {
	if c.isMac() && (c.Pages == nil || mayBeOnMac(page)) {
		return page, nil
	}
	if c.Pages == nil {
		return "", fmt.Errorf("%.100q is not a URL, and the canvas host is off: give a whole URL, or set canvasHost.enabled", page)
	}
	path, err := c.Pages.Locate(page)
	if err != nil {
		return "", err
	}
	return c.URL() + path, nil
}
