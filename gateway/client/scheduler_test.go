package client_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/client"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// rig is a node in a synctest bubble. Its command "hang" runs until it is released.
type rig struct {
	t       *testing.T
	node    *client.Node
	release chan struct{}

	mu      sync.Mutex
	started []string // the params
}

func newRig(t *testing.T, config client.Config) *rig {
	r := &rig{t: t, release: make(chan struct{})}
	config.Declaration = frames.Declaration{NodeID: "pi", Commands: []string{"hang", "quick"}}
	config.Token, config.Unqueued = "token", []string{"quick"}
	if config.Handle == nil {
		config.HandleStream = r.handle
	}
	r.node = client.New(config)
	t.Cleanup(r.node.WaitForHandlers)
	t.Cleanup(func() { close(r.release) })
	return r
}

func (r *rig) handle(ctx context.Context, invocation client.Invocation) (client.Result, error) {
	if invocation.Command == "hang" {
		r.mu.Lock()
		r.started = append(r.started, string(invocation.Params))
		r.mu.Unlock()
		invocation.Started()
		<-r.release
	}
	return client.ResultOf(invocation.Params), context.Cause(ctx)
}

func (r *rig) expectStarted(want ...string) {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	Equal(r.t, "what has started", r.started, want)
}

// link is the gateway's end of a connection.
type link struct {
	net.Conn
	t     *testing.T
	lines *bufio.Reader
}

func (r *rig) connect(features ...string) *link {
	near, far := net.Pipe()
	var serving sync.WaitGroup
	r.t.Cleanup(serving.Wait)
	serving.Go(func() { _ = r.node.ServeConn(r.t.Context(), far) })
	l := &link{near, r.t, bufio.NewReader(near)}
	Equal(r.t, "the offer", JSON(l.read()["features"]), `["cancel","readings"]`)
	l.send(Object{"type": "hello-ok", "features": features})
	return l
}

func (l *link) send(frame Object) {
	_, err := fmt.Fprintln(l, frame)
	Check(l.t, err)
}

func (l *link) invoke(command string, ids ...string) {
	for _, id := range ids {
		l.send(Object{"type": "invoke", "id": id, "command": command, "paramsJSON": id})
	}
}

func (l *link) read() (frame Object) {
	l.t.Helper()
	line, err := l.lines.ReadBytes('\n')
	Check(l.t, err)
	Check(l.t, json.Unmarshal(line, &frame))
	return frame
}

// expect reads the next frame, which must answer id with that code, or none.
func (l *link) expect(id string, code frames.Code) Object {
	l.t.Helper()
	frame := l.read()
	Equal(l.t, "the answer", []string{frame.Text("id"), frame.Text("error.code")}, []string{id, string(code)})
	return frame
}

func (l *link) expectNothing() {
	l.t.Helper()
	synctest.Wait()
	l.send(Object{"type": "ping", "id": "nothing"})
	l.expect("nothing", "")
}

func numbers(count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprint(i))
	}
	return ids
}

func TestQueuedInvokesStartInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, client.Config{MaxRunning: 32})
		l, ids := r.connect("cancel"), numbers(100)
		l.invoke("hang", ids...)
		r.expectStarted(ids[:32]...)
		l.invoke("quick", "100")
		l.expect("100", "")
		for range ids {
			r.release <- struct{}{}
			l.read()
		}
		r.expectStarted(ids...)
	})
}

func TestCancelAndAbandon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, client.Config{MaxRunning: 1})
		l := r.connect("cancel")
		l.invoke("hang", "1", "2", "3", "4")
		l.send(Object{"type": "cancel", "id": "2"})
		l.expect("2", frames.CodeAborted)
		l.send(Object{"type": "abandon", "id": "3"})
		l.expect("3", frames.CodeAborted)
		for _, id := range []string{"1", "1", "2", "unknown"} {
			l.send(Object{"type": "cancel", "id": id})
		}
		l.expectNothing() // The handler has not ended yet.
		r.release <- struct{}{}
		l.expect("1", frames.CodeAborted)

		r.expectStarted("1", "4")
		l.send(Object{"type": "abandon", "id": "4"})
		l.expectNothing()
		r.release <- struct{}{}
		l.expect("4", "")
		l.expectNothing()
	})
}

func TestPlacesOutlastAConnectionAndTheQueueDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, client.Config{MaxRunning: 1, FinishOffline: true})
		first := r.connect("cancel")
		first.invoke("hang", "1", "2")
		Check(t, first.Close())
		synctest.Wait()
		second := r.connect("cancel")
		second.invoke("hang", "3")
		r.expectStarted("1")
		r.release <- struct{}{}
		r.expectStarted("1", "3")
		second.expectNothing()
	})
}

func TestHandlerEndsWithTheConnectionUnlessItFinishesOffline(t *testing.T) {
	for _, finish := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			ended := make(chan bool, 1)
			l := newRig(t, client.Config{FinishOffline: finish, Handle: func(ctx context.Context, _ string, _ []byte) ([]byte, error) {
				<-ctx.Done()
				ended <- true
				return nil, ctx.Err()
			}}).connect()
			l.invoke("hang", "1")
			Check(t, l.Close())
			synctest.Wait()
			Equal(t, "the handler still runs", len(ended) == 0, finish)
		})
	}
}

func TestQueueIsBounded(t *testing.T) {
	for _, test := range []struct{ fit, size int }{{client.MaxQueuedInvokes, 1}, {4, 7 << 20}} {
		synctest.Test(t, func(t *testing.T) {
			l := newRig(t, client.Config{MaxRunning: 1}).connect("cancel")
			for _, id := range numbers(1 + test.fit + 1) {
				l.send(Object{"type": "invoke", "id": id, "command": "hang", "paramsJSON": strings.Repeat("1", test.size)})
			}
			Contains(t, l.expect(fmt.Sprint(1+test.fit), frames.CodeUnavailable).Text("error.message"), "busy", "queue is full")
			l.expectNothing()
		})
	}
}

func TestQueueExpiresOnlyIfTheGatewayCannotAbandon(t *testing.T) {
	for feature, want := range map[string][]string{"cancel": nil, "other": {"2 after 30s"}} {
		synctest.Test(t, func(t *testing.T) {
			l := newRig(t, client.Config{MaxRunning: 1}).connect(feature)
			l.invoke("hang", "1", "2")
			var refused []string
			for began := time.Now(); time.Since(began) <= client.BlindQueueTime; {
				frame := l.read()
				if frame.Text("type") == "ping" {
					l.send(Object{"type": "pong", "id": frame["id"]})
				} else {
					refused = append(refused, fmt.Sprint(frame["id"], " after ", time.Since(began)))
				}
			}
			Equal(t, "what was refused", refused, want)
		})
	}
}

func TestEscapingSplitsNoCharacter(t *testing.T) {
	const text = "\"é€😀\\\n\xff\xe2\x82 \xf0\x9f"
	var got strings.Builder
	Check(t, client.WriteEscaped(&got, bytewise(text)))
	line := (&frames.Frame{Type: frames.TypeInvokeRes, Payload: frames.PayloadOf([]byte(text))}).Line()
	Contains(t, string(line), `"payloadJSON":"`+got.String()+`"}`)
}

type bytewise string

func (b bytewise) WriteJSON(w io.Writer) error {
	for i := range len(b) {
		if _, err := w.Write([]byte{b[i]}); err != nil {
			return err
		}
	}
	return nil
}

func (bytewise) Close() error { return nil }

func TestShortLineWaitsForOneLongResultAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		long := `"` + strings.Repeat("é", client.WriteChunk) + `"`
		l := newRig(t, client.Config{Handle: func(context.Context, string, []byte) ([]byte, error) { return []byte(long), nil }}).connect()
		l.invoke("hang", "1", "2", "3")
		synctest.Wait()
		l.send(Object{"type": "ping", "id": "ping"})
		synctest.Wait()
		Equal(t, "the result is whole", l.read().Text("payloadJSON") == long, true)
		l.expect("ping", "")
	})
}
