//go:build netns && soak

package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// A session in which one of these has been said gets the worst of greedyModel.
const (
	sayEndless  = "stream without end"
	sayManyCall = "call three hundred tools"
	sayOverflow = "overflow the window"
)

func greedyModel() http.HandlerFunc {
	toolCalls := func(count int, function Object) string {
		var calls []Object
		for i := range count {
			calls = append(calls, Object{"index": i, "function": function})
		}
		return Delta(JSON(Object{"tool_calls": calls}))
	}
	arguments := toolCalls(1, Object{"arguments": strings.Repeat("x", 8000)})
	notifications := toolCalls(300, Object{"name": "node_system_notify", "arguments": `{"title":"a","body":"b"}`})
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // If the gateway has left, any answer will do.
		switch request := (&ModelRequest{Request: r, Writer: w}); {
		case bytes.Contains(body, []byte(sayEndless)):
			for r.Context().Err() == nil {
				request.Raw(arguments)
			}
		case bytes.Contains(body, []byte(sayManyCall)):
			request.Raw(notifications, Finish("tool_calls"), "data: [DONE]")
		case bytes.Contains(body, []byte(sayOverflow)):
			request.Refuse(http.StatusBadRequest, `{"error":{"code":"context_length_exceeded","message":"the window has overflowed"}}`)
		default:
			request.Say("A reply.")
		}
	}
}

// provoke has a node say a message again and again, and returns how many of its
// turns failed with that text.
func provoke(b *binary, id, message, failure string) greed {
	const maxCalls = 100 // of one turn
	node, results := b.join(id, "system.notify"), map[string][]byte{"system.notify": resultOf(0)}
	return func(ctx context.Context) (failed int) {
		context.AfterFunc(ctx, func() { _ = node.Close() })
		var turns, calls int
		say := func() {
			turns, calls = turns+1, 0
			_, _ = node.Write(requestLine("chat.send", Object{"sessionKey": "node-" + id, "message": message, "idempotencyKey": fmt.Sprint(id, turns)}))
		}
		say()
		eachLine(node, func(line []byte) bool {
			if answer(node, line, results) {
				if calls++; calls == maxCalls+1 {
					b.T.Errorf("one turn made more than %d calls", maxCalls)
				}
			} else if bytes.Contains(line, []byte(`\"state\":\"error\"`)) {
				if bytes.Contains(line, []byte(failure)) {
					failed++
				} else {
					b.T.Errorf("a turn of %s did not fail with %q: %s", id, failure, line)
				}
				sleep(ctx, 500*time.Millisecond)
				say()
			}
			return true
		})
		return failed
	}
}

func endlessArguments(b *binary) greed {
	return provoke(b, "endless", sayEndless, "tool calls are longer")
}

func manyToolCalls(b *binary) greed { return provoke(b, "notified", sayManyCall, "after 100 calls") }

func overflowingSession(b *binary) greed { return provoke(b, "overflowing", sayOverflow, "window") }
