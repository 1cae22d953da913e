//go:build interop

package web_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/gatewaytest/browser"
)

var everyView = []string{
	"overview", "nodes", "nodes/pi", "nodes/pi?tab=commands", "nodes/pi?tab=grants", "nodes/pi?tab=history", "nodes/pi?tab=settings",
	"waiting", "rules", "chat/main", "activity", "access",
}

// pageAsLines is an expression for all that a page shows: its elements, their attributes, the state of controls, and text.
// It renders the page first, since times such as "just now" grow old between renders.
const pageAsLines = `(dispatchEvent(new Event('hashchange')), (function lines(node) {
	if (node.nodeType === Node.TEXT_NODE) return [node.data];
	const attributes = [...node.attributes].filter(({ value }) => !value.startsWith('blob:')).map(({ name, value }) => name + '=' + value).sort();
	return [['<' + node.localName, ...attributes, node.value ?? '', node.checked ?? ''].join(' '), ...[...node.childNodes].flatMap(lines)];
})(document.body).join('\n'))`

func TestInteropOpenPageEqualsAFreshOne(t *testing.T) {
	house := startChurn(t)
	relay := startRelay(house.g)
	house.cut = relay.cut
	fresh := relay.signIn()
	open := map[string]*browser.Tab{}
	for _, view := range everyView {
		open[view] = fresh.NewTab(relay.url + "/#" + view)
		open[view].Sees("Waiting")
	}

	// A page that reconnects loads everything anew, so only the rounds without cuts show that it follows each change.
	for _, disruptive := range []bool{false, true, false} {
		house.change(70, disruptive, 30*time.Millisecond)
		for _, view := range everyView {
			fresh.Eval("(window.old = true, location.hash = " + JSON("#"+view) + ", location.reload())")
			fresh.Await("!window.old && document.querySelector('nav') !== null", "true")
			if difference := lastingDifference(open[view], fresh); difference != "" {
				t.Errorf("#%s differs from a fresh page:\n%s", view, difference)
			}
		}
		if t.Failed() {
			return
		}
	}
}

// lastingDifference waits for two pages to be equal, and otherwise says where they first differ.
func lastingDifference(open, fresh *browser.Tab) string {
	var has, wants []string
	first := 0
	for began := time.Now(); time.Since(began) < Patience; time.Sleep(100 * time.Millisecond) {
		has, wants = strings.Split(open.Eval(pageAsLines), "\n"), strings.Split(fresh.Eval(pageAsLines), "\n")
		first = 0
		for first < min(len(has), len(wants)) && has[first] == wants[first] {
			first++
		}
		if first == len(has) && first == len(wants) && strings.HasPrefix(has[0], "<body") {
			return ""
		}
	}
	around := func(lines []string) string {
		return strings.Join(lines[max(first-6, 0):min(first+10, len(lines))], " | ")
	}
	return " open: " + around(has) + "\nfresh: " + around(wants)
}
