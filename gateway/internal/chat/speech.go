package chat

import (
	"fmt"
	"html"
	"regexp"
	"strings"
	"sync"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

var (
	markdown = sync.OnceValue(func() parser.Parser {
		return goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough)).Parser()
	})
	reasoning = regexp.MustCompile(`(?is)<(think|thinking|reasoning)>.*?(</(think|thinking|reasoning)>|$)`)
	htmlTag   = regexp.MustCompile(`<[^>]*>`)
	minus     = regexp.MustCompile(`^-(\d)`)
)

// speakable returns a reply's words without Markdown or reasoning.
func speakable(reply string) string {
	source := []byte(reasoning.ReplaceAllString(reply, ""))
	var words strings.Builder
	_ = ast.Walk(markdown().Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if entering {
			words.WriteString(wordsOf(node, source))
		} else if node.Kind() == extast.KindTableCell && node.NextSibling() != nil {
			words.WriteString(", ")
		} else if node.Type() == ast.TypeBlock && !strings.HasSuffix(words.String(), "\n") {
			words.WriteString("\n")
		}
		return ast.WalkContinue, nil
	})
	// clawgo passes the text to a program, which would take a dash for an option.
	return strings.TrimLeft(minus.ReplaceAllString(strings.TrimSpace(words.String()), "−$1"), "- \n")
}

func wordsOf(node ast.Node, source []byte) string {
	switch node := node.(type) {
	case *ast.Text:
		words := string(node.Value(source))
		if !node.IsRaw() {
			words = html.UnescapeString(string(util.UnescapePunctuations([]byte(words))))
		}
		if node.SoftLineBreak() || node.HardLineBreak() {
			words += " "
		}
		return words
	case *ast.ListItem:
		// A bare "42." parses as an empty list, and is an answer.
		if list := node.Parent().(*ast.List); list.IsOrdered() && list.ChildCount() == 1 {
			return fmt.Sprintf("%d. ", list.Start)
		}
	case *ast.AutoLink:
		return string(node.Label(source))
	case *ast.CodeBlock, *ast.FencedCodeBlock:
		return string(node.Lines().Value(source))
	case *ast.HTMLBlock:
		return htmlTag.ReplaceAllString(string(node.Lines().Value(source)), "")
	}
	return ""
}
