//go:build interop

package web_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/gatewaytest/browser"
)

// activate does what the keyboard would with a control in the card, row or dialog whose text holds owner.
func activate(tab *browser.Tab, owner, label string) {
	tab.Await(fmt.Sprintf("((found) => Boolean(found) && !found.ariaDisabled && (found.click(), true))(%s)", control(owner, label)), "true")
}

func visitView(tab *browser.Tab, view string) { tab.Eval("location.hash = " + JSON("#"+view)) }

func TestInteropBrowserCanSignOutAndEndOtherAccess(t *testing.T) {
	g := Start(t)
	g.Token("home-assistant", "read")
	Do(g, api.TrustDevice, api.DeviceParams{DeviceID: "console-laptop42"})
	Do(g, api.Invite, api.InviteParams{Uses: 20, Tags: []string{"pis"}, TTLMs: 30 * 24 * time.Hour.Milliseconds()})
	Do(g, api.Add, api.AddParams{NodeID: "5b1c0a52", Name: "Old phone"})
	Do(g, api.Revoke, api.NodeParams{Node: "5b1c0a52"})
	Do(g, api.Reject, api.RejectParams{RequestID: askToPair(g, 2, "stranger")})
	g.Add("porch")
	Do(g, api.Rotate, api.NodeParams{Node: "porch"})

	tab := signIn(g, 0)
	Lacks(t, tab.Eval("location.href"), "signin")
	visitView(tab, "access")
	tab.Sees("this browser")
	Contains(t, textOf(tab), "For 20 nodes, 0 joined", "no invite admits Old phone or 5b1c0a52", "Rejected at 127.0.0.2 until", "still paired")
	tab.Photograph("access")

	for _, step := range [][3]string{
		{"home-assistant", "Revoke", "no access"}, {"console-laptop42", "Revoke", "Revoked the browser console-laptop42"},
		{"Old phone", "Unblock", "Old phone may ask again"}, {"For 20 nodes", "End", "No invite is open"},
	} {
		activate(tab, step[0], step[1])
		activate(tab, "Cancel", step[1])
		tab.Sees(step[2])
	}
	Equal(t, "the blocks left", len(Do(g, api.ListBlocks, api.None{}).Blocks), 2)

	other := tab.NewTab(g.Status.Control + "/#access")
	other.Sees("this browser")
	token := tab.Eval("JSON.parse(localStorage.nodegate).token")
	activate(tab, "this browser", "Sign out")
	activate(tab, "Cancel", "Sign out")
	for _, page := range []*browser.Tab{tab, other} {
		page.Sees("nodegate console")
		page.Await("document.querySelector('nav')", "null")
	}
	Equal(t, "what is stored", tab.Eval("localStorage.length"), "0")
	status, _ := post(g, "/api/status", token, "{}")
	Equal(t, "the old token is accepted", status == 200, false)

	tab.Eval("location.href = " + JSON(Do(g, api.ConsoleLink, api.LinkParams{}).URL))
	other.Sees("this browser")
	Do(g, api.RevokeDevice, api.DeviceParams{DeviceID: other.Eval("JSON.parse(localStorage.nodegate).deviceId")})
	other.Sees("Sign in again")
}

func TestInteropUsedInviteDoesNotLookValid(t *testing.T) {
	g := Start(t)
	tab := signIn(g, 0)
	tab.Click("Add a node")
	tab.Sees("Make an invite")
	tab.Eval("(window.old = true, location.reload())")
	tab.Await("!window.old && document.body.innerText", "Make an invite")
	tab.Photograph("add-start")
	Equal(t, "invites after opening", len(Do(g, api.ListInvites, api.None{}).Invites), 0)
	shown := func() string {
		tab.Sees("Waiting for the node")
		return tab.Eval("document.querySelector('dialog pre').textContent")
	}

	activate(tab, "Add a node", "Make an invite")
	line := shown()
	secret := regexp.MustCompile(`/([0-9a-f]{32})'$`).FindStringSubmatch(line)[1]
	Lacks(t, tab.Eval("location.href + JSON.stringify([localStorage, sessionStorage])"), secret)
	tab.Photograph("add-pi")
	tab.Eval(`(delete Navigator.prototype.clipboard, addEventListener('copy', () => { window.copied = String(getSelection()); }))`)
	tab.Click("Copy")
	tab.Sees("Copied")
	Equal(t, "what was copied", strings.TrimSpace(tab.Eval("window.copied")), line)
	tab.Click("Close")
	tab.Click("Add a node")
	Equal(t, "the line after opening again", shown(), line)

	g.Dial().TLS().Send(Object{"type": "pair-request", "nodeId": "a81f", "displayName": "raspberrypi", "invite": secret, "commands": []string{"camera.snap"}})
	tab.Sees("raspberrypi has joined")
	Lacks(t, textOf(tab), secret)
	tab.Photograph("add-joined")
	tab.Type("dialog input", "-porch\r")
	tab.Sees("Saved")
	Contains(t, Do(g, api.Describe, api.NodeParams{Node: "a81f"}).Alias, "-porch")

	tab.Click("Phone")
	activate(tab, "Add a node", "Make a QR code")
	code := shown()
	tab.Await("document.querySelector('.qr img')?.naturalWidth > 100", "true")
	tab.Photograph("add-phone")
	Do(g, api.Uninvite, api.UninviteParams{ID: Do(g, api.ListInvites, api.None{}).Invites[0].ID})
	tab.Sees("That invite works no longer")
	Lacks(t, textOf(tab), code)
	Equal(t, "QR codes", tab.Eval("document.querySelectorAll('.qr').length"), "0")

	tab.Click("Microcontroller")
	tab.Type("dialog [name=commands]", "led, relay")
	tab.Type("dialog [name=id]", "esp32\r")
	token := shown()
	tab.Sees(g.Status.Fingerprint)
	tab.Photograph("add-microcontroller")
	g.Dial().Enter("esp32", token)
	tab.Sees("esp32 has joined from 127.0.0.1. Commands: led, relay.")

	activate(tab, "Add a node", "Add another")
	tab.Type("dialog [name=id]", "pico\r")
	token = shown()
	Do(g, api.Rotate, api.NodeParams{Node: "pico"})
	tab.Sees("The token of pico works no longer")
	Lacks(t, textOf(tab), token)
}

func TestInteropRulesAreExplainedAndCanBeTried(t *testing.T) {
	g := startWithFile(t)
	tab := signIn(g, 0)
	visitView(tab, "rules")
	tab.Sees("There are no rules yet")
	tab.Photograph("rules-empty")

	laptop := g.Connect("laptop", "system.notify")
	for _, id := range []string{"north", "south"} {
		g.Add(id)
		Do(g, api.Tag, api.TagParams{Node: id, Tags: []string{"greenhouse"}})
	}
	setRules(g,
		Object{"name": "hot", "on": "@greenhouse:temperature", "if": "value.celsius > 30", "edge": true, "cooldown": "10m",
			"do": []Object{{"invoke": "laptop:system.notify", "params": Object{"title": "{{node}}", "body": "{{value.celsius}} C"}}}},
		Object{"name": "lost", "on": "*:node.offline", "for": "5m", "do": []Object{{"run": []string{"./page-me.sh"}}, {"invoke": "self:led"}}},
		Object{"name": "morning", "schedule": "0 7 * * *", "do": []Object{{"agent": "Sum up the night.", "mayCall": []string{"*:readings.*"}}}})
	tab.Sees("A node in @greenhouse reports temperature, and value.celsius > 30 turns true, at most once in 10 min.")
	Contains(t, textOf(tab), "Send system.notify to laptop.", "Any node goes offline, and that lasts for 5 min.", "Every day at 7:00", "Next", "in trouble")

	activate(tab, "hot", "Try it")
	activate(tab, "hot", "Run the steps")
	tab.Sees("This rule covers 2 nodes")
	tab.Type("[name=node]", "south")
	try := func(value string) {
		tab.Eval(`((field) => { field.value = ` + JSON(value) + `; field.dispatchEvent(new Event('input')); })(document.querySelector('[name=value]'))`)
		activate(tab, "hot", "Run the steps")
	}
	try("{celsius")
	tab.Sees("The value is not JSON")
	try(`{"celsius": 20}`)
	tab.Sees("The condition is false for that value")
	try(`{"celsius": 31.5}`)
	invoke := laptop.Expect("invoke")
	Contains(t, invoke.Text("paramsJSON"), `"south"`, `"31.5 C"`)
	laptop.Send(Object{"type": "invoke-res", "id": invoke["id"], "ok": false, "error": Object{"code": "UNAVAILABLE", "message": "no display"}})
	tab.Sees("Fired 1 time · 1 failed")
	tab.Sees("no display")
	tab.Photograph("rules")
}

func TestInteropTextFromANodeIsTextInEveryView(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>`
	const reversing = "\u202e"
	const evil = markup + reversing
	g := startWithFile(t)
	setRules(g, Object{"name": "echo", "on": "*:ring", "do": []Object{{"invoke": "self:led"}}})
	node := g.Dial()
	node.Send(Object{"type": "hello", "nodeId": "pi", "token": g.Add("pi", "led"), "displayName": evil, "platform": evil, "commands": []string{"led", markup}})
	node.ExpectWelcome()
	node.Emit("note", Object{"text": evil})
	node.Emit("ring", Object{})
	node.Send(Object{"type": "invoke-res", "id": node.Expect("invoke")["id"], "ok": false, "error": Object{"code": "UNAVAILABLE", "message": evil}})
	node.Say("main", evil)
	g.DialFrom("127.0.0.2").Send(Object{"type": "pair-request", "nodeId": markup})
	Do(g, api.Reject, api.RejectParams{RequestID: g.Pending(2)[0].ID})
	g.DialFrom("127.0.0.3").Send(Object{"type": "pair-request", "nodeId": "new", "displayName": evil, "platform": evil, "version": evil})
	g.Pending(2)

	tab := signIn(g, 0)
	for _, view := range everyView {
		visitView(tab, view)
		tab.Await("document.querySelector('nav [aria-current]').hash", strings.FieldsFunc(view, func(r rune) bool { return r == '/' || r == '?' })[0])
		tab.Await("document.querySelector('main').textContent", "<img src=x")
		Equal(t, "elements made of a node's text in "+view, tab.Eval("document.querySelectorAll('[src=x], [onerror]').length"), "0")
		Lacks(t, textOf(tab), reversing)
	}
}

func TestInteropWaitingFitsTheScreen(t *testing.T) {
	g := Start(t)
	tab := signIn(g, 0)
	visitView(tab, "waiting")
	tab.Sees("Nothing is waiting")
	g.Connect("pi", "camera.snap")
	askToPair(g, 4, "stranger")
	activate(tab, "stranger", "Reject")
	tab.Sees("Kept out")
	g.Dial().TLS().Send(Object{"type": "pair-request", "nodeId": "5B1C0A52-7E1D-4C0B-9A55-0F6D2E8B71C4", "displayName": "iPhone", "platform": "iOS 18.1.0",
		"modelIdentifier": "iPhone16,1", "commands": []string{"camera.snap", "camera.clip", "canvas.present", "location.get", "system.execApprovals.set"}})
	g.Pending(1)
	g.Dial().Send(Object{"type": "pair-request", "nodeId": "pi", "displayName": strings.Repeat("Kitchen", 20), "commands": []string{"camera.snap", strings.Repeat("x", 90)}})
	tab.Sees("This replaces the paired node pi, which is online now")
	tab.Await("document.querySelectorAll('.answers button').length", "4")
	tab.Photograph("waiting")
}
