//go:build interop

package canvas_test

import (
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
