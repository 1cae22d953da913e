package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// operate runs a command line that must succeed.
func operate(t *testing.T, g *Gateway, line string) {
	t.Helper()
	_, err := begin(g, line)()
	Check(t, err)
}

func sortedLines(text string) []string {
	return slices.Sorted(slices.Values(strings.Split(strings.TrimSuffix(text, "\n"), "\n")))
}

func TestInvokeOnManyNodes(t *testing.T) {
	g := Start(t)
	a, b := g.Connect("a", "light"), g.Connect("b", "light")
	g.Add("away", "light")
	g.Connect("other", "fan")
	operate(t, g, "nodes rename a Porch")

	wait := begin(g, "nodes invoke --all --command light")
	a.Answer(a.Expect("invoke"), "{\n\"on\":\"\u009b\"}")
	b.Send(Object{"type": "invoke-res", "id": b.Expect("invoke").Text("id"), "ok": false, "error": Object{"message": "no bulb"}})
	output, err := wait()
	Fails(t, err, "exit status 1")
	Equal(t, "the output", output, `Porch: { "on":"\u009b"}
2 of 3 nodes failed:
  away: offline
  b: the node refused or failed, saying: "no bulb"
`)

	operate(t, g, "nodes tag b garden")
	wait = begin(g, "nodes invoke --node @garden --command light --json")
	b.Answer(b.Expect("invoke"), ExactValues)
	output, err = wait()
	Check(t, err)
	Equal(t, "the output for a tag of one", output, `{"nodeId":"b","name":"b","ok":true,"payload":`+ExactValues+"}\n")

	for line, want := range map[string]string{
		"--node a --node nobody --command light": "nobody",
		"--node @nothing --command light":        "nothing",
		"--all --command dance":                  `no node has the command "dance"`,
		"--all --node a --command light":         "either --node or --all",
		"--all --parallel 0 --command light":     "from 1 up",
	} {
		_, err := begin(g, "nodes invoke "+line)()
		Fails(t, err, want)
	}
	Equal(t, "invokes after bad input", len(a.Drain()), 0)
}

func TestTypedCommandsOnManyNodes(t *testing.T) {
	g := Start(t)
	commands := []string{"canvas.eval", "location.get", "camera.snap"}
	a, b := g.Connect("a", commands...), g.Connect("b", commands...)
	answered := func(line, payload string) string {
		wait := begin(g, "nodes "+line)
		a.Answer(a.Expect("invoke"), payload)
		b.Answer(b.Expect("invoke"), payload)
		output, err := wait()
		Check(t, err)
		return output
	}
	Equal(t, "text", sortedLines(answered("canvas eval --node a --node b x", `{"result":"1\r\n\u001b[2J"}`)),
		[]string{`a: 1`, `a: \u001b[2J`, `b: 1`, `b: \u001b[2J`})
	Equal(t, "JSON", sortedLines(answered("location get --all --json", `{"lat":1,"lon":2}`)), []string{
		`{"nodeId":"a","name":"a","ok":true,"payload":{"lat":1,"lon":2}}`,
		`{"nodeId":"b","name":"b","ok":true,"payload":{"lat":1,"lon":2}}`,
	})

	dir := t.TempDir()
	operate(t, g, "nodes rename a ../../up")
	answered("camera snap --all --facing front --out "+dir, JSON(Object{"format": "jpg", "base64": Base64(Photo(4, 3))}))
	files, err := os.ReadDir(dir)
	Check(t, err)
	Equal(t, "files", len(files), 2)
	Contains(t, files[0].Name(), "-up-")
	_, err = begin(g, "nodes camera snap --all --out "+filepath.Join(dir, "one.jpg"))()
	Fails(t, err, "need a folder")
}

func TestMergedLinesAreTheSameHoweverTheyAreWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SampledFrom([]string{"a", "\n", "\r", "\xc3", "\xa9", "\x1b", "b\nc"})).Draw(t, "pieces")
		printed := func(pieces ...string) string {
			var out bytes.Buffer
			lines := new(cli).merge(1, func() {}).linesOf("pi", &out)
			for _, piece := range pieces {
				_, _ = lines.Write([]byte(piece))
			}
			lines.flush()
			return out.String()
		}
		got := printed(pieces...)
		if want := printed(strings.Join(pieces, "")); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		for line := range strings.Lines(got) {
			if !strings.HasPrefix(line, "pi: ") || !utf8.ValidString(line) || strings.ContainsAny(line, "\r\x1b") {
				t.Fatalf("the line %q is not prefixed text", line)
			}
		}
	})
}

func TestALineWithoutEndIsBrokenBetweenCharacters(t *testing.T) {
	var out bytes.Buffer
	lines := new(cli).merge(1, func() {}).linesOf("pi", &out)
	text := strings.Repeat("😀", maxOpenLine)
	for piece := range slices.Chunk([]byte(text), 4099) {
		_, err := lines.Write(piece)
		Check(t, err)
		if len(lines.open) > maxOpenLine {
			t.Fatalf("%d bytes are kept", len(lines.open))
		}
	}
	lines.flush()
	Equal(t, "the text is whole", strings.NewReplacer("pi: ", "", "\n", "").Replace(out.String()) == text, true)
}

func TestTheSummaryGivesExitStatuses(t *testing.T) {
	var out bytes.Buffer
	merged := (&cli{output: output{Output: cmdline.Output{Stdout: &out, Stderr: &out}}}).merge(2, func() {})
	for _, name := range []string{"b", "a"} {
		merged.ended(api.EachResult{Selected: api.Selected{Name: name}, Error: asWireError(exitStatus(3))})
	}
	Fails(t, merged.finish(), "exit status 1")
	Equal(t, "the summary", out.String(), "2 of 2 nodes failed:\n  a, b: exit status 3\n")
}

func TestWhichAndApprovalsOnManyNodes(t *testing.T) {
	g := Start(t)
	commands := []string{"system.which", "system.execApprovals.get", "system.execApprovals.set"}
	a, b := g.Connect("a", commands...), g.Connect("b", commands...)
	operate(t, g, "nodes grant a system.execApprovals.set")
	operate(t, g, "nodes grant b system.execApprovals.set")
	for line, invokes := range map[string]int{"which sh": 1, "approvals get": 1, "approvals allowlist add /bin/id": 2} {
		wait := begin(g, "nodes "+line+" --all")
		for _, n := range slices.Repeat([]*Node{a, b}, invokes) {
			n.Answer(n.Expect("invoke"), `{"bins":{"sh":"/bin/sh"}}`)
		}
		output, err := wait()
		Check(t, err)
		for printed := range strings.Lines(output) {
			if !strings.HasPrefix(printed, "a: ") && !strings.HasPrefix(printed, "b: ") {
				t.Errorf("%s printed %q, which names no node", line, printed)
			}
		}
	}
}
