package markdown_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/operator/markdown"
)

// outline writes an element as tag{children}, so that text cannot pass for one.
func outline(elements []api.Element) string {
	var out strings.Builder
	for _, e := range elements {
		if e.Tag == "" {
			out.WriteString(e.Text)
			continue
		}
		detail := e.Href + e.Align
		if e.Start != nil {
			detail = fmt.Sprint(*e.Start)
		}
		fmt.Fprintf(&out, "%s{%s}", strings.TrimSpace(e.Tag+" "+detail), outline(e.Children))
	}
	return out.String()
}

func TestParse(t *testing.T) {
	for source, want := range map[string]string{
		" \n":                               "",
		"# Night\n*a* **b** ~~c~~ `<d>\\*`": "h3{Night}p{em{a} strong{b} del{c} code{<d>\\*}}",
		"one\ntwo":                          "p{onebr{}two}",
		"0. a\n1. b\n   - c":                "ol 0{li{a}li{bul{li{c}}}}",
		"> q\n\n---\n```sh\nls <x>":         "blockquote{p{q}}hr{}pre{ls <x>}",
		"|a|b|\n|-|-:|\n|1|2|":              "table{tr{th{a}th right{b}}tr{td{1}td right{2}}}",
		`&lt;b&gt; \&amp; \* &#65;`:         "p{<b> &amp; * A}",

		"<script>\nalert(1)\n</script>":        "p{<script>\nalert(1)\n</script>}",
		"a <img src=x onerror=alert(1)>":       "p{a <img src=x onerror=alert(1)>}",
		"![cat](https://e.test/c.png)":         "p{a https://e.test/c.png{cat}}",
		"![](https://e.test/c.png)":            "p{a https://e.test/c.png{https://e.test/c.png}}",
		"[![x](http://a.test)](HTTP://b.test)": "p{a http://b.test{x}}",
		"See https://e.test/a?b&c=d.":          "p{See a https://e.test/a?b&c=d{https://e.test/a?b&c=d}.}",
		"<me@e.test>":                          "p{a mailto:me@e.test{me@e.test}}",
		"[a](javascript:x) [b](java&#115;cript:x) [c](data:text/html,x) [d](//e.test) [e](#access) [f](http:api) <file:///x>": "p{a b c d e f file:///x}",
	} {
		Equal(t, source, outline(markdown.Parse(source)), want)
	}
}

// hostile returns texts that strain a parser, each with about n repeats.
func hostile(n int) map[string]string {
	repeat := strings.Repeat
	return map[string]string{
		"quotations": repeat("> ", n) + "a",
		"lists":      repeat("- ", n) + "a",
		"emphasis":   repeat("*a ", n) + repeat("b* ", n),
		"mismatched": repeat("*a_ ", n),
		"brackets":   repeat("[ ", n) + repeat("word ", 7*n) + repeat("] ", n),
		"open links": repeat("[a](b ", n) + repeat("word ", 7*n),
		"comments":   "a " + repeat("<!-- ", 2*n) + repeat("word ", 6*n),
		"addresses":  repeat(repeat("(a.b-c", n/3)+" ", 20),
		"table":      repeat("|a", n) + "\n" + repeat("|-", n) + "\n" + repeat("a\n", n),
		"references": "[a]: http://e.test/" + repeat("x", 2*n) + "\n\n" + repeat("[a] ", n),
		"lines":      repeat("[a]: b\n", n) + repeat("a\n", n),
	}
}

func TestAnIntricateTextStaysAsItIs(t *testing.T) {
	for name, source := range hostile(20_000) {
		Equal(t, name, outline(markdown.Parse(source)) == "p{"+source+"}", true)
	}
	for _, name := range []string{"emphasis", "references", "table"} { // These are short, and their trees are not.
		source := hostile(1400)[name]
		Equal(t, name, outline(markdown.Parse(source)) == "p{"+source+"}", true)
	}
}

// The texts are just within the limits on size and marks.
func BenchmarkHostile(b *testing.B) {
	for name, source := range hostile(1490) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				markdown.Parse(source)
			}
		})
	}
}
