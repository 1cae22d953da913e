// Package markdown parses a reply into elements that a page can show without parsing HTML.
package markdown

import (
	"bufio"
	"fmt"
	"html"
	"net/url"
	"strings"
	"sync"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	htmlrenderer "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"

	"github.com/nodegate/nodegate/gateway/control/api"
)

var commonMark = sync.OnceValue(func() parser.Parser {
	return goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough, extension.Linkify)).Parser()
})

// Parse returns the elements of a text. Raw HTML stays text, and an image becomes a link.
// A text that is too long or too intricate comes back as one paragraph, just as it is.
func Parse(source string) []api.Element {
	if strings.TrimSpace(source) == "" {
		return nil
	}
	if isModest(source) {
		c := &converter{source: []byte(source), room: maxElements}
		if elements := c.children(commonMark().Parse(text.NewReader(c.source))); c.room >= 0 {
			return elements
		}
	}
	return wrap("p", plain(source))
}

type converter struct {
	source []byte
	depth  int
	// room is how many more elements there may be. It is negative once a limit is passed.
	room   int
	inLink bool
	// decoded and decoder are the buffers of decode.
	decoded strings.Builder
	decoder *bufio.Writer
}

func plain(text string) []api.Element { return []api.Element{{Text: text}} }

func wrap(tag string, children []api.Element) []api.Element {
	return []api.Element{{Tag: tag, Children: children}}
}

func (c *converter) children(parent ast.Node) (elements []api.Element) {
	c.depth++
	defer func() { c.depth-- }()
	if c.depth > maxDepth {
		c.room = -1
	}
	for child := parent.FirstChild(); child != nil && c.room >= 0; child = child.NextSibling() {
		c.room--
		elements = append(elements, c.convert(child)...)
	}
	return elements
}

var simpleTags = map[ast.NodeKind]string{
	ast.KindParagraph: "p", ast.KindBlockquote: "blockquote", ast.KindListItem: "li", ast.KindThematicBreak: "hr", ast.KindCodeSpan: "code",
	extast.KindStrikethrough: "del", extast.KindTable: "table", extast.KindTableHeader: "tr", extast.KindTableRow: "tr",
}

func (c *converter) convert(node ast.Node) []api.Element {
	if tag := simpleTags[node.Kind()]; tag != "" {
		return wrap(tag, c.children(node))
	}
	switch node := node.(type) {
	case *ast.Text:
		return c.text(node)
	case *ast.Heading: // The page has the first two levels.
		return wrap(fmt.Sprint("h", min(node.Level+2, 6)), c.children(node))
	case *ast.Emphasis:
		if node.Level > 1 {
			return wrap("strong", c.children(node))
		}
		return wrap("em", c.children(node))
	case *ast.List:
		if node.IsOrdered() {
			return []api.Element{{Tag: "ol", Start: new(node.Start), Children: c.children(node)}}
		}
		return wrap("ul", c.children(node))
	case *extast.TableCell:
		return c.cell(node)
	case *ast.CodeBlock, *ast.FencedCodeBlock:
		return wrap("pre", plain(c.lines(node)))
	case *ast.HTMLBlock:
		block := string(node.Lines().Value(c.source))
		if node.HasClosure() {
			block += string(node.ClosureLine.Value(c.source))
		}
		return wrap("p", plain(strings.TrimSuffix(block, "\n")))
	case *ast.RawHTML:
		return plain(string(node.Segments.Value(c.source)))
	case *ast.Link:
		return c.link(c.decode(node.Destination), func() []api.Element { return c.children(node) })
	case *ast.Image:
		return c.link(c.decode(node.Destination), func() []api.Element { return c.children(node) })
	case *ast.AutoLink:
		address := string(node.URL(c.source))
		if node.AutoLinkType == ast.AutoLinkEmail {
			address = "mailto:" + strings.TrimPrefix(address, "mailto:")
		}
		return c.link(address, func() []api.Element { return plain(string(node.Label(c.source))) })
	}
	return c.children(node)
}

func (c *converter) lines(node ast.Node) string {
	return strings.TrimSuffix(string(node.Lines().Value(c.source)), "\n")
}

// text keeps a line's end, as people expect in a chat.
func (c *converter) text(node *ast.Text) []api.Element {
	if node.IsRaw() {
		return plain(strings.ReplaceAll(string(node.Value(c.source)), "\n", " "))
	}
	elements := plain(c.decode(node.Value(c.source)))
	if node.SoftLineBreak() || node.HardLineBreak() {
		elements = append(elements, api.Element{Tag: "br"})
	}
	return elements
}

// decode resolves escapes and entities. Goldmark does that only on the way to HTML.
func (c *converter) decode(source []byte) string {
	if c.decoder == nil {
		c.decoder = bufio.NewWriter(&c.decoded)
	}
	c.decoded.Reset()
	htmlrenderer.DefaultWriter.Write(c.decoder, source)
	_ = c.decoder.Flush() // A strings.Builder does not fail.
	return html.UnescapeString(c.decoded.String())
}

func (c *converter) cell(node *extast.TableCell) []api.Element {
	cell := api.Element{Tag: "td", Children: c.children(node)}
	if node.Parent().Kind() == extast.KindTableHeader {
		cell.Tag = "th"
	}
	if node.Alignment != extast.AlignNone {
		cell.Align = node.Alignment.String()
	}
	return []api.Element{cell}
}

// link gives only the label of a link that is not allowed, or is within another.
func (c *converter) link(address string, label func() []api.Element) []api.Element {
	c.room -= len(address) / addressBytesPerElement
	nested := c.inLink
	c.inLink = true
	children := label()
	c.inLink = nested
	if len(children) == 0 {
		children = plain(address)
	}
	target, err := url.Parse(address)
	if err != nil || nested {
		return children
	}
	isWeb := (target.Scheme == "http" || target.Scheme == "https") && target.Host != ""
	if !isWeb && target.Scheme != "mailto" {
		return children
	}
	return []api.Element{{Tag: "a", Href: target.String(), Children: children}}
}
