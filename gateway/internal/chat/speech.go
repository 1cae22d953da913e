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
	// reasoning is what models mark as not meant for the user.
	reasoning = regexp.MustCompile("(?is)" + strings.Join([]string{
		`<(think|thinking|thought|reasoning|seed:think|tool_call)>.*?(</(think|thinking|thought|reasoning|seed:think|tool_call)>|$)`,
		`\[THINK\].*?(\[/THINK\]|$)`,                                  // Magistral
		`◁think▷.*?(◁/think▷|$)`,                                      // Kimi
		`<\|channel>thought.*?(<channel\|>|$)`,                        // Gemma
		`<\|channel\|>analysis.*?(<\|channel\|>final<\|message\|>|$)`, // gpt-oss
	}, "|"))
	// markup is the inline HTML that models write. Other text in angle brackets is words.
	markup = regexp.MustCompile(`(?i)^<(!--|/?(a|span|img|font|div|p)\s+[a-z-]+=|/?(a|b|i|u|p|br|em|strong|code|kbd|span|sub|sup|div|font)\s*/?>)`)
	// These are arithmetic, which Markdown would take for emphasis or a quotation.
	times   = regexp.MustCompile(`(\d)\*([\d(])`)
	greater = regexp.MustCompile(`(?m)^>( ?=? ?\d)`)
	htmlTag = regexp.MustCompile(`<[^>]*>`)
	minus   = regexp.MustCompile(`^-(\d)`)
)

// speakable returns a reply's words without Markdown or reasoning.
func speakable(reply string) string {
	reply = greater.ReplaceAllString(reasoning.ReplaceAllString(reply, ""), `\>$1`)
	for range 2 { // In 2*3*4, the matches overlap.
		reply = times.ReplaceAllString(reply, "$1×$2")
	}
	source := []byte(reply)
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
	case *ast.RawHTML:
		if tag := node.Segments.Value(source); !markup.Match(tag) {
			return string(tag)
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
