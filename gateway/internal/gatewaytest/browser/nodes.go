//go:build interop

package browser

import (
	"fmt"

	"github.com/chromedp/chromedp"

	"github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// NodesOpen goes to a part of the console, such as "#nodes/pi".
func (b *Tab) NodesOpen(hash string) {
	b.Eval("location.hash = " + gatewaytest.JSON(hash))
}

// NodesPress clicks, with the mouse, the element of a CSS selector.
func (b *Tab) NodesPress(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(selector))
}

// NodesFill replaces the value of the control that has a name, once that can take it.
func (b *Tab) NodesFill(name, value string) {
	b.t.Helper()
	b.Await(fmt.Sprintf(`((control, value) => {
		control.value = value;
		if (control.value !== value) return 'refused';
		for (const type of ['input', 'change']) control.dispatchEvent(new Event(type));
		return 'filled';
	})(document.getElementsByName(%s)[0], %s)`, gatewaytest.JSON(name), gatewaytest.JSON(value)), "filled")
}

// NodesKeys types into whatever has the focus.
func (b *Tab) NodesKeys(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}
