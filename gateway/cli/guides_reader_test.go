//go:build netns

package cli

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// guide is what is left to follow of a page in docs/guides. A fence says what a reader does with its block:
//
//	sh NAME             types it into a terminal of that computer; every command must succeed
//	LANGUAGE NAME PATH  saves it at that path in the computer's home folder
//	text                sees these lines, in this order, among the output of the block before
//
// In a text block, "…" matches anything and the width of a gap does not count. A reader who does not see
// the lines yet tries again, so the commands before a text block must be safe to repeat.
type guide struct {
	*house
	rest string
}

// pastedWords are the words that a reader replaces, each with where its value was last printed.
var pastedWords = map[string]string{
	"JOIN-URL":            `(nodegate://\S+)`,
	"NODE-ID":             `(\S+) +connected`,
	"NODE-TOKEN":          `(\w+)\nThat is the token`,
	"GATEWAY-FINGERPRINT": `to pin: (\w+)`,
	"CONTROL-FINGERPRINT": `Fingerprint=(\S+)`,
}

// block is a code block, with the text block that follows it, if any.
type block struct {
	language, computer, path string
	content, shown           string
}

var fencedBlock = regexp.MustCompile("(?ms)^```(\\S*) ?(\\S*) ?(\\S*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?")

func blocksOf(text string) (blocks []block) {
	for _, match := range fencedBlock.FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, block{language: match[1], computer: match[2], path: match[3], content: match[4], shown: match[5]})
	}
	return blocks
}

func (h *house) open(page string) *guide {
	return &guide{house: h, rest: read(h.t, "docs/guides/"+page)}
}

// followUntil stops at the words with which the guide asks for something that is not typed.
func (g *guide) followUntil(words string) {
	g.t.Helper()
	before, after, found := strings.Cut(g.rest, words)
	if !found {
		g.t.Fatalf("the rest of the guide does not say %q", words)
	}
	g.rest = before
	g.followToTheEnd()
	g.rest = after
}

func (g *guide) followToTheEnd() {
	g.t.Helper()
	for _, b := range blocksOf(g.rest) {
		g.do(b)
	}
}

// followOn does only the blocks of one computer.
func (g *guide) followOn(name string) {
	g.t.Helper()
	for _, b := range blocksOf(g.rest) {
		if b.computer == name {
			g.do(b)
		}
	}
}

func (h *house) do(b block) {
	h.t.Helper()
	c, content := h.computers[b.computer], h.fillIn(b.content)
	if c == nil || (b.language == "sh") != (b.path == "") {
		h.t.Fatalf("the fence of this block must be \"sh COMPUTER\" or \"LANGUAGE COMPUTER PATH\":\n%s", content)
	}
	if b.path != "" {
		c.save(b.path, content)
		return
	}
	// A node that has lost its gateway pauses between its attempts, which can outlast Patience.
	deadline := time.Now().Add(2 * Patience)
	for {
		output, err := c.typeIn(content)
		if err == nil && shows(output, b.shown) {
			h.t.Logf("on %s:\n%s\n%s", b.computer, content, output)
			h.printed += output
			return
		}
		if b.shown == "" || time.Now().After(deadline) {
			h.t.Fatalf("on %s:\n%s\nprinted, with the error %v:\n%s\nThe guide shows:\n%s", b.computer, content, err, output, b.shown)
		}
		time.Sleep(500 * time.Millisecond)
	}
}

func (h *house) fillIn(content string) string {
	h.t.Helper()
	for word, pattern := range pastedWords {
		if strings.Contains(content, word) {
			content = strings.ReplaceAll(content, word, h.lastPrinted(pattern))
		}
	}
	return content
}

// lastPrinted returns the first group of a pattern's last match in the blocks' output.
func (h *house) lastPrinted(pattern string) string {
	h.t.Helper()
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(h.printed, -1)
	if matches == nil {
		h.t.Fatalf("no block has printed %s", pattern)
	}
	return matches[len(matches)-1][1]
}

// shows reports whether the output has the lines of a text block.
func shows(output, shown string) bool {
	var lines []string
	for line := range strings.Lines(shown) {
		words := regexp.QuoteMeta(strings.Join(strings.Fields(line), " "))
		lines = append(lines, `^[ \t]*`+strings.NewReplacer(" ", " +", "…", ".*").Replace(words)+" *$")
	}
	return regexp.MustCompile("(?m)" + strings.Join(lines, "(?s:.+)")).MatchString(output)
}

// typeIn runs commands in a terminal, answers yes to a question, and returns what the terminal showed.
func (c *computer) typeIn(commands string) (string, error) {
	limit := fmt.Sprint(3 * Patience.Seconds())
	cmd := c.asUser("timeout", limit, "script", "--quiet", "--return", "--command", `stty cols 160; bash -e -o pipefail -c "$BLOCK"`, "/dev/null")
	cmd.Env = append(cmd.Env, "BLOCK="+commands)
	keyboard, err := cmd.StdinPipe()
	Check(c.t, err)
	screen := &terminalScreen{keyboard: keyboard}
	cmd.Stdout, cmd.Stderr = screen, screen
	err = cmd.Run()
	return notText.ReplaceAllString(strings.ReplaceAll(screen.text.String(), "\r\n", "\n"), ""), err
}

// notText matches a colour, and a line of progress that a carriage return has taken off the screen.
var notText = regexp.MustCompile(`.*\r|\x1b\[[0-9;]*[mK]`)

type terminalScreen struct {
	keyboard io.Writer
	text     bytes.Buffer
}

func (s *terminalScreen) Write(text []byte) (int, error) {
	s.text.Write(text)
	if bytes.HasSuffix(s.text.Bytes(), []byte("[y/N] ")) {
		_, _ = io.WriteString(s.keyboard, "y\n") // A command that has ended shows in its status.
	}
	return len(text), nil
}
