//go:build interop

// Package browser drives the Chromium that is on the PATH, for tests.
package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// Tab is a page, whose scripts must not throw.
type Tab struct {
	t     testing.TB
	ctx   context.Context
	Close func()
}

// Open starts a browser that ends with the test, and loads a page.
func Open(t testing.TB, url string) *Tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(cancel)
	return (&Tab{t: t, ctx: ctx}).NewTab(url)
}

// NewTab loads a page in a further tab of the same browser.
func (b *Tab) NewTab(url string) *Tab {
	ctx, cancel := chromedp.NewContext(b.ctx)
	b.t.Cleanup(cancel)
	tab := &Tab{b.t, ctx, cancel}
	tab.do(chromedp.EmulateViewport(1100, 720))
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	gatewaytest.Check(b.t, err)
	console := chromedp.Console(ctx)
	go func() {
		for message, err := range console {
			if text := fmt.Sprint(message); err == nil && ctx.Err() == nil && (strings.Contains(text, "Uncaught") || strings.Contains(text, "Content Security Policy")) {
				b.t.Errorf("the page reported: %s", text)
			}
		}
	}()
	tab.do(chromedp.Navigate(url))
	return tab
}

func (b *Tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	stuck := time.AfterFunc(gatewaytest.Patience, b.Close)
	defer stuck.Stop()
	gatewaytest.Check(b.t, chromedp.Do(b.ctx, steps...))
}

// Eval returns the text of a JavaScript expression's value.
func (b *Tab) Eval(expression string) string {
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		return err.Error()
	}
	return value
}

// Await waits until an expression's value holds text.
func (b *Tab) Await(expression, text string) {
	b.t.Helper()
	var value string
	defer func() {
		if !strings.Contains(value, text) {
			b.t.Logf("%s was %q", expression, value)
		}
	}()
	gatewaytest.Eventually(b.t, "the page has "+text, func() bool {
		value = b.Eval(expression)
		return strings.Contains(value, text)
	})
}

// Sees waits until the page shows text.
func (b *Tab) Sees(text string) {
	b.t.Helper()
	b.Await("document.body.innerText", text)
}

// Click clicks, with the mouse, the first control whose text holds label.
func (b *Tab) Click(label string) {
	b.t.Helper()
	b.do(chromedp.Click(fmt.Sprintf(`(//*[self::a or self::button or self::summary or self::label][contains(., %q)])[1]`, label)))
}

// Type types into the element of a CSS selector.
func (b *Tab) Type(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(selector, keys))
}

// Photograph saves the page at desktop and at phone width, in light and dark,
// if NODEGATE_TEST_SCREENSHOTS names a folder. It checks that nothing overflows.
func (b *Tab) Photograph(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		name, scheme  string
		width, height int64
	}{{"phone", "dark", 360, 900}, {"phone", "light", 360, 900}, {"desktop", "dark", 1100, 900}, {"desktop", "light", 1100, 900}} {
		b.do(chromedp.EmulateViewport(screen.width, screen.height))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}}})
		gatewaytest.Check(b.t, err)
		gatewaytest.Equal(b.t, name+" fits a "+screen.name, b.Eval("document.documentElement.scrollWidth <= innerWidth"), "true")
		if dir := os.Getenv("NODEGATE_TEST_SCREENSHOTS"); dir != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
			gatewaytest.Check(b.t, err)
			gatewaytest.Check(b.t, os.WriteFile(filepath.Join(dir, name+"-"+screen.name+"-"+screen.scheme+".png"), picture, 0o600))
		}
	}
}
