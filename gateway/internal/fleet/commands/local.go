package commands

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

var (
	// outsideURL matches what a browser would fetch from a host that the text names.
	outsideURL = regexp.MustCompile(`(?i)^((https?|wss?|ftp|file):|[/\\]{2})`)
	// embeddedImage matches the ways to put an image into text, which the Mac's
	// renderer reads as Markdown.
	embeddedImage = regexp.MustCompile(`(?i)!\[|<img|url\(`)
)

// CheckLocal returns why params would make a node's canvas load something from
// beyond the canvas host, or nil. A2UI can bind any string to an image, now or in
// a later message, so every string counts.
func (c Command) CheckLocal(params []byte) error {
	if len(params) == 0 || !strings.HasPrefix(c.Name, "canvas.") {
		return nil
	}
	var fields map[string]jsontext.Value
	if err := peerjson.Unmarshal(params, &fields); err != nil {
		return err
	}
	if url := fields["url"]; url != nil && string(url) != `""` {
		switch page := pageIn(url); {
		case page == "", strings.ContainsFunc(page, unicode.IsControl): // Browsers skip those, even within a scheme.
			return fmt.Errorf("%.100s is not one of those", []byte(url))
		case mayBeOnMac(page):
			return fmt.Errorf("%.100q is not one of those, whose names have no leading slash", page)
		}
	}
	if jsonl := fields["jsonl"]; jsonl.Kind() == '"' {
		if _, err := CheckA2UI(peerjson.Unquote(jsonl)); err != nil {
			return err
		}
	}
	return checkStrings(params)
}

// checkStrings looks at each string in a sequence of JSON values, and into those
// strings that hold JSON themselves, since renderers parse them.
func checkStrings(text []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewReader(text), peerjson.Lenient)
	for {
		token, err := decoder.ReadToken()
		if err != nil { // What follows is no JSON, and so no renderer takes a URL from it.
			return nil
		}
		if token.Kind() != '"' {
			continue
		}
		value := token.String()
		// Browsers ignore white space before a URL, and tabs and line ends within it.
		bare := strings.Map(dropBlank, value)
		if outsideURL.MatchString(bare) || embeddedImage.MatchString(value) {
			return fmt.Errorf("%.100q could load another", value)
		}
		if strings.HasPrefix(bare, "{") || strings.HasPrefix(bare, "[") {
			if err := checkStrings([]byte(strings.Map(blankToSpace, value))); err != nil {
				return err
			}
		}
	}
}

func isBlank(r rune) bool { return r <= ' ' || unicode.IsSpace(r) || r == '\uFEFF' }

func dropBlank(r rune) rune {
	if isBlank(r) {
		return -1
	}
	return r
}

// blankToSpace makes JSON of what JavaScript trims before it parses.
func blankToSpace(r rune) rune {
	if isBlank(r) {
		return ' '
	}
	return r
}
