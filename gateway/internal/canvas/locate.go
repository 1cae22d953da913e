package canvas

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// maxSeparators is how many of a page's ? and # are tried as the end of its name.
const maxSeparators = 8

var (
	separator = regexp.MustCompile(`[?#]`)
	// notInURL matches an escape, which stays, or a character that needs one.
	notInURL = regexp.MustCompile(`%[[:xdigit:]]{2}|[^\w.~!$&'()*+,;=:@/?-]`)
)

// Locate returns what follows a node's prefix in the URL of a page, or why the page
// would not be served. People write both file names and relative URLs, so the
// reading under which a file exists decides, the most literal first.
func (h *Host) Locate(page string) (string, error) {
	cause := errMissing
	for _, end := range nameEnds(page) {
		for _, name := range spellings(page[:end]) {
			location, err := h.locateFile(name)
			if err == nil {
				return location + escapeSuffix(page[end:]), nil
			}
			if !errors.Is(err, errMissing) {
				cause = err
			}
		}
	}
	return "", fmt.Errorf(`the canvas host cannot show %.100q: %w. Name a file in its folder, which "nodegate status" shows, `+
		"or give a whole URL with http:// or https://", page, cause)
}

// nameEnds returns where the file's name may end and a query or fragment begin, last first.
func nameEnds(page string) []int {
	var ends []int
	for _, match := range separator.FindAllStringIndex(page, maxSeparators) {
		ends = append(ends, match[0])
	}
	ends = append(ends, len(page))
	slices.Reverse(ends)
	return ends
}

// spellings returns a name as it is, and without its percent escapes if it has any.
func spellings(name string) []string {
	if decoded, err := url.PathUnescape(name); err == nil && decoded != name {
		return []string{name, decoded}
	}
	return []string{name}
}

// locateFile returns the escaped path of a file that is served.
func (h *Host) locateFile(name string) (string, error) {
	if !strings.HasPrefix(name, "/__clawdbot__/") {
		name = "/__clawdbot__/canvas/" + name
	}
	name = path.Clean(name)
	at := parseRoute(name)
	if at.prefix != "" || at.part != partFiles && at.part != partRenderer {
		return "", errMissing
	}
	file, err := h.open(at)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if file.isIndex {
		name += "/"
	}
	return (&url.URL{Path: name}).EscapedPath(), nil
}

// escapeSuffix escapes a query and a fragment, since iOS opens no URL with a space in it.
func escapeSuffix(suffix string) string {
	escape := func(text string) string {
		return notInURL.ReplaceAllStringFunc(text, func(match string) string {
			if len(match) == 3 && match[0] == '%' {
				return match
			}
			return url.PathEscape(match)
		})
	}
	query, fragment, found := strings.Cut(suffix, "#")
	if !found {
		return escape(query)
	}
	return escape(query) + "#" + escape(fragment)
}
