//go:build interop

package web_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/gatewaytest/browser"
)

const (
	mainText = "document.querySelector('main').innerText"
	// tickedRights gives the ticked grants and scopes, in brackets.
	tickedRights = "`[${[...document.querySelectorAll('.right :checked')].map((box) => box.value)}]`"
	// recordRequests has the page note the methods that it calls, and the nodes that it is sent.
	recordRequests = `(() => {
		window.requests = [];
		window.nodesSent = 0;
		const send = WebSocket.prototype.send;
		WebSocket.prototype.send = function (text) {
			if (JSON.parse(text).type === 'req') requests.push(JSON.parse(text));
			send.call(this, text);
		};
		import('./state.js').then(({ gateway }) => {
			gateway.socket.addEventListener('message', ({ data }) => { nodesSent += JSON.parse(data).payload?.nodes?.length ?? 0; });
			window.recording = true;
		});
	})()`
)

// countOf gives the number of elements that match a selector, in brackets.
func countOf(selector string) string {
	return "`[${document.querySelectorAll(" + JSON(selector) + ").length}]`"
}

// sameAsFresh waits until a tab shows what a new one shows at its URL.
func sameAsFresh(t *testing.T, tab *browser.Tab, awaited string) {
	t.Helper()
	const shown = mainText + " + [...document.querySelectorAll('.plot path')].map((path) => path.getAttribute('d'))"
	fresh := tab.NewTab(tab.Eval("location.href"))
	defer fresh.Close()
	fresh.Sees(awaited)
	Eventually(t, "the page equals a fresh one", func() bool { return tab.Eval(shown) == fresh.Eval(shown) })
}

// connectWith pairs and connects a node whose hello has further members.
func connectWith(g *Gateway, id string, hello Object, granted ...string) *Node {
	n := g.Dial()
	hello["type"], hello["nodeId"], hello["token"] = "hello", id, g.Add(id, granted...)
	n.Send(hello)
	n.ExpectWelcome()
	return n
}

func TestInteropNodeList(t *testing.T) {
	g := Start(t)
	porch := connectWith(g, "porch", Object{"displayName": "Front Porch", "platform": "linux"})
	porch.Emit("temperature", Object{"celsius": 21.5})
	for i := range 60 {
		g.Add(fmt.Sprint("sensor-", i))
	}
	Do(g, api.Tag, api.TagParams{Node: "porch", Tags: []string{"garden", "pis"}})
	Do(g, api.Tag, api.TagParams{Node: "sensor-2", Tags: []string{"garden"}})
	tab := signIn(g, 0)
	tab.Click("Nodes")
	tab.Sees("61 nodes · 1 online")
	tab.Sees("21.5 °C")
	tab.Photograph("nodes")

	tab.Click("Next")
	tab.Sees("26–50 of 61")
	tab.Type("input.search", "SENSOR-5")
	tab.Sees("11 nodes · 0 online")
	sameAsFresh(t, tab, "11 nodes")
	for hash, count := range map[string]string{"show=reporting": "[1]", "show=online": "[1]", "tag=garden": "[2]", "tag=garden&show=offline": "[1]", "q=porch+@pis": "[1]"} {
		tab.NodesOpen("#nodes?q=nothing")
		tab.Sees("No node matches")
		tab.NodesOpen("#nodes?" + hash)
		tab.Await(countOf(".node-row"), count)
	}

	// An idle page sends no request and gets no list again.
	tab.NodesOpen("#nodes")
	tab.Eval(recordRequests)
	tab.Await("window.recording", "true")
	porch.Emit("temperature", Object{"celsius": 22.5})
	tab.Sees("22.5 °C")
	Check(t, porch.Close())
	tab.Sees("61 nodes · 0 online")
	tab.Eval("import('./state.js').then(({ state }) => { window.state = state; window.since = state.heardAt; })")
	tab.Await("state.heardAt - since > 3000", "true")
	Equal(t, "requests", tab.Eval("JSON.stringify(requests)"), "[]")
	Contains(t, "[1] [2]", tab.Eval("`[${nodesSent}]`")) // The link ends, and the time of that is noted.
}

func TestInteropLongNamesFitAPhonesScreen(t *testing.T) {
	g := Start(t)
	long := strings.Repeat("greenhouse", 6)
	for i := range 5 {
		n := g.Connect(fmt.Sprint(long, "-", i), long+".run")
		n.Emit(long, Object{long: 1, "note": long})
		Do(g, api.Tag, api.TagParams{Node: fmt.Sprint(long, "-", i), Tags: []string{long[:30], long[1:31], "a", "b"}})
	}
	tab := signIn(g, 0)
	tab.Click("Nodes")
	tab.Await(countOf(".newest .dim"), "[5]")
	tab.Photograph("long-list")
	tab.Eval("document.querySelector('main').style.setProperty('width', '360px')")
	Equal(t, "the ends of the names, which tell them apart", tab.Eval(`[...document.querySelectorAll('.who .end')]
		.filter((end) => end.getBoundingClientRect().right <= end.closest('li').getBoundingClientRect().right).map((end) => end.textContent.at(-1))`), "0,1,2,3,4")
	for _, page := range []struct{ tab, awaited string }{{"", "Claimed by"}, {"commands", "Params"}, {"grants", "Scopes"}, {"settings", "Add tag"}} {
		tab.NodesOpen("#nodes/" + long + "-0?command=" + long + ".run&tab=" + page.tab)
		tab.Sees(page.awaited)
		tab.Photograph("long-node-" + page.tab)
	}
	tab.Eval("document.querySelector('main').style.setProperty('width', '360px')")
	Equal(t, "the heading has one line", tab.Eval("document.querySelector('h1').offsetHeight < 50"), "true")
}

func TestInteropNodePage(t *testing.T) {
	g := Start(t)
	connectWith(g, "pi", Object{"commands": []string{"light", "camera.snap", "system.execApprovals.set"}}, "light")
	other := g.Connect("other")
	tab := signIn(g, 0)
	row := func(name string, check func()) {
		t.Log(name)
		check()
	}

	row("the page does not keep old grants", func() {
		tab.NodesOpen("#nodes/pi?tab=grants")
		tab.Await(tickedRights, "[light,read,write]")
		Do(g, api.Ungrant, api.GrantParams{Node: "pi", Commands: []string{"light"}})
		tab.Await(tickedRights, "[read,write]")
		Do(g, api.Approve, api.ApproveParams{RequestID: g.Pending(1)[0].ID})
		tab.Await(tickedRights, "[camera.snap,read,write]")
		sameAsFresh(t, tab, "Scopes")
	})
	row("dangerous grants are marked, and one by name is confirmed", func() {
		Equal(t, "marked", tab.Eval("[...document.querySelectorAll('.right:has(.bad) input')].map((box) => box.value)"), "camera.snap,system.execApprovals.set,talk,execute,admin")
		tab.Type("[value='system.execApprovals.set']", " ")
		tab.Sees("Grant system.execApprovals.set on pi?")
		tab.NodesKeys("\r") // Enter means Cancel.
		tab.Await(countOf("dialog"), "[0]")
		Equal(t, "granted", Do(g, api.Describe, api.NodeParams{Node: "pi"}).Granted, []string{"camera.snap"})
		tab.NodesKeys(" ")
		tab.NodesPress("dialog .danger")
		tab.Await(tickedRights, "[camera.snap,system.execApprovals.set,read,write]")
		tab.Photograph("node-grants")
	})
	row("the focus is not lost mid-word", func() {
		tab.Click("Settings")
		tab.Type("[name=alias]", "Kitch")
		Check(t, other.Close())
		g.AwaitConnected("other", false)
		Do(g, api.Tag, api.TagParams{Node: "pi", Tags: []string{"indoors"}})
		tab.Sees("@indoors")
		tab.NodesKeys("en Pi\r")
		tab.Await("document.querySelector('h1').textContent", "Kitchen Pi")
	})
	row("tags are given and taken", func() {
		tab.Type("[name=tags]", "@pis, lights\r")
		tab.Await(countOf(".chip"), "[3]")
		tab.Photograph("node-settings")
		tab.Type(".chip", "\r")
		tab.Await(countOf(".chip"), "[2]")
		Equal(t, "tags", Do(g, api.Describe, api.NodeParams{Node: "pi"}).Tags, []string{"lights", "pis"})
	})
	row("its history is its own", func() {
		tab.Click("History")
		tab.Sees(`renamed "pi" to "Kitchen Pi"`)
		Lacks(t, tab.Eval(mainText), "other")
		tab.Photograph("node-history")
	})
	row("a name in the URL leads to its node", func() {
		tab.NodesOpen("#nodes/kitchen%20pi")
		tab.Click("Kitchen Pi")
		tab.Await("location.hash", "#nodes/pi")
	})
	row("Back cancels a question", func() {
		tab.Click("Settings")
		tab.Click("Revoke this node")
		tab.Await(countOf("dialog"), "[1]")
		tab.Eval("history.back()")
		tab.Await(countOf("dialog"), "[0]")
		Equal(t, "the node", Do(g, api.Describe, api.NodeParams{Node: "Kitchen Pi"}).NodeID, "pi")
	})
	row("revoke names the node, and its page says that it has gone", func() {
		tab.Click("Settings")
		tab.Click("Revoke this node")
		tab.Sees("Revoke Kitchen Pi (id pi)?")
		tab.NodesPress("dialog .danger")
		tab.Sees("it has been revoked or replaced")
		sameAsFresh(t, tab, "not paired")
	})
	row("a revoked node's history is found by its name", func() {
		tab.Click("Activity")
		tab.Type("[type=search]", "kitchen pi\r")
		tab.Await("location.hash", "node=pi")
		tab.Sees("renamed")
	})
}

func TestInteropNodeCharts(t *testing.T) {
	g := Start(t)
	n := connectWith(g, "porch", Object{"features": []string{"readings"}, "platform": "linux"})
	var batch []Object
	for minutes := 23 * 60; minutes > 0; minutes -= 2 {
		if minutes > 600 || minutes < 420 {
			celsius := math.Round(150+60*math.Sin(float64(minutes)/200)+9*math.Sin(float64(minutes))) / 10
			batch = append(batch, Object{"name": "temperature", "value": Object{"celsius": celsius}, "ageMs": minutes * 60_000})
		}
	}
	n.Call("readings.report", Object{"readings": batch})
	batch = nil
	for i := range 500 {
		batch = append(batch, Object{"name": "door", "value": fmt.Sprint("opening ", i), "ageMs": 60_000 - 100*i})
	}
	n.Call("readings.report", Object{"readings": batch})

	tab := signIn(g, 0)
	tab.NodesOpen("#nodes/porch")
	const lines = "`[${document.querySelector('.mean').getAttribute('d').split('M').length - 1}]`"
	tab.Await(lines, "[2]") // The outage is a gap.
	tab.Sees("The newest 6 of 500")
	tab.Await("document.querySelector('li.value').innerText", "opening 499")
	tab.Type(".plot", "\u0302") // The left arrow.
	tab.Await(countOf(".cursor"), "[1]")
	tab.Photograph("node")

	tab.Click("Year")
	tab.Await("location.hash + "+countOf(".no-chart")+" + "+lines, "range=year[0][1]")
	tab.Eval(recordRequests)
	n.Emit("temperature", Object{"celsius": 99})
	tab.Sees("to 99 °C")
	Equal(t, "only the last day is asked for again",
		tab.Eval(fmt.Sprintf("requests.map(({ params }) => params.sinceMs > %d)", time.Now().Add(-26*time.Hour).UnixMilli())), "true")
	sameAsFresh(t, tab, "to 99 °C")

	tab.Click("Day")
	tab.Await(lines, "[2]")
	Do(g, api.EraseReadings, api.EraseParams{Node: "porch", Name: "temperature", BeforeMs: new(time.Now().Add(-8 * time.Hour).UnixMilli())})
	tab.Await(lines, "[1]")
	tab.Click("temperature")
	tab.Await(countOf("li.value"), "[100]")
	sameAsFresh(t, tab, "The newest 100")

	n.Send(`{"type":"event","event":"temperature","payload":9007199254740993}`)
	tab.Await("document.querySelector('li.value').innerText", "9007199254740993")
	tab.NodesOpen("#activity?kind=node-event")
	tab.Sees("Waiting for readings")
	n.Send(`{"type":"event","event":"reading","payload":` + ExactValues + `}`)
	tab.Sees("id 9007199254740993 · big -123456789012345678901234567890 · fine 0.12345678901234567890")
}
