//go:build interop

package web_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/gatewaytest/browser"
	"github.com/nodegate/nodegate/gateway/internal/nodehost"
)

const newestRun = "document.querySelector('.run').innerText"

func pressRun(tab *browser.Tab) {
	tab.Await(countOf("form .primary:not([aria-disabled])"), "[1]")
	tab.Type("form .primary", "\r")
}

func TestInteropRunOnANode(t *testing.T) {
	g := Start(t)
	schema := Object{"type": "object", "required": []string{"zone"}, "properties": Object{
		"zone":    Object{"type": "string", "enum": []string{"beds", "lawn"}, "description": "where to water"},
		"litres":  Object{"type": "integer", "minimum": 1, "description": "how much"},
		"dry-run": Object{"type": "boolean"},
	}}
	n := connectWith(g, "pi", Object{
		"commands":    []string{"camera.snap", "doorcam", "echo", "sms.send", "water"},
		"commandInfo": Object{"water": Object{"description": "Water the garden", "params": schema}},
	}, "doorcam", "echo", "sms.send", "water")
	tab := signIn(g, 0)
	tab.NodesOpen("#nodes/pi?tab=commands")
	row := func(name, command string, check func()) {
		t.Log(name)
		tab.NodesFill("command", command)
		check()
	}

	row("a script's JPEG is not shown as base64", "doorcam", func() {
		pressRun(tab)
		n.Answer(n.Expect("invoke"), JSON(Object{"format": "jpg", "base64": Base64(Photo(320, 120))}))
		tab.Await("document.querySelector('img.media')?.naturalWidth", "320")
		Lacks(t, tab.Eval("document.body.textContent"), "/9j/")
	})
	row("blank required fields are not sent, and an old result has its label", "sms.send", func() {
		pressRun(tab)
		tab.Await(countOf(".mistake"), "[2]")
		Equal(t, "frames", len(n.Drain()), 0)
		Contains(t, tab.Eval(newestRun), "doorcam")
	})
	row("a script's schema gives a form, which a grant during its run leaves alone", "water", func() {
		tab.NodesFill("param-zone", `"lawn"`)
		tab.NodesFill("param-litres", "+01.5")
		pressRun(tab)
		tab.Sees("This must be a whole number.")
		tab.NodesFill("param-litres", "9007199254740993")
		pressRun(tab)
		invoke := n.Expect("invoke")
		Contains(t, invoke.Text("paramsJSON"), `"zone":"lawn"`, `"litres":9007199254740993`)
		tab.Click("Grants")
		tab.Type("[value='camera.snap']", " ")
		tab.Await(tickedRights, "camera.snap")
		tab.Click("Commands")
		n.Answer(invoke, `{"text":"The lawn is wet."}`)
		tab.Await(newestRun, "The lawn is wet.")
		tab.Await("[...document.querySelectorAll('form [name]')].map((control) => control.value).sort()", `,"lawn",9007199254740993,water`)
		tab.Photograph("node-commands")
	})
	row("raw JSON is the way out, and is not lost on the way back", "water", func() {
		tab.Type("form [type=button]", "\r")
		tab.Await("document.querySelector('[name=params]').value", `"litres": 9007199254740993`)
		tab.NodesFill("params", `{"zone":"beds","other":1}`)
		tab.Type("form [type=button]", "\r")
		tab.Sees(`The form cannot hold that "other".`)
	})
	row("numbers keep every digit", "echo", func() {
		tab.Sees("if it takes any")
		tab.NodesFill("params", ExactValues)
		pressRun(tab)
		invoke := n.Expect("invoke")
		Equal(t, "the params", invoke.Text("paramsJSON"), ExactValues)
		n.Answer(invoke, ExactValues)
		tab.Await("document.querySelector('pre')?.textContent.replace(/\\s/g, '')", ExactValues)
	})
	row("long output is not cut without a mark", "echo", func() {
		pressRun(tab)
		n.Answer(n.Expect("invoke"), JSON(Object{"text": strings.Repeat("line\n", 30_000)}))
		tab.Await(newestRun, "Cut here: 50,000 more characters")
	})
	row("a stop that is not confirmed says so", "echo", func() {
		pressRun(tab)
		n.Expect("invoke")
		tab.Click("Stop")
		tab.Await(newestRun, "stop not confirmed")
	})
}

func TestInteropRunStreamsAndStops(t *testing.T) {
	g := Start(t)
	options := nodehost.Options{
		Home: TempHome(t), NodeID: "pi", Address: g.Address, Token: g.Add("pi", "system.run"), Plaintext: g.Status.Fingerprint == "", AllowRun: []string{"sh", "cat"},
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- nodehost.Run(ctx, options, zap.NewNop()) }()
	defer func() {
		stop()
		Check(t, <-ended)
	}()
	g.AwaitConnected("pi", true)
	tab := signIn(g, 0)
	tab.NodesOpen("#nodes/pi?tab=commands&command=system.run")
	run := func(line string) {
		tab.NodesFill("param-command", line)
		pressRun(tab)
	}

	run(`sh -c 'seq 50000; echo "so far, ünïcode" >&2; sleep 600'`)
	tab.Await(newestRun, "so far, ünïcode")
	tab.Await(newestRun, "49999") // The command line shows 50000 from the start.
	Contains(t, tab.Eval(newestRun), "running", "Cut: the first")
	tab.Await("((pre) => pre.scrollHeight - pre.scrollTop - pre.clientHeight < 2)(document.querySelector('.output'))", "true")
	tab.Photograph("node-stream")
	const asksBeforeLeaving = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"
	tab.Await(asksBeforeLeaving, "true")
	tab.Click("Stop")
	tab.Await(newestRun, "confirmed that the command has stopped")
	tab.Await(asksBeforeLeaving, "false")

	run(`sh -c "exit 3"`)
	tab.Await(newestRun, "exit status 3")

	photo := filepath.Join(t.TempDir(), "photo")
	Check(t, os.WriteFile(photo, Photo(640, 480), 0o600))
	run("cat " + photo)
	tab.Await("document.querySelector('img.media')?.naturalWidth", "640")
}

func TestInteropRunOnManyKeepsTheRowOfANodeThatDrops(t *testing.T) {
	g := Start(t)
	var nodes []*Node
	for i := range 55 {
		nodes = append(nodes, g.Connect(fmt.Sprint("pi-", i), "uptime"))
		Do(g, api.Tag, api.TagParams{Node: fmt.Sprint("pi-", i), Tags: []string{"pis"}})
	}
	g.Connect("bystander", "uptime")
	tab := signIn(g, 0)
	tab.NodesOpen("#nodes?tag=pis")
	tab.Click("Run on this tag")
	tab.NodesFill("command", "uptime")
	tab.Sees("Run on 55 nodes")
	pressRun(tab)
	for i, n := range nodes {
		if invoke := n.Expect("invoke"); i > 2 {
			n.Answer(invoke, JSON(Object{"text": fmt.Sprint("up ", i, " days")}))
		}
	}
	Check(t, nodes[0].Close())
	Do(g, api.Revoke, api.NodeParams{Node: "pi-1"})
	tab.Sees("52 done")
	tab.Sees("2 unsuccessful")
	tab.Sees("1 to go")
	tab.Photograph("many")
	tab.Click("Stop")
	tab.Sees("3 unsuccessful")
	tab.Click("Unsuccessful")
	tab.Await("[...document.querySelectorAll('.results tbody tr:has(p)')].map((row) => row.cells[0].textContent + ' ' + row.cells[1].textContent)",
		"pi-0 failed,pi-1 failed,pi-2 stop not confirmed")

	tab.Click("Back")
	tab.NodesPress("[aria-label='Tick pi-7']")
	tab.NodesPress("[aria-label='Tick pi-8']")
	tab.Click("Run a command")
	tab.Sees("Run on 2 nodes")
	pressRun(tab)
	for _, n := range nodes[7:9] {
		n.Answer(n.Expect("invoke"), `{"text":"again"}`)
	}
	tab.Await(countOf(".results tbody .good"), "[2]")
	Equal(t, "frames to a node that is not ticked", len(nodes[9].Drain()), 0)
}
