//go:build interop

package web_test

import (
	"fmt"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestInteropActivity(t *testing.T) {
	const (
		phoneID = "5B1C0A52-7E1D-4C0B"
		list    = "document.querySelector('.events ul')?.innerText"
		rows    = "document.querySelectorAll('.event').length + ' rows'"
		evil    = `<img src=x onerror="document.title='owned'">`
	)
	g := Start(t)
	porch, phone := g.Connect("porch", "light"), g.Dial()
	phone.Send(Object{"type": "hello", "nodeId": phoneID, "token": g.Add(phoneID, "location.get"), "displayName": "Anna's iPhone"})
	phone.ExpectWelcome()
	invoke := func(n *Node, id, command string) {
		result := g.Invoke(api.InvokeParams{Node: id, Command: command})
		n.Answer(n.Expect("invoke"), "{}")
		_, err := result()
		Check(t, err)
	}
	for range 70 {
		invoke(porch, "porch", "light")
	}
	invoke(phone, phoneID, "location.get")
	_, err := g.Invoke(api.InvokeParams{Node: "porch", Command: "unlock"})()
	Fails(t, err)
	tab := signIn(g, 0)
	tab.Click("Activity")

	step := func(name string, check func()) {
		t.Log(name)
		check()
	}
	step("lines have names, not ids", func() {
		tab.Await(list, "Anna's iPhone")
		Lacks(t, tab.Eval(list), phoneID)
		tab.Photograph("activity")
	})
	step("a refused invoke does not look like a good one", func() {
		Contains(t, tab.Eval("[...document.querySelectorAll('.event.bad')].map((row) => row.innerText)"), "invoke failed", "unlock")
		Lacks(t, tab.Eval("[...document.querySelectorAll('.event.good')].map((row) => row.innerText)"), "unlock")
	})
	step("readings do not push out everything", func() {
		for i := range 60 {
			porch.Emit("temperature", Object{"celsius": i})
		}
		porch.Drain()
		g.Add("shed")
		tab.Await(list, "shed")
		Lacks(t, tab.Eval(list), "°C", "temperature")
	})
	step("older lines can be reached", func() {
		tab.Await(rows, "50 rows")
		tab.Click("Show older")
		tab.Await(rows, fmt.Sprint(len(Do(g, api.ListEvents, api.EventsParams{Limit: new(1000)}).Events), " rows"))
	})
	step("rows do not move while they are read", func() {
		tab.Eval("scrollTo(0, 900)")
		before := tab.Eval(list)
		g.Add("attic")
		g.Add("cellar")
		tab.Sees("2 new")
		Equal(t, "the rows", tab.Eval(list), before)
		tab.Click("2 new")
		tab.Await(list, "cellar")
		tab.Eval("scrollTo(0, 0), getSelection().selectAllChildren(document.querySelector('.event p'))")
		g.Add("garage")
		tab.Sees("1 new")
		tab.Eval("getSelection().removeAllRanges()")

		tab.Await(list, "garage")
	})
	step("what one node did can be found", func() {
		tab.Type("input[type=search]", "anna\r")
		tab.Await("location.hash", "node="+phoneID)
		tab.Await(rows, "3 rows")
		tab.Type("select", "Inv")
		tab.Await("location.hash", "kind=invoked")
		tab.Await(rows, "1 rows")
		tab.Await(list, "location.get")
	})
	step("readings come when asked for, as text", func() {
		tab.Eval("location.hash = '#activity?kind=node-event'")
		tab.Sees("Waiting for readings")
		porch.Emit("note", Object{"text": evil})
		tab.Await(list, evil)
		Equal(t, "images", tab.Eval("document.querySelectorAll('main img').length"), "0")
	})
	step("the charts outlast a restart", func() {
		g.Restart()
		tab.NewTab(g.Status.Control + "/#activity").Sees("72 in all")
	})
}
