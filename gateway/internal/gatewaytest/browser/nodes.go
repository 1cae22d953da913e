//go:build interop

package browser

import (
	"fmt"
	"slices"
	"time"

	"github.com/chromedp/cdproto/performance"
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

// NodesWork returns a meter of the processor time that the page's thread uses. Unlike
// the time on the clock, that does not grow when the machine is busy.
func (b *Tab) NodesWork() func() time.Duration {
	_, err := chromedp.Call(b.ctx, performance.Enable, performance.EnableParams{TimeDomain: "threadTicks"})
	gatewaytest.Check(b.t, err)
	return func() time.Duration {
		result, err := chromedp.Call(b.ctx, performance.GetMetrics, struct{}{})
		gatewaytest.Check(b.t, err)
		i := slices.IndexFunc(result.Metrics, func(metric *performance.Metric) bool { return metric.Name == "TaskDuration" })
		return time.Duration(result.Metrics[i].Value * float64(time.Second))
	}
}

// NodesKeys types into whatever has the focus.
func (b *Tab) NodesKeys(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}
