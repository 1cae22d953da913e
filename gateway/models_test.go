//go:build models

package gateway_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestModelsLlamaServer(t *testing.T) {
	address := startLlamaServer(t)
	t.Run("the template refuses two questions in a row", func(t *testing.T) {
		tap, question := startModelTap(t, address), Object{"role": "user", "content": "Hi."}
		request := strings.NewReader(JSON(Object{"messages": []Object{question, question}}))
		response, err := tap.Client().Post(tap.URL+"/v1/chat/completions", "application/json", request)
		Check(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		Check(t, err)
		Contains(t, string(body), "roles must alternate")
	})
	runModelCases(t, address, "tiny", []modelCase{
		{"a plain turn", (*modelChat).plainTurn},
		{"a tool call", (*modelChat).toolCall},
		{"a photo", func(c *modelChat) {
			c.photo()
			c.expectRefusal("image input is not supported")
		}},
		{"an abort before any text", (*modelChat).abortBeforeText},
		{"an abort after text", (*modelChat).abortAfterText},
		{"an abort during a tool call", (*modelChat).abortDuringToolCall},
		{"a history longer than the window", func(c *modelChat) {
			c.longHistory()
			c.expectRefusal("exceeds the available context size")
		}},
		{"a message longer than the window", func(c *modelChat) {
			c.expectServersWords(c.phone.Say("main", strings.Repeat("x", 2*modelWindow)))
		}},
	})
}

func TestModelsLlamaServerWithoutJinja(t *testing.T) {
	runModelCases(t, startLlamaServer(t, "--no-jinja"), "tiny", []modelCase{
		{"tools are offered", func(c *modelChat) {
			c.plainTurn()
			c.expectRefusal("requires --jinja")
		}},
	})
}

func TestModelsOllama(t *testing.T) {
	address := startOllama(t)
	runModelCases(t, address, "tiny", []modelCase{
		{"a plain turn", (*modelChat).plainTurn},
		{"a tool call", (*modelChat).toolCall},
		{"a photo", (*modelChat).photo},
		{"an abort before any text", (*modelChat).abortBeforeText},
		{"an abort after text", (*modelChat).abortAfterText},
		{"an abort during a tool call", (*modelChat).abortDuringToolCall},
		{"a history longer than the window", (*modelChat).longHistory},
		{"a message longer than the window", func(c *modelChat) {
			c.expectAnswerOrServersWords(c.phone.Say("main", strings.Repeat("x", 2*modelWindow)))
		}},
	})
	runModelCases(t, address, "no-tools", []modelCase{
		{"a template without tools", func(c *modelChat) {
			c.plainTurn()
			c.expectRefusal("does not support tools")
		}},
	})
	t.Run("an unknown model", func(t *testing.T) {
		c := startModelChat(t, address, "missing")
		c.expectServersWords(c.phone.Say("main", "Hi."))
	})
}

// modelCase is something that may happen in a session.
type modelCase struct {
	name string
	play func(*modelChat)
}

// runModelCases plays each case on a new gateway. Whatever came of it, the next
// plain turn in that session must succeed.
func runModelCases(t *testing.T, address, model string, cases []modelCase) {
	for _, each := range cases {
		t.Run(each.name, func(t *testing.T) {
			c := startModelChat(t, address, model)
			each.play(c)
			c.expectAnswer("the next plain turn", c.phone.Say("main", "Are you still there?"))
		})
	}
}

// modelChat is a phone that talks to a real model server through a gateway. The
// phone has a command, so each turn offers a tool.
type modelChat struct {
	t     *testing.T
	tap   *modelTap
	phone *Node
}

func startModelChat(t *testing.T, address, model string) *modelChat {
	tap := startModelTap(t, address)
	g := Start(t, func(c *config.Config) {
		c.Agent.Provider, c.Agent.BaseURL, c.Agent.Model = config.ProviderOpenAI, tap.URL+"/v1", model
	})
	return &modelChat{t: t, tap: tap, phone: g.Connect("phone", "system.notify")}
}

func (c *modelChat) plainTurn() { c.expectAnswer("a plain turn", c.phone.Say("main", "Hi.")) }

func (c *modelChat) toolCall() {
	invoke := c.askForTool()
	Equal(c.t, "the command", invoke.Text("command"), "system.notify")
	Equal(c.t, "its params", invoke.Inner("paramsJSON"), Object{"title": "Ready", "body": "Tea"})
	c.phone.Answer(invoke, "{}")
	c.expectAnswer("the turn with the call", c.phone.AwaitEnd())
}

func (c *modelChat) askForTool() (invoke Object) {
	c.phone.Call("chat.send", send("main", "run", toolQuestion))
	return c.phone.Await("an invoke", func(frame Object) bool { return frame["type"] == "invoke" })
}

func (c *modelChat) photo() {
	params := send("main", "run", "What is this?")
	params["attachments"] = []Object{{"type": "image", "mimeType": "image/jpeg", "fileName": "p.jpg", "content": Base64(Photo(32, 32))}}
	c.phone.Call("chat.send", params)
	c.expectAnswerOrServersWords(c.phone.AwaitEnd())
}

func (c *modelChat) abortBeforeText() {
	c.askAndPauseAfter(0)
	c.abort()
	Equal(c.t, "the history", transcript(c.phone, "main"), []string{"user: " + endlessQuestion, "assistant: "})
}

func (c *modelChat) abortAfterText() {
	c.askAndPauseAfter(2000) // That is several chunks.
	awaitDelta(c.phone)
	c.abort()
	Contains(c.t, strings.Join(transcript(c.phone, "main"), "|"), "assistant: on")
}

func (c *modelChat) abortDuringToolCall() {
	c.askForTool()
	c.abort()
}

func (c *modelChat) askAndPauseAfter(size int) {
	paused := c.tap.pauseAfter(size)
	c.phone.Call("chat.send", send("main", "run", endlessQuestion))
	select {
	case <-paused:
	case <-time.After(Patience):
		c.t.Fatalf("the server did not send %d bytes of an answer", size)
	}
}

func (c *modelChat) abort() {
	c.phone.Call("chat.abort", Object{"sessionKey": "main", "runId": "run"})
	Equal(c.t, "the end of the aborted turn", c.phone.AwaitEnd().Text("state"), "aborted")
}

// longHistory fills the window twice over, with messages that each fit.
func (c *modelChat) longHistory() {
	for i := range 8 {
		c.expectAnswer(fmt.Sprint("long turn ", i), c.phone.Say("main", strings.Repeat("x", modelWindow/4)))
	}
}

func (c *modelChat) expectAnswer(what string, end Object) {
	c.t.Helper()
	got := []string{end.Text("state"), end.Text("message.content.0.text"), end.Text("errorMessage")}
	Equal(c.t, what, got, []string{"final", plainReply, ""})
}

// expectServersWords expects a failure that quotes a refusal of the server's.
func (c *modelChat) expectServersWords(end Object) {
	c.t.Helper()
	Equal(c.t, "the state", end.Text("state"), "error")
	message := end.Text("errorMessage")
	for _, refusal := range c.tap.refused() {
		if words := refusal.words(); words != "" && strings.Contains(message, words) {
			return
		}
	}
	c.t.Fatalf("the turn failed with %q, which quotes none of %v", message, c.tap.refused())
}

func (c *modelChat) expectAnswerOrServersWords(end Object) {
	c.t.Helper()
	if end.Text("state") == "error" {
		c.expectServersWords(end)
	} else {
		c.expectAnswer("the turn", end)
	}
}

// expectRefusal checks that the case has drawn the refusal that it is about.
func (c *modelChat) expectRefusal(words string) {
	c.t.Helper()
	Contains(c.t, fmt.Sprint(c.tap.refused()), words)
}
