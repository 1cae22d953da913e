//go:build interop

package web_test

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/gatewaytest/browser"
)

const (
	chatText  = "document.querySelector('.transcript')?.innerText"
	chatAtEnd = "((s) => s.scrollTop > 0 && s.scrollHeight - s.scrollTop - s.clientHeight < 4)(document.querySelector('.transcript'))"
	chatPosts = "document.querySelectorAll('.message').length + ' messages'"

	chatSummary = "## The night\n\nAll was **quiet**. See [the forecast](https://weather.test/today).\n\n" +
		"| Room | Lowest |\n| --- | ---: |\n| Porch | 4.5 °C |\n| Kitchen | 19 °C |\n\n1. Close the `shed` door\n2. Water the plants"
)

// chatHouse is a gateway with a phone and a camera, and a browser on the page Chat.
type chatHouse struct {
	*Gateway
	tab           *browser.Tab
	phone, camera *Node
	resume        chan struct{}
}

func openChatHouse(t *testing.T) *chatHouse {
	resume := make(chan struct{}, 1)
	model := StartModel(t, func(r *ModelRequest) {
		switch question := r.Question(); {
		case question == "Who is at the door?":
			r.Text("Let me look.")
			r.CallTool("node_camera_snap", Object{})
		case strings.Contains(question, "How was the night?"):
			r.Say(chatSummary)
		case question == "break":
			r.Refuse(400, `{"error":{"message":"the model is broken"}}`)
		case r.Last().Text("role") == "tool", strings.Contains(r.Last().String(), "image_url"):
			r.Say("That is all I know.")
		default:
			pausingModel(resume)(r)
		}
	})
	g := Start(t, model.Use, func(c *config.Config) {
		c.Agent.MayCall = []string{"*:camera.snap"}
		c.Rules = config.JSON(`[{"name": "morning", "schedule": "@yearly", "do": [{"agent": "How was the night?"}]}]`)
	})
	house := &chatHouse{Gateway: g, phone: g.Connect("5B1C0A52"), camera: g.Connect("cam-7", "camera.snap"), resume: resume}
	Do(g, api.Rename, api.RenameParams{Node: "5B1C0A52", Name: "Anna's iPhone"})
	Do(g, api.Rename, api.RenameParams{Node: "cam-7", Name: "Porch camera"})
	house.tab = signIn(g, 0)
	house.tab.Click("Chat")
	house.tab.Sees("No messages yet")
	return house
}

func (c *chatHouse) open(session string) {
	c.tab.Eval("location.hash = '#chat?session=" + session + "'")
	c.tab.Await("document.querySelector('.sessions li [aria-current]')?.href", session)
}

func chatReload(tab *browser.Tab) {
	tab.Eval("window.old = true, location.reload()")
	tab.Await("!window.old && document.querySelector('.transcript') !== null", "true")
}

func (c *chatHouse) say(session, message string) {
	chatSend(c.Gateway, api.SendParams{SessionParams: api.SessionParams{Key: session}, Message: message})
}

func TestInteropChat(t *testing.T) {
	c := openChatHouse(t)
	for _, row := range []struct {
		fault string
		check func(*testing.T, *chatHouse)
	}{
		{"main comes without notice", chatMainIsMarked},
		{"a reload or a switch hides the run", chatRunOutlastsReload},
		{"Stop cancels a phone's queued question", chatStopEndsOneRun},
		{"tool calls show late, failures look good, and nobody is named", chatShowsToolsAndSpeakers},
		{"Markdown is raw, or a node's text is more than text", chatRendersMarkdownSafely},
		{"new messages land off screen", chatStaysAtTheEnd},
		{"older messages and sessions cannot be reached", chatReachesOlder},
		{"a reset session stays on screen", chatDropsWhatIsGone},
	} {
		t.Log(row.fault)
		row.check(t, c)
	}
}

func chatMainIsMarked(t *testing.T, c *chatHouse) {
	c.tab.Sees("All nodes share this session")
	c.tab.Click("New session")
	c.tab.Await("location.hash", "session=chat-")
	c.tab.Await("document.activeElement.tagName", "TEXTAREA")
	c.tab.Type("textarea", "remember me\r")
	c.tab.Sees("You said: remember me")
	chatReload(c.tab)
	c.tab.Sees("You said: remember me")
	Lacks(t, c.tab.Eval("document.body.innerText"), "All nodes share")
}

func chatRunOutlastsReload(t *testing.T, c *chatHouse) {
	c.open("slow")
	c.tab.Type("textarea", "pause\r")
	for _, leaveAndReturn := range []func(){func() {}, func() { chatReload(c.tab) }, func() { c.open("main"); c.open("slow") }} {
		leaveAndReturn()
		c.tab.Await(chatText, "Wait")
		c.tab.Await("document.querySelector('.run')?.innerText", "Stop")
	}
	c.resume <- struct{}{}
	c.tab.Await(chatText, "Wait for it.")
	c.tab.Await("document.querySelector('.run')", "null")
	Equal(t, "the transcript", c.tab.Eval(chatPosts), "2 messages")
}

func chatStopEndsOneRun(t *testing.T, c *chatHouse) {
	c.open("stop")
	c.tab.Type("textarea", "pause\r")
	c.tab.Await(chatText, "Wait")
	c.phone.Call("chat.send", Object{"sessionKey": "stop", "message": "mine too", "idempotencyKey": "queued"})
	c.tab.Sees("Waits for the turn before it")
	c.tab.Click("Stop")
	end := c.phone.AwaitEvent("chat", func(e Object) bool { return e["runId"] == "queued" && e["state"] != "delta" })
	Equal(t, "the phone's turn", end.Text("state"), "final")
	c.tab.Await(chatText, "Stopped")
	c.tab.Await(chatText, "You said: ")
}

func (c *chatHouse) askForPhoto() (invoke Object) {
	c.tab.Type("textarea", "Who is at the door?\r")
	return c.camera.Expect("invoke")
}

func (c *chatHouse) givePhoto(invoke Object) {
	c.camera.Answer(invoke, JSON(Object{"format": "jpg", "base64": Base64(Photo(320, 200))}))
	c.tab.Await("document.querySelector('.transcript img')?.naturalWidth", "320")
}

func chatShowsToolsAndSpeakers(t *testing.T, c *chatHouse) {
	c.open("main")
	c.phone.Say("main", "Good morning")
	c.tab.Await("document.querySelector('.who')?.textContent", "Anna's iPhone")
	Contains(t, c.tab.Eval("document.querySelector('.who time').innerText"), ":")

	invoke := c.askForPhoto()
	c.tab.Await(chatText, "running camera.snap")
	c.camera.Send(Object{"type": "invoke-res", "id": invoke["id"], "ok": false, "error": Object{"code": "UNAVAILABLE", "message": "the lens is covered"}})
	c.tab.Await("document.querySelector('.tool.bad')?.innerText", "the lens is covered")
	c.tab.Await("document.querySelector('.run')", "null")

	c.givePhoto(c.askForPhoto())
	Contains(t, c.tab.Eval("document.querySelector('.tool.good figcaption').textContent"), "Porch camera")
	Equal(t, "the agent's words", strings.Count(c.tab.Eval(chatText), "Let me look."), 2)
	c.tab.Await("document.querySelector('.run')", "null")
	c.tab.Photograph("chat-tools")

	c.tab.Type("textarea", "break\r")
	c.tab.Await("[...document.querySelectorAll('.message .problem')].at(-1).innerText", "the model is broken")
	live := c.tab.Eval(chatText)
	chatReload(c.tab)
	c.tab.Await(chatText, live)
}

func chatRendersMarkdownSafely(t *testing.T, c *chatHouse) {
	Do(c.Gateway, api.RunRule, api.RunRuleParams{Name: "morning"})
	c.tab.Click("morning")
	c.tab.Await("['h4', 'strong', 'td', 'li code'].map((tag) => document.querySelector('.markdown ' + tag)?.innerText)", "The night,quiet,Porch,shed")
	Equal(t, "the link", c.tab.Eval("((a) => [a.href, a.rel])(document.querySelector('.markdown a'))"), "https://weather.test/today,noopener noreferrer")
	c.tab.Photograph("chat-rule")

	const markup = `<img src=x onerror="document.title='owned'">`
	c.open("text")
	c.phone.Say("text", markup+" **bold** ![cat](http://cats.test/c.png) [click](javascript:alert(1)) \u202e")
	c.tab.Await("document.querySelector('.markdown')?.innerText", markup+` bold cat click \u202e`)
	Contains(t, c.tab.Eval("document.querySelector('.typed').innerText"), markup+" **bold** ![cat]")
	Equal(t, "pictures and links", c.tab.Eval("[...document.querySelectorAll('.bubble :is(img, a)')].map((e) => e.tagName + e.href)"), "Ahttp://cats.test/c.png")
}

func chatStaysAtTheEnd(t *testing.T, c *chatHouse) {
	for i := range 30 {
		c.say("long", fmt.Sprintf("number %d.", i))
	}
	c.open("long")
	c.tab.Await(chatAtEnd, "true")
	c.givePhoto(c.askForPhoto())
	c.say("long", "after the photo")
	c.tab.Await(chatText, "You said: after the photo")
	c.tab.Await(chatAtEnd, "true")
	c.tab.Click("Overview")
	c.tab.Sees("Everything is all right")
	c.tab.Eval("history.back()")
	c.tab.Await("document.querySelector('.transcript img')?.naturalWidth", "320")
	c.tab.Await(chatAtEnd, "true")

	const first = "((m) => m.innerText + m.getBoundingClientRect().top)(document.querySelector('.message'))"
	c.tab.Eval("document.querySelector('.transcript').scrollTop = 10")
	c.tab.Sees("Go to the end")
	read := c.tab.Eval(first)
	c.say("long", "while reading")
	c.tab.Await(chatText, "You said: while reading")
	Equal(t, "the message that is read", c.tab.Eval(first), read)
}

func chatReachesOlder(t *testing.T, c *chatHouse) {
	Lacks(t, c.tab.Eval(chatText), "number 0.")
	c.tab.Click("Older messages")
	c.tab.Await(chatText, "number 0.")
	Equal(t, "the reader was left in place", c.tab.Eval("document.querySelector('.transcript').scrollTop > 300"), "true")

	for i := range 30 {
		c.say(fmt.Sprint("errand-", i), "hello")
	}
	const listed = "document.querySelector('.sessions').textContent"
	c.tab.Await(listed, "errand-29")
	Lacks(t, c.tab.Eval(listed), "slow")
	c.tab.Click("Older sessions")
	c.tab.Await(listed, "slow")
}

func chatDropsWhatIsGone(t *testing.T, c *chatHouse) {
	Do(c.Gateway, api.ResetSession, api.SessionParams{Key: "long"})
	c.tab.Sees("No messages yet")

	c.open("errand-29")
	c.tab.Sees("You said: hello")
	c.tab.Click("Delete")
	c.tab.Type("dialog .danger", "\r")
	c.tab.Sees("No messages yet")

	c.phone.Say("node-5B1C0A52", "a secret")
	c.open("node-5B1C0A52")
	c.tab.Sees("You said: a secret")
	Do(c.Gateway, api.Revoke, api.NodeParams{Node: "5B1C0A52"})
	c.tab.Sees("No messages yet")
	c.tab.Click("Archived")
	c.tab.Await("document.querySelectorAll('.sessions li a').length", "3")
	c.tab.Type(".sessions li a", "\r")
	c.tab.Sees("A node that is no longer paired")
	Equal(t, "a box to write in", c.tab.Eval("document.querySelector('textarea')"), "null")
}

// chatCutter is a proxy whose connections can lose what they carry, without closing.
type chatCutter struct {
	address string
	// WebSockets up to these numbers lose what goes up to the gateway, and down from it.
	opened, lostUp, lostDown atomic.Int64
}

func startChatCutter(t *testing.T, target string) *chatCutter {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Check(t, err)
	cutter := &chatCutter{address: listener.Addr().String()}
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	carry := func(from, to net.Conn, number, lost *atomic.Int64) {
		defer to.Close()
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			if strings.HasPrefix(string(buffer[:n]), "GET /bridge") {
				number.Store(cutter.opened.Add(1))
			}
			if number.Load() == 0 || number.Load() > lost.Load() {
				_, _ = to.Write(buffer[:n])
			}
		}
	}
	running.Go(func() {
		for {
			down, err := listener.Accept()
			if err != nil {
				return
			}
			up, err := new(net.Dialer).DialContext(t.Context(), "tcp", target)
			if err != nil {
				_ = down.Close()
				continue
			}
			number := new(atomic.Int64)
			running.Go(func() { carry(down, up, number, &cutter.lostUp) })
			running.Go(func() { carry(up, down, number, &cutter.lostDown) })
		}
	})
	return cutter
}

func TestInteropChatOnASilentCutNeitherLosesNorRepeatsAMessage(t *testing.T) {
	g, model, _ := start(t)
	direct := strings.TrimPrefix(g.Status.Control, "http://")
	cutter := startChatCutter(t, direct)
	tab := browser.Open(t, strings.Replace(Do(g, api.ConsoleLink, api.LinkParams{}).URL, direct, cutter.address, 1))
	tab.Click("Chat")
	tab.Sees("No messages yet")

	// The first arrives and only its answer is lost. The second waits behind it.
	cutter.lostDown.Store(cutter.opened.Load())
	tab.Type("textarea", "first\r")
	Eventually(t, "the model is asked", func() bool { return len(model.Requests()) == 1 })
	cutter.lostUp.Store(cutter.opened.Load())
	tab.Type("textarea", "second\r")
	tab.Await(chatText, "second")
	Equal(t, "the box", tab.Eval("document.querySelector('textarea').value.trim()"), "")
	tab.Sees("You said: second")
	Equal(t, "the transcript", tab.Eval(chatPosts), "4 messages")

	cutter.lostUp.Store(cutter.opened.Load())
	tab.Type("textarea", "third, before a reload\r")
	tab.Sees("Sending…")
	chatReload(tab)
	tab.Sees("You said: third")
	Equal(t, "the turns", len(model.Requests()), 3)
}
