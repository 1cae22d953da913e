//go:build interop

package web_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// reactionTime is a little more than REACTION_MS in steady.js.
const reactionTime = 900 * time.Millisecond

// desk is the console under a real mouse and keyboard. Unlike a browser.Tab, it clicks a place, whatever is there by then.
type desk struct {
	t   testing.TB
	ctx context.Context
}

type point struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

func openDesk(g *Gateway, height int64) *desk {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	g.T.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	g.T.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	g.T.Cleanup(cancel)
	Check(g.T, chromedp.Do(ctx, chromedp.EmulateViewport(1100, height), chromedp.Navigate(Do(g, api.ConsoleLink, api.LinkParams{}).URL)))
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	Check(g.T, err)
	d := &desk{g.T, ctx}
	d.sees("Waiting")
	d.eval("location.hash = '#waiting'")
	return d
}

func (d *desk) eval(expression string) string {
	d.t.Helper()
	value, err := chromedp.Run(d.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	Check(d.t, err)
	return value
}

func (d *desk) await(condition string) {
	d.t.Helper()
	Eventually(d.t, condition, func() bool { return d.eval("Boolean("+condition+")") == "true" })
}

func (d *desk) sees(text string) {
	d.t.Helper()
	d.await(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

// control is an expression for the control with a label, in the card, row or dialog whose text holds owner.
func control(owner, label string) string {
	return fmt.Sprintf(`[...document.querySelectorAll('nav, article, details, dialog, li, .card-head, .answered')].filter((e) => e.innerText.includes(%q))
		.flatMap((e) => [...e.querySelectorAll('a, button, label, summary')]).find((e) => e.innerText.includes(%q))`, owner, label)
}

// aim waits for a control and for the page to rest, and returns where the control is.
func (d *desk) aim(owner, label string) point {
	d.t.Helper()
	d.await(control(owner, label))
	time.Sleep(reactionTime)
	return d.locate(owner, label)
}

func (d *desk) locate(owner, label string) point {
	d.t.Helper()
	const middle = "((box) => ({x: box.x + box.width / 2, y: box.y + box.height / 2}))(%s.getBoundingClientRect())"
	at, err := chromedp.Run(d.ctx, chromedp.Evaluate[point](fmt.Sprintf(middle, control(owner, label))))
	Check(d.t, err)
	return at
}

// click clicks once. The count is 2 for the second half of a double-click.
func (d *desk) click(at point, count int64) {
	d.t.Helper()
	kinds := []input.DispatchMouseEventType{input.DispatchMouseEventTypeMousePressed, input.DispatchMouseEventTypeMouseReleased}
	for _, kind := range kinds {
		event := input.DispatchMouseEventParams{Type: kind, X: at.X, Y: at.Y, Button: input.MouseButtonLeft, ClickCount: count}
		_, err := chromedp.Call(d.ctx, input.DispatchMouseEvent, event)
		Check(d.t, err)
	}
}

func (d *desk) press(owner, label string) {
	d.t.Helper()
	d.click(d.aim(owner, label), 1)
}

// holdEnter focuses a control, and keeps Enter down for longer than any guard that goes by time.
func (d *desk) holdEnter(owner, label string) {
	d.t.Helper()
	d.await(control(owner, label))
	d.eval(control(owner, label) + ".focus()")
	for i := range 12 {
		_, err := chromedp.Call(d.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{
			Type: input.DispatchKeyEventTypeKeyDown, Key: "Enter", Text: "\r", WindowsVirtualKeyCode: 13, AutoRepeat: new(i > 0),
		})
		Check(d.t, err)
		time.Sleep(reactionTime / 10)
	}
}

func (d *desk) awaitCards(count int) {
	d.t.Helper()
	d.await(fmt.Sprint("document.querySelectorAll('article').length === ", count))
}

func (d *desk) ticked() string {
	d.t.Helper()
	return d.eval("[...document.querySelectorAll('input:checked')].map((box) => box.value)")
}

// askToPair makes a request from 127.0.0.host, and returns its id.
func askToPair(g *Gateway, host int, id string) string {
	g.T.Helper()
	before := len(Do(g, api.ListPending, api.None{}).Requests)
	node := g.DialFrom(fmt.Sprint("127.0.0.", host))
	node.Send(Object{"type": "pair-request", "nodeId": id, "commands": []string{"camera.snap", "sms.send"}})
	return g.Pending(before + 1)[0].ID
}

// stillWaiting checks which requests are open, newest first, once a stray click would have had its effect.
func stillWaiting(g *Gateway, want string) {
	g.T.Helper()
	time.Sleep(300 * time.Millisecond)
	var ids []string
	for _, request := range Do(g, api.ListPending, api.None{}).Requests {
		ids = append(ids, request.NodeID)
	}
	Equal(g.T, "the waiting nodes", strings.Join(ids, " "), want)
}

func grantsOf(g *Gateway, id string) string {
	g.T.Helper()
	return strings.Join(Do(g, api.Describe, api.NodeParams{Node: id}).Granted, " ")
}

func TestInteropOneGestureAnswersOneRequest(t *testing.T) {
	for label, outcome := range map[string]string{
		"Approve": "Approved %s. Commands: camera.snap, sms.send.",
		"Reject":  "Rejected the request of %s.",
	} {
		t.Run(label, func(t *testing.T) {
			g := Start(t)
			for i, id := range []string{"alpha", "bravo", "charlie", "delta"} {
				askToPair(g, i+2, id)
			}
			d := openDesk(g, 1600)

			at := d.aim("alpha", label)
			d.click(at, 1)
			d.awaitCards(3)
			d.click(at, 2)
			stillWaiting(g, "delta charlie bravo")
			d.sees(fmt.Sprintf(outcome, "alpha"))

			// The line about the outcome now keeps its height, so the next card takes exactly the same place.
			at = d.aim("bravo", label)
			d.click(at, 1)
			d.awaitCards(2)
			Equal(t, "the place of the next button", d.aim("charlie", label), at)
			d.click(at, 2)
			stillWaiting(g, "delta charlie")

			d.holdEnter("charlie", label)
			stillWaiting(g, "delta")
			d.sees(fmt.Sprintf(outcome, "charlie"))
		})
	}
}

func TestInteropRequestSlidesUnderThePointer(t *testing.T) {
	g := Start(t)
	first := askToPair(g, 2, "alpha")
	askToPair(g, 3, "bravo")
	d := openDesk(g, 1000)
	at := d.aim("alpha", "Approve")
	Do(g, api.Reject, api.RejectParams{RequestID: first})
	d.awaitCards(1)
	d.click(at, 1)
	stillWaiting(g, "bravo")
	d.sees("The page moved")

	d.press("bravo", "Approve")
	d.sees("Approved bravo")
}

func TestInteropPageScrollsBackUnderThePointer(t *testing.T) {
	g := Start(t)
	askToPair(g, 2, "alpha")
	askToPair(g, 3, "bravo")
	last := askToPair(g, 4, "charlie")
	d := openDesk(g, 400)
	d.awaitCards(3)
	d.eval("scrollTo(0, document.body.scrollHeight)")
	at := d.aim("charlie", "Approve")
	Do(g, api.Reject, api.RejectParams{RequestID: last})
	d.awaitCards(2)
	d.click(at, 1)
	stillWaiting(g, "bravo alpha")
	d.sees("The page moved")
}

func TestInteropRequestArrivesBeforeAClick(t *testing.T) {
	g := Start(t)
	first := askToPair(g, 2, "alpha")
	d := openDesk(g, 1000)
	at := d.aim("alpha", "Approve")
	Do(g, api.Reject, api.RejectParams{RequestID: first})
	askToPair(g, 3, "bravo")
	d.await(control("bravo", "sms.send"))
	d.click(at, 1)
	stillWaiting(g, "bravo")

	// A newcomer at the end of the list moves nothing, so it must not get in the way.
	at = d.aim("bravo", "Approve")
	askToPair(g, 4, "charlie")
	d.awaitCards(2)
	d.click(at, 1)
	d.sees("Approved bravo")
	stillWaiting(g, "charlie")
}

func TestInteropUntickedCommandStaysUnticked(t *testing.T) {
	g := Start(t)
	first := askToPair(g, 2, "phone")
	d := openDesk(g, 1200)
	d.press(first, "sms.send")

	twin := askToPair(g, 3, "phone")
	d.awaitCards(2)
	Equal(t, "ticks beside a second request", d.ticked(), "camera.snap,camera.snap")
	d.press(twin, "sms.send")
	Equal(t, "ticks once the second is given more", d.ticked(), "camera.snap,camera.snap,sms.send")

	g.Restart()
	again := askToPair(g, 2, "phone")
	d.sees(again)
	Equal(t, "ticks after a restart", d.ticked(), "camera.snap")

	Check(t, chromedp.Do(d.ctx, chromedp.Reload()))
	d.sees(again)
	Equal(t, "ticks after a reload", d.ticked(), "camera.snap")
	d.press(again, "Approve")
	d.sees("Approved phone. Commands: camera.snap.")
	Equal(t, "grants", grantsOf(g, "phone"), "camera.snap")

	askToPair(g, 4, "tablet")
	d.press("tablet", "camera.snap")
	Equal(t, "ticks of another node", d.ticked(), "sms.send")
	d.press("tablet", "sms.send")
	d.press("tablet", "Approve")
	d.sees("Approved tablet. Commands: none.")
}

func TestInteropGrantsAndRevokeIgnoreStrayInput(t *testing.T) {
	g := Start(t)
	g.Add("bravo", "camera.snap", "sms.send")
	d := openDesk(g, 2400)
	d.eval("location.hash = '#nodes/bravo?tab=grants'")
	grantBox := func() point {
		d.await(control("sms.send", "sms.send"))
		time.Sleep(reactionTime)
		return d.locate("sms.send", "sms.send")
	}

	d.click(grantBox(), 1)
	d.click(grantBox(), 2)
	time.Sleep(reactionTime)
	Equal(t, "grants after a double-click", grantsOf(g, "bravo"), "camera.snap")

	d.press("Settings", "Settings")
	d.holdEnter("Revoke this node", "Revoke this node")
	d.press("Revoke bravo", "Cancel")
	Equal(t, "grants after Enter was held down", grantsOf(g, "bravo"), "camera.snap")
	d.press("Revoke this node", "Revoke this node")
	d.press("Revoke bravo", "Revoke")
	d.sees("it has been revoked or replaced")
}

// fill replaces the text of the field with that name, in the card whose text holds owner.
func (d *desk) fill(owner, name, text string) {
	d.t.Helper()
	field := fmt.Sprintf("[...document.querySelectorAll('article')].find((e) => e.innerText.includes(%q))?.querySelector('[name=%s]')", owner, name)
	d.await(field)
	d.eval(fmt.Sprintf("(%s.focus(), document.activeElement.select())", field))
	_, err := chromedp.Call(d.ctx, input.InsertText, input.InsertTextParams{Text: text})
	Check(d.t, err)
}

func TestInteropRequestShowsWhatApprovalMeans(t *testing.T) {
	g := Start(t)
	Do(g, api.Add, api.AddParams{NodeID: "old-pi", Name: "porch", Commands: []string{"camera.snap"}, Scopes: []string{"execute"}})
	d := openDesk(g, 1400)
	commands := []string{"camera.snap", "sms.send", "system.execApprovals.set"}

	g.DialFrom("127.0.0.2").Send(Object{"type": "pair-request", "nodeId": "first", "displayName": "porch", "commands": commands})
	d.sees(`it would be named "porch-2"`)
	d.sees("Only a grant by name gives system.execApprovals.set")
	d.fill("first", "name", "porch")
	d.press("first", "Approve")
	d.await("document.querySelector('.answered .problem')")
	stillWaiting(g, "first")
	d.fill("first", "name", "Garden")
	d.press("first", "Approve")
	d.sees("Approved Garden. Commands: camera.snap, sms.send.")

	g.DialFrom("127.0.0.3").Send(Object{"type": "pair-request", "nodeId": "porch", "commands": commands})
	d.sees("It cannot be approved")
	d.press("127.0.0.3", "Approve")
	d.fill("127.0.0.3", "node", "nobody")
	d.sees("No paired node has that name")
	d.press("127.0.0.3", "Approve")
	stillWaiting(g, "porch")

	d.fill("127.0.0.3", "node", "porch")
	d.sees("This replaces the paired node porch")
	d.sees("Scopes that carry over: execute, read, write")
	d.sees("not granted by this approval: sms.send")
	d.press("127.0.0.3", "Approve")
	d.sees("Approved porch. Commands: camera.snap.")
	_, err := Try(g, api.Describe, api.NodeParams{Node: "old-pi"})
	Fails(t, err, "old-pi")
}

func TestInteropRejectionByMistakeCanBeUndone(t *testing.T) {
	g := Start(t)
	g.Add("phone")
	token := Do(g, api.Rotate, api.NodeParams{Node: "phone"}).Token
	askToPair(g, 2, "phone")
	d := openDesk(g, 1000)
	d.press("phone", "Reject")
	d.sees("Kept out")
	Equal(t, "the focus", d.eval("document.activeElement.className"), "answered")
	d.press("Rejected the request", "Undo")
	d.sees("phone may ask again")
	Equal(t, "the blocks that stay", JSON(Do(g, api.ListBlocks, api.None{}).Blocks), `[{"nodeId":"phone","holds":[],"deadTokens":1,"names":[]}]`)

	Do(g, api.Reject, api.RejectParams{RequestID: askToPair(g, 2, "phone"), Forever: true})
	g.DialFrom("127.0.0.2").Send(Object{"type": "pair-request", "nodeId": "phone"})
	d.sees("Rejected for good. It keeps knocking: 1 attempt")
	d.press("for good", "Let it ask")
	d.await("!document.body.innerText.includes('Kept out')")

	g.Dial().Send(Object{"type": "hello", "nodeId": "phone", "token": token, "commands": []string{"camera.snap"}})
	d.press("offers new commands", "Reject")
	d.press("Rejected the request", "Grant them after all")
	d.press("camera.snap (dangerous)", "Grant")
	d.sees("Granted phone camera.snap")
	Equal(t, "grants", grantsOf(g, "phone"), "camera.snap")

	script := Do(g, api.IssueToken, api.TokenParams{DeviceID: "script", Scopes: []string{"read"}}).Token
	post(g, "/api/status", script, "{}")
	d.press("wants to use the control plane", "Reject")
	d.press("Rejected the request", "Trust it after all")
	d.press("The client script", "Trust")
	d.sees("Approved the client script")
	status, _ := post(g, "/api/status", script, "{}")
	Equal(t, "the status for the trusted client", status, 200)
}
