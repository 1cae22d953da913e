//go:build interop

package web_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/gatewaytest/browser"
)

func TestInteropNodeClient(t *testing.T) {
	g, _, _ := start(t)
	run := func() string {
		output, err := exec.Command("node", "testdata/client.cjs", strings.Replace(g.Status.Control, "http", "ws", 1), secret).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return string(output)
	}
	Contains(t, run(), "DEVICE_NOT_TRUSTED")
	Do(g, api.TrustDevice, api.DeviceParams{DeviceID: "laptop"})
	Contains(t, run(), `"index":0`, `"totalTokens":30`)
}

func signIn(g *Gateway, ttlMs int64) *browser.Tab {
	tab := browser.Open(g.T, Do(g, api.ConsoleLink, api.LinkParams{TTLMs: ttlMs}).URL)
	tab.Sees("Waiting")
	return tab
}

func TestInteropConsole(t *testing.T) {
	g, _, resume := start(t)
	tab := signIn(g, 0)
	Lacks(t, tab.Eval("location.href"), "signin")

	const evil = `<img src=x onerror="document.title='owned'">`
	phone := g.Dial()
	phone.Send(Object{"type": "pair-request", "nodeId": "phone", "displayName": evil, "commands": []string{"camera.snap", "sms.send"}})
	tab.Sees(evil)
	tab.Click("sms.send")
	tab.Click("Approve")
	phone.Expect("pair-ok")
	phone.ExpectWelcome()
	Equal(t, "granted", Do(g, api.Describe, api.NodeParams{Node: "phone"}).Granted, []string{"camera.snap"})

	tab.Click("Nodes")
	tab.Click("<img")
	tab.Click("Run")
	phone.Answer(phone.Expect("invoke"), JSON(Object{"format": "jpg", "base64": Base64(Photo(64, 48))}))
	tab.Await("document.querySelector('img.media')?.naturalWidth", "64")

	phone.Subscribe("main")
	tab.Click("Chat")
	tab.Sees("No messages yet")
	phone.Say("main", evil)
	tab.Sees("You said: " + evil)

	other := tab.NewTab(g.Status.Control + "/#chat")
	other.Sees("You said")
	other.Type("textarea", "pause\r")
	other.Sees("Wait")
	other.Close()
	tab.Sees("Wait")
	resume <- struct{}{}
	tab.Sees("Wait for it.")
	Equal(t, "on the phone", phone.AwaitEnd().Text("message.content.0.text"), "Wait for it.")

	tab.Click("Activity")
	tab.Sees(`invoked "camera.snap"`)
	Equal(t, "images and title", tab.Eval("[document.querySelectorAll('main img').length, document.title]"), "0,Activity · nodegate")

	g.Stop()
	tab.Sees("Reconnecting")
	g.Restart()
	g.Add("after-the-restart")
	tab.Sees("after-the-restart")
	Do(g, api.RevokeDevice, api.DeviceParams{DeviceID: Do(g, api.ListDevices, api.None{}).Devices[0].DeviceID})
	tab.Sees("Sign in again")
}

func TestInteropRenewal(t *testing.T) {
	g, _, _ := start(t)
	tab := signIn(g, 5000)
	tab.Eval("(WebSocket = class { constructor() { throw new Error('the socket did not last') } }, WebSocket.OPEN = 1)")
	time.Sleep(7 * time.Second)
	g.Dial().Send(Object{"type": "pair-request", "nodeId": "later"})
	tab.Sees("later")

	g.Stop()
	time.Sleep(5 * time.Second)
	g.Restart()
	tab.Sees("Sign in again")
	tab.Photograph("signed-out")
}

func TestInteropEveryViewFits(t *testing.T) {
	g, _, _ := start(t)
	tab := signIn(g, 0)
	visit := func(state string, awaited ...string) {
		for i, view := range []string{"Waiting", "Chat", "Activity", "Nodes"} {
			tab.Click(view)
			tab.Sees(awaited[i])
			tab.Photograph(state + "-" + strings.ToLower(view))
		}
	}
	visit("empty", "Nothing is waiting", "No messages yet", "an hour ago", "No node is paired")

	for i := range 1000 {
		id := fmt.Sprintf("sensor-%04d", i)
		if token := g.Add(id, "read"); i%100 == 0 {
			g.Dial().Send(Object{"type": "hello", "nodeId": id, "token": token, "platform": "esp32"})
		}
	}
	pi := g.Dial().TLS()
	pi.Send(Object{"type": "hello", "nodeId": "pi", "token": g.Add("pi", "camera.snap", "light"), "displayName": "Kitchen Pi", "platform": "linux", "version": "1.0"})
	pi.Say("main", "Are the lights on in the kitchen?")
	g.Dial().TLS().Send(Object{"type": "pair-request", "nodeId": "5B1C0A52-7E1D-4C0B-9A55-0F6D2E8B71C4", "displayName": "iPhone", "platform": "iOS 18.1.0",
		"modelIdentifier": "iPhone16,1", "commands": []string{"camera.snap", "camera.clip", "canvas.present", "canvas.navigate", "location.get", "screen.record"}})
	g.Pending(1)
	g.Dial().Send(Object{"type": "pair-request", "nodeId": "pi", "displayName": "Kitchen Pi", "platform": "linux", "commands": []string{"system.run"}})
	visit("full", "replaces", "You said", "connected from", "11 of 1001 online")
	tab.Click("Make an invite")
	tab.Sees("Run this on the device") // It moves the rows below it.
	tab.Click("Kitchen Pi")
	tab.Sees("Take a photo")
	tab.Photograph("full-node")
}

// From opening the page Nodes until its list is drawn.
func BenchmarkConsoleNodes(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			g := Start(b)
			for i := range count {
				g.Add(fmt.Sprint("node-", i), "camera.snap")
			}
			tab, added := signIn(g, 0), 0
			for b.Loop() {
				added++
				g.Add(fmt.Sprint("further-", added))
				tab.Eval(`location.hash = '#nodes', dispatchEvent(new Event('hashchange'))`)
				tab.Sees(fmt.Sprintf("0 of %d online", count+added))
			}
		})
	}
}

func TestInteropConsoleKeepsEveryDigit(t *testing.T) {
	g, _, _ := start(t)
	n := g.Connect("meter", "echo")
	tab := signIn(g, 0)
	tab.Click("Nodes")
	tab.Click("meter")
	tab.Await("document.querySelector('textarea.code')?.value", "{}")
	tab.Eval("document.querySelector('textarea.code').value = " + JSON(ExactValues))
	tab.Click("Run")
	invoke := n.Expect("invoke")
	Equal(t, "the params", invoke.Text("paramsJSON"), ExactValues)
	n.Answer(invoke, ExactValues)
	tab.Await("document.querySelector('pre')?.textContent.replace(/\\s/g, '')", ExactValues)

	tab.Click("Activity")
	n.Send(`{"type":"event","event":"reading","payload":` + ExactValues + `}`)
	tab.Sees(ExactValues)
}
