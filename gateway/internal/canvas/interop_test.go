//go:build interop

package canvas_test

import (
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/gatewaytest/browser"
)

const surface = `[
{"surfaceUpdate":{"surfaceId":"main","components":[
 {"id":"root","component":{"Column":{"children":{"explicitList":["title","photo","list","tabs","echo","send"]}}}},
 {"id":"title","component":{"Text":{"usageHint":"h2","text":{"literalString":"<b>Shopping</b>"}}}},
 {"id":"photo","component":{"Image":{"usageHint":"smallFeature","url":{"literalString":"../canvas/photo.jpg"}}}},
 {"id":"list","component":{"List":{"children":{"template":{"componentId":"card","dataBinding":"/items"}}}}},
 {"id":"card","component":{"Card":{"child":"row"}}},
 {"id":"row","component":{"Row":{"distribution":"spaceBetween","children":{"explicitList":["name","icon"]}}}},
 {"id":"name","component":{"Text":{"text":{"path":"name"}}}},
 {"id":"icon","component":{"Icon":{"name":{"literalString":"check"}}}},
 {"id":"tabs","component":{"Tabs":{"tabItems":[{"title":{"literalString":"Note"},"child":"field"},{"title":{"literalString":"More"},"child":"more"}]}}},
 {"id":"field","component":{"TextField":{"label":{"literalString":"Your note"},"text":{"path":"/note"}}}},
 {"id":"more","component":{"Column":{"children":{"explicitList":["urgent","line","amount","day","size"]}}}},
 {"id":"urgent","component":{"CheckBox":{"label":{"literalString":"Urgent"},"value":{"path":"/urgent","literalBoolean":false}}}},
 {"id":"line","component":{"Divider":{}}},
 {"id":"amount","component":{"Slider":{"value":{"path":"/amount"},"maxValue":9}}},
 {"id":"day","component":{"DateTimeInput":{"value":{"path":"/day"},"enableDate":true}}},
 {"id":"size","component":{"MultipleChoice":{"selections":{"path":"/size"},"maxAllowedSelections":1,"options":[{"label":{"literalString":"Small"},"value":"s"},{"label":{"literalString":"Large"},"value":"l"}]}}},
 {"id":"echo","component":{"Text":{"text":{"path":"/note"}}}},
 {"id":"label","component":{"Text":{"text":{"literalString":"Order"}}}},
 {"id":"send","component":{"Button":{"child":"label","primary":true,"action":{"name":"order","context":[
  {"key":"note","value":{"path":"/note"}},{"key":"urgent","value":{"path":"/urgent"}},{"key":"size","value":{"path":"/size"}}]}}}}]}},
{"dataModelUpdate":{"surfaceId":"main","contents":[{"key":"items","valueMap":[
 {"key":"a","valueMap":[{"key":"name","valueString":"Apples"}]},{"key":"b","valueMap":[{"key":"name","valueString":"Bread"}]}]}]}},
{"beginRendering":{"surfaceId":"main","root":"root"}}]`

// The test stands in for the app around the page, as Android's does it.
func TestInteropA2UI(t *testing.T) {
	model := StartModel(t, func(r *ModelRequest) { r.Say("ok") })
	g := Start(t, model.Use)
	phone, base := connect(g, "phone")
	write(g, "photo.jpg", string(Photo(60, 40)))
	tab := browser.Open(t, base+"/__clawdbot__/a2ui/?platform=android")
	apply := func(messages string) string {
		return tab.Eval("JSON.stringify(clawdbotA2UI.applyMessages(" + messages + "))")
	}
	tab.Eval("window.clawdbotCanvasA2UIAction = {postMessage(text) { window.posted = text }}")

	Equal(t, "the renderer's answer", apply(surface), `{"ok":true,"surfaces":["main"]}`)
	Contains(t, tab.Eval("document.body.innerText"), "<b>Shopping</b>", "Apples", "Bread")
	tab.Await("document.querySelector('img').naturalWidth", "60")
	tab.Type("input", "ripe ones")
	tab.Sees("ripe ones")
	apply(`[{"dataModelUpdate":{"surfaceId":"main","path":"/items/c","contents":[{"key":"name","valueString":"Cheese"}]}}]`)
	Contains(t, tab.Eval("document.body.innerText"), "Apples", "Cheese", "ripe ones")
	for _, control := range []string{"More", "Urgent", "Small", "Large", "Order"} {
		tab.Click(control)
	}
	tab.Photograph("a2ui")

	apply(`[{"dataModelUpdate":{"surfaceId":"main","path":"/size","contents":[{"key":".","valueString":"[\"s\"]"}]}}]`)
	tab.Click("Large")
	apply(`[{"dataModelUpdate":{"surfaceId":"main","path":"/size","contents":[{"key":".","valueString":"[\"s\"]"}]}}]`)
	Equal(t, "a choice that the agent has put back", tab.Eval("document.querySelector('[value=s]').checked"), "true")

	action := Object{"": tab.Eval("posted")}.Inner("")
	phone.Emit("agent.request", Object{"sessionKey": "main", "message": "CANVAS_A2UI action=" + action.Text("userAction.name") +
		" component=" + action.Text("userAction.sourceComponentId") + " ctx=" + JSON(action.Get("userAction.context"))})
	phone.AwaitEnd()
	Equal(t, "what the agent gets", model.Requests()[0].Question(), `CANVAS_A2UI action=order component=send ctx={"note":"ripe ones","size":["l"],"urgent":true}`)

	Contains(t, apply(`[{"surfaceUpdate":{"components":[{"id":"root","component":{"Card":{"child":"root"}}}]}}]`), `"ok":false`, "contains itself")
	Contains(t, apply(`[{"createSurface":{}}]`), `"ok":false`)
	Equal(t, "after a reset", tab.Eval("clawdbotA2UI.reset().ok + document.body.innerText"), "true")
}

func TestInteropLiveReload(t *testing.T) {
	g := Start(t)
	_, base := connect(g, "phone")
	tab := browser.Open(t, base+"/__clawdbot__/canvas/")
	tab.Sees("This is your canvas")
	Eventually(t, "the page has reloaded", func() bool {
		write(g, "index.html", "<p>Changed")
		time.Sleep(300 * time.Millisecond)
		return tab.Eval("document.body.innerText") == "Changed"
	})
}

func TestInteropNotFoundPageRecovers(t *testing.T) {
	g := Start(t)
	_, base := connect(g, "phone")
	tab := browser.Open(t, base+"/__clawdbot__/canvas/")
	Check(t, os.RemoveAll(string(g.Config.CanvasHost.Root)))
	tab.Sees("Not found")
	for _, content := range []string{"Rebuilt", "Edited"} {
		write(g, "index.html", "<p>"+content)
		tab.Sees(content)
	}
}

// openAsAndroid opens the renderer as that app does when it is given a URL on loopback.
func openAsAndroid(t *testing.T) (tab *browser.Tab, apply func(messages string)) {
	_, base := connect(Start(t), "phone")
	tab = browser.Open(t, base[:strings.LastIndex(base, "/")]+"/__clawdbot__/a2ui/?platform=android")
	return tab, func(messages string) {
		t.Helper()
		Contains(t, tab.Eval("JSON.stringify(clawdbotA2UI.applyMessages(["+messages+"]))"), `"ok":true`)
	}
}

func dataUpdate(path, key, text string) string {
	return JSON(Object{"dataModelUpdate": Object{"path": path, "contents": []any{Object{"key": key, "valueString": text}}}})
}

func TestInteropA2UIData(t *testing.T) {
	tab, apply := openAsAndroid(t)
	const books = `[{"title":"Emma"},{"title":"Ulysses"}]`
	for _, c := range []struct{ name, updates, list, path, want string }{
		{"a list in a string", dataUpdate("/", "books", books), "/books", "title", "Emma Ulysses"},
		{"a list at a path", dataUpdate("/books", ".", books), "books", "./title", "Emma Ulysses"},
		{"a list of strings", dataUpdate("/", "tags", ` ["a","b"] `), "/tags", ".", "a b"},
		{"the item by name", dataUpdate("/", "books", books), "/books", "/item/title", "Emma Ulysses"},
		{"a change to an item", dataUpdate("/", "books", books) + "," + dataUpdate("books[1].title", ".", "Dune"), "/books", "title", "Emma Dune"},
		{"an index", dataUpdate("/", "books", books), "", "books[1].title", "Ulysses"},
		{"a dotted path", dataUpdate("/user", "name", "Ada"), "", "user.name", "Ada"},
		{"a dotted key", dataUpdate("/", "user.name", "Ada"), "", "/user/name", "Ada"},
		{"an object as the root", dataUpdate("/", ".", `{"user":{"name":"Ada"}}`), "", "/user/name", "Ada"},
		{"an update replaces", dataUpdate("/tags", "a", "old") + "," + dataUpdate("/tags", "b", "new"), "/tags", ".", "new"},
		{"text that is not JSON", dataUpdate("/", "note", "[draft]"), "", "note", "[draft]"},
		{"JSON as text", dataUpdate("/", "note", "[1]"), "", "note", "[1]"},
	} {
		children := Object{"explicitList": []string{"text"}}
		if c.list != "" {
			children = Object{"template": Object{"componentId": "text", "dataBinding": c.list}}
		}
		tab.Eval("clawdbotA2UI.reset()")
		apply(JSON(Object{"surfaceUpdate": Object{"components": []Object{
			{"id": "root", "component": Object{"List": Object{"children": children}}},
			{"id": "text", "component": Object{"Text": Object{"text": Object{"path": c.path}}}},
		}}}) + `,{"beginRendering":{"root":"root"}}`)
		apply(c.updates)
		Equal(t, c.name, strings.Join(strings.Fields(tab.Eval("document.body.innerText")), " "), c.want)
	}
}

func TestInteropA2UIKeepsTheFocus(t *testing.T) {
	tab, apply := openAsAndroid(t)
	const focus = "[document.activeElement.value, document.activeElement.selectionStart]"
	for _, c := range []struct{ root, text string }{
		{"form", `{"path":"/note"}`},
		{"form", `{"literalString":""}`},
		{"modal", `{"path":"/note"}`},
	} {
		tab.Eval("clawdbotA2UI.reset()")
		apply(`{"surfaceUpdate":{"components":[
		 {"id":"modal","component":{"Modal":{"entryPointChild":"clock","contentChild":"form"}}},
		 {"id":"form","component":{"Column":{"children":{"explicitList":["clock","list","other","field"]}}}},
		 {"id":"clock","component":{"Text":{"text":{"path":"/time"}}}},
		 {"id":"list","component":{"List":{"children":{"template":{"componentId":"clock","dataBinding":"/rows"}}}}},
		 {"id":"other","component":{"TextField":{}}},
		 {"id":"field","component":{"TextField":{"textFieldType":"longText","text":` + c.text + `}}}]}},
		 {"beginRendering":{"root":"` + c.root + `"}}`)
		tab.Eval("document.querySelector('p').click()")
		tab.Type("textarea", "hello")
		tab.Eval("(window.typedIn = document.activeElement).setSelectionRange(2, 2)")

		apply(dataUpdate("/time", ".", "12:00"))
		tab.Sees("12:00")
		Equal(t, "the field is the same element", tab.Eval("typedIn === document.activeElement"), "true")
		Equal(t, "after a new value", tab.Eval(focus), "hello,2")
		apply(dataUpdate("/rows", ".", "[1,2]"))
		Equal(t, "after new rows", tab.Eval(focus), "hello,2")
		apply(`{"surfaceUpdate":{"components":[{"id":"clock","component":{"Divider":{}}}]}}`)
		Equal(t, "after a new component", tab.Eval(focus), "hello,2")
	}
	apply(dataUpdate("/note", ".", ""))
	Equal(t, "after the agent clears the field", tab.Eval(focus), ",0")
}
