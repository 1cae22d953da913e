package nodehost

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

// reportingNode is a paired node whose host has not run yet.
type reportingNode struct {
	*Gateway
	options  Options
	warnings []string
}

func newReportingNode(t *testing.T) *reportingNode {
	g := Start(t)
	options := Options{Home: TempHome(t), NodeID: "pi", Address: g.Address, Token: g.Add("pi", "device.info")}
	Check(t, identity{NodeID: "pi"}.save(options.Home.Path("node.json")))
	return &reportingNode{Gateway: g, options: options}
}

func (n *reportingNode) host() (stop func()) {
	ctx, cancel := context.WithCancel(n.T.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := Run(ctx, n.options, zap.NewNop()); err != nil {
			n.T.Error(err)
		}
	})
	n.T.Cleanup(running.Wait)
	n.AwaitConnected("pi", true)
	return func() {
		cancel()
		running.Wait()
		n.AwaitConnected("pi", false)
	}
}

func (n *reportingNode) emitter(name string) *Emitter {
	e, err := NewEmitter(n.options.Home, name, func(format string, args ...any) {
		n.warnings = append(n.warnings, fmt.Sprintf(format, args...))
	})
	Check(n.T, err)
	return e
}

func (n *reportingNode) emit(name, text string) {
	Check(n.T, n.emitter(name).Emit(n.T.Context(), text))
}

// expect waits for as many readings of a name as there are values, and compares them.
func (n *reportingNode) expect(name string, values ...string) (rows []api.Reading) {
	n.T.Helper()
	Eventually(n.T, "the readings arrive", func() bool {
		rows = Do(n.Gateway, api.ReadingHistory, api.ReadingHistoryParams{ReadingsParams: api.ReadingsParams{Node: "pi", Name: name}}).Readings
		return len(rows) >= len(values)
	})
	var stored []string
	for _, row := range rows {
		stored = append(stored, string(row.Value))
	}
	Equal(n.T, "the values of "+name, stored, values)
	return rows
}

func TestEveryValueThatEmitTakesArrives(t *testing.T) {
	n := newReportingNode(t)
	n.host()
	deep := strings.Repeat("[", 127) + strings.Repeat("]", 127)
	wide := `"` + strings.Repeat("é", report.MaxValue/2-1) + `"`
	var want []string
	for _, row := range [][2]string{
		{"", "null"}, {"-3.5", "-3.5"}, {".5", "0.5"}, {"-.5", "-0.5"}, {"+21.5", "21.5"}, {"+4930", `"+4930"`}, {"007", `"007"`},
		{"08.5", "8.5"}, {"-00.50", "-0.50"}, {"5.", "5"}, {"100.", "100"}, {"+2.15E+01", "2.15E+01"}, {".", `"."`}, {"21,5", `"21,5"`},
		{"{\"a\":\n\t1}", `{"a":1}`}, {"two\nlines\t\xff", `"two\nlines\t` + "\uFFFD\""}, {deep, `"` + deep + `"`}, {wide, wide},
	} {
		n.emit("v", row[0])
		want = append(want, row[1])
	}
	n.emit("odd", `{"a":"\ud800","a":1e999}`)
	n.emit("v", "1")
	n.expect("v", append(want, "1")...)
	Fails(t, n.emitter("v").Emit(t.Context(), wide+"x"), "16 KiB")
}

func TestLinesAreStoredAsTheyCome(t *testing.T) {
	n := newReportingNode(t)
	n.host()
	input, pipe := io.Pipe()
	ended, emitter := make(chan error), n.emitter("v")
	go func() {
		_, err := emitter.EmitLines(t.Context(), input)
		ended <- err
	}()
	fmt.Fprint(pipe, "1\n")
	n.expect("v", "1")
	fmt.Fprint(pipe, "\uFEFF2\r\n\r\nunfin")
	n.expect("v", "1", "2")
	fmt.Fprint(pipe, "ished\n", strings.Repeat("x", 20<<10), "\n", strings.Repeat("x", 1<<20), "\nlast")
	Check(t, pipe.Close())
	Fails(t, <-ended, "2 lines were skipped, and 4 are stored")
	Contains(t, strings.Join(n.warnings, "\n"), "line 5 is skipped", "line 6 is skipped")
	n.expect("v", "1", "2", `"unfinished"`, `"last"`)

	_, err := n.emitter("utf16").EmitLines(t.Context(), strings.NewReader("\xff\xfe1\x00\r\x00\n\x00\xe9\x00"))
	Check(t, err)
	n.expect("utf16", "1", `"é"`)
}

func TestIndentedJSONIsSkippedWholeAndNearNumbersWarnOnce(t *testing.T) {
	n := newReportingNode(t)
	n.host()
	const input = "{\n  \"a\": [\n    1\n  ]\n}\n  2\n{\"torn\":\n{\"a\":3}\n[info] up\n21,5\n007\n"
	_, err := n.emitter("v").EmitLines(t.Context(), strings.NewReader(input))
	Fails(t, err, "6 lines were skipped")
	n.expect("v", "2", `{"a":3}`, `"[info] up"`, `"21,5"`, `"007"`)
	Equal(t, "the warnings", len(n.warnings), 3)
	Contains(t, strings.Join(n.warnings, "\n"), "line 1 is skipped", "jq -c", "line 7 is skipped", `"21,5" is stored as text`)
}

func TestReadingThatIsADayLateKeepsItsTime(t *testing.T) {
	n := newReportingNode(t)
	yesterday := time.Now().Add(-24 * time.Hour)
	earlier := n.emitter("v")
	earlier.spool.Clock.Boot, earlier.spool.Clock.Wall = "earlier", func() time.Time { return yesterday }
	Check(t, earlier.Emit(t.Context(), "1"))
	n.emit("v", "2")
	n.host()
	Equal(t, "its time", n.expect("v", "1", "2")[0].AtMs, yesterday.UnixMilli())
}

func TestRestoredCardRepeatsAndLosesNothing(t *testing.T) {
	n := newReportingNode(t)
	spool, image := n.options.Home.Path("spool"), t.TempDir()
	earlier := n.emitter("v")
	earlier.spool.Clock.Boot = "earlier"
	Check(t, earlier.Emit(t.Context(), "1"))
	n.emit("v", "2")
	Check(t, os.CopyFS(image, os.DirFS(spool)))
	stop := n.host()
	n.emit("v", "3")
	n.expect("v", "1", "2", "3")
	stop()

	Check(t, os.RemoveAll(spool))
	Check(t, os.CopyFS(spool, os.DirFS(image)))
	n.emit("v", "4")
	n.host()
	n.expect("v", "1", "2", "3", "4")

	Check(t, os.RemoveAll(spool))
	n.emit("v", "5")
	n.expect("v", "1", "2", "3", "4", "5")
}

func TestNameBeyondTheLimit(t *testing.T) {
	n := newReportingNode(t)
	for i := range report.MaxNames {
		n.emit(fmt.Sprint("name", i), "1")
	}
	Fails(t, n.emitter("extra").Emit(t.Context(), "1"), "256 names", "readings erase")
	n.host()
	n.expect("name255", "1")
	Fails(t, n.emitter("extra").Emit(t.Context(), "1"), "256 names")
	Do(n.Gateway, api.EraseReadings, api.EraseParams{Node: "pi", Name: "name0"})
	n.emit("extra", "2")
	n.expect("extra", "2")

	// A new card does not know the names, so it is the gateway that refuses.
	Check(t, os.RemoveAll(n.options.Home.Path("spool")))
	n.emit("unknown", "3")
	Eventually(t, "emit tells of the refusal", func() bool {
		n.emit("extra", "4")
		return len(n.warnings) > 0
	})
	Contains(t, n.warnings[0], "the gateway refused 1 readings", "256 names")
	info, err := n.Invoke(api.InvokeParams{Node: "pi", Command: "device.info"})()
	Check(t, err)
	Contains(t, string(info.Payload), `"refused":1`)
	Eventually(t, "emit has learnt the names", func() bool { return n.emitter("unknown").Emit(t.Context(), "5") != nil })
}
