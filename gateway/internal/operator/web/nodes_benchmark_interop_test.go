//go:build interop

package web_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// timeKeys notes how long each key takes from the browser to the end of the next paint,
// which is when a message from an animation frame arrives.
const timeKeys = `(() => {
	window.keyTimes = [];
	let pressedAt = 0;
	for (const type of ['keydown', 'keypress']) addEventListener(type, (event) => { pressedAt = event.timeStamp; }, true);
	addEventListener('input', () => {
		const from = pressedAt;
		requestAnimationFrame(() => {
			const channel = new MessageChannel();
			channel.port1.onmessage = () => keyTimes.push(performance.now() - from);
			channel.port2.postMessage(null);
		});
	}, true);
})()`

// The list of 10,000 nodes, while 100 of them each report once a second.
func BenchmarkConsole(b *testing.B) {
	const paired, reporting = 10_000, 100
	g := Start(b)
	var reporters []*Node
	for i := range paired {
		if id := fmt.Sprint("node-", i); i < reporting {
			reporters = append(reporters, g.Connect(id, "camera.snap"))
			Do(g, api.Tag, api.TagParams{Node: id, Tags: []string{"pis"}})
		} else {
			g.Add(id, "camera.snap")
		}
	}
	var sending sync.WaitGroup
	b.Cleanup(sending.Wait)
	sending.Go(func() {
		tick := time.Tick(time.Second / reporting)
		for i := 0; b.Context().Err() == nil; i++ {
			reporters[i%reporting].Emit("temperature", Object{"celsius": i})
			<-tick
		}
	})
	tab := signIn(g, 0)
	tab.NodesOpen("#nodes")
	tab.Sees("10,000 nodes")

	b.Run("first load", func(b *testing.B) {
		for b.Loop() {
			tab.Eval("(window.old = true, location.reload())")
			tab.Await("!window.old && document.querySelector('.list-head').textContent", "10,000 nodes")
		}
	})
	b.Run("keystroke", func(b *testing.B) {
		const keys = "node-12\b\b\b\b\b\b\b9 z\b\b\b"
		tab.NodesPress("input.search")
		tab.Eval(timeKeys)
		typed, work := 0, tab.NodesWork()
		var worked []time.Duration // from one key to the next, with the readings that come meanwhile
		for ; b.Loop(); typed++ {
			before := work()
			tab.NodesKeys(string(keys[typed%len(keys)]))
			time.Sleep(100 * time.Millisecond)
			worked = append(worked, work()-before)
		}
		tab.Await(fmt.Sprint("keyTimes.length === ", typed), "true")
		var times []float64
		for text := range strings.SplitSeq(tab.Eval("keyTimes"), ",") {
			ms, err := strconv.ParseFloat(text, 64)
			Check(b, err)
			times = append(times, ms)
		}
		slices.Sort(times)
		slices.Sort(worked)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(worked[typed/2].Seconds()*1000, "median-cpu-ms")
		b.ReportMetric(worked[typed-1].Seconds()*1000, "worst-cpu-ms")
		b.ReportMetric(times[len(times)/2], "median-ms")
		b.ReportMetric(times[len(times)*95/100], "p95-ms")
		b.ReportMetric(times[len(times)-1], "worst-ms")
	})
}
