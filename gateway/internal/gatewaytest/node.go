package gatewaytest

import (
	"bufio"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Object is parsed JSON. Nodes here use the standard library, so that a fault
// in package frames cannot hide itself.
type Object map[string]any

// Get returns the value at a path such as "error.code" or "messages.0.role".
func (o Object) Get(path string) any {
	var value any = map[string]any(o)
	for step := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		items, _ := value.([]any)
		if value = object[step]; items != nil {
			var i int
			if _, err := fmt.Sscan(step, &i); err == nil && i < len(items) {
				value = items[i]
			}
		}
	}
	return value
}

// Text returns the string at a path, or "".
func (o Object) Text(path string) string {
	text, _ := o.Get(path).(string)
	return text
}

// Len returns the length of the array at a path.
func (o Object) Len(path string) int {
	items, _ := o.Get(path).([]any)
	return len(items)
}

// Inner parses the JSON inside a string such as payloadJSON.
func (o Object) Inner(path string) (inner Object) {
	_ = json.Unmarshal([]byte(o.Text(path)), &inner) // Nil fails the test's next check.
	return inner
}

func (o Object) String() string { return JSON(map[string]any(o)) }

// JSON encodes a value.
func JSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// Node is a scripted client that is as strict as the strictest real one.
type Node struct {
	net.Conn
	T testing.TB
	// Wait is how long a read may take.
	Wait time.Duration
	// KnowsCancel is for a node that has offered that feature, and perhaps streams.
	KnowsCancel bool

	lines   *bufio.Reader
	skipped []Object // frames that Await passed over
	calls   int
}

// NewNode plays a node on conn, which closes with the test.
func NewNode(t testing.TB, conn net.Conn) *Node {
	t.Cleanup(func() { _ = conn.Close() })
	return &Node{Conn: conn, T: t, Wait: Patience, lines: bufio.NewReader(conn)}
}

// Dial connects in plaintext. It binds no port first, since a fuzzer would use
// them all up.
func (g *Gateway) Dial() *Node {
	g.T.Helper()
	conn, err := net.Dial("tcp", g.Address)
	Check(g.T, err)
	return NewNode(g.T, conn)
}

// DialFrom connects from another loopback address.
func (g *Gateway) DialFrom(ip string) *Node {
	g.T.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}).Dial("tcp", g.Address)
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		g.T.Skipf("this system does not have the address %s", ip)
	}
	Check(g.T, err)
	return NewNode(g.T, conn)
}

// TLS starts TLS as the apps do, with no check of names or chains.
func (n *Node) TLS() *Node {
	return NewNode(n.T, tls.Client(n.Conn, &tls.Config{InsecureSkipVerify: true})) //nolint:gosec // Tests check the pin.
}

// Connect adds a node that has the commands, and connects it.
func (g *Gateway) Connect(id string, commands ...string) *Node {
	g.T.Helper()
	return g.Dial().Enter(id, g.Add(id, commands...))
}

// Enter says hello, and must be let in.
func (n *Node) Enter(id, token string) *Node {
	n.T.Helper()
	n.Send(Object{"type": "hello", "nodeId": id, "token": token})
	n.ExpectWelcome()
	return n
}

// Send sends an Object, or a line as it is.
func (n *Node) Send(frame any) {
	n.T.Helper()
	_, err := fmt.Fprintln(n, frame)
	Check(n.T, err)
}

// Emit sends an event.
func (n *Node) Emit(event string, payload Object) {
	n.T.Helper()
	n.Send(Object{"type": "event", "event": event, "payloadJSON": payload.String()})
}

// Answer answers an invoke.
func (n *Node) Answer(invoke Object, payloadJSON string) {
	n.T.Helper()
	n.Send(Object{"type": "invoke-res", "id": invoke["id"], "ok": true, "payloadJSON": payloadJSON})
}

// required are the fields without which Apple's clients hang up.
var required = map[string][]string{
	"hello-ok": {"serverName"}, "pair-ok": {"token"}, "error": {"code", "message"}, "ping": {"id"}, "pong": {"id"},
	"res": {"id"}, "event": {"event"}, "invoke": {"id", "command"},
}

// Read returns the next frame, or why there is none.
func (n *Node) Read() (Object, error) {
	if len(n.skipped) > 0 {
		frame := n.skipped[0]
		n.skipped = n.skipped[1:]
		return frame, nil
	}
	_ = n.SetReadDeadline(time.Now().Add(n.Wait)) // The read reports a closed connection.
	line, err := n.lines.ReadString('\n')
	if err != nil {
		return nil, err
	}
	var frame Object
	if err := json.Unmarshal([]byte(line), &frame); err != nil {
		return nil, fmt.Errorf("%w in %.200q", err, line)
	}
	fields, known := required[frame.Text("type")]
	if ok, isBool := frame["ok"].(bool); frame["type"] == "res" && !ok {
		known, fields = isBool, []string{"id", "error.code", "error.message"}
	}
	if n.KnowsCancel && slices.Contains([]string{"cancel", "abandon", "data", "credit"}, frame.Text("type")) {
		known, fields = true, []string{"id"}
	}
	missing := slices.ContainsFunc(fields, func(field string) bool { _, ok := frame.Get(field).(string); return !ok })
	if !known || missing || len(line) >= 8<<20 || strings.ContainsFunc(line, func(r rune) bool { return r > 127 }) {
		return nil, fmt.Errorf("a real client would choke on %.200q", line)
	}
	return frame, nil
}

// Expect returns the very next frame, which must have that type.
func (n *Node) Expect(frameType string) Object {
	n.T.Helper()
	frame, err := n.Read()
	if err != nil || frame["type"] != frameType {
		n.T.Fatalf("got %.500v, %v; want a frame of type %s", frame, err, frameType)
	}
	return frame
}

// ExpectWelcome expects hello-ok and the wake words, and returns the former.
func (n *Node) ExpectWelcome() Object {
	n.T.Helper()
	welcome := n.Expect("hello-ok")
	Equal(n.T, "the event after hello-ok", n.Expect("event").Text("event"), "voicewake.changed")
	return welcome
}

// ExpectError expects an error frame with that code, and returns its message.
func (n *Node) ExpectError(code string) string {
	n.T.Helper()
	frame := n.Expect("error")
	Equal(n.T, "the code of "+frame.String(), frame.Text("code"), code)
	return frame.Text("message")
}

// ExpectClosed expects the end of the connection, and no frame before it.
func (n *Node) ExpectClosed() {
	n.T.Helper()
	if frame, err := n.Read(); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, io.ErrClosedPipe) {
		n.T.Fatalf("got %.500v, %v; want the connection closed", frame, err)
	}
}

// ExpectSilence expects an open connection and no frame for a while.
func (n *Node) ExpectSilence(d time.Duration) {
	n.T.Helper()
	defer func(wait time.Duration) { n.Wait = wait }(n.Wait)
	n.Wait = d
	if frame, err := n.Read(); !errors.Is(err, os.ErrDeadlineExceeded) {
		n.T.Fatalf("got %.500v, %v; want silence", frame, err)
	}
}

// Await returns the first frame that matches, and keeps the others for later.
func (n *Node) Await(what string, matches func(Object) bool) Object {
	n.T.Helper()
	var others []Object
	for {
		frame, err := n.Read()
		if err != nil {
			n.T.Fatalf("waiting for %s: %v, after %.2000v", what, err, others)
		}
		if matches(frame) {
			n.skipped = append(others, n.skipped...)
			return frame
		}
		others = append(others, frame)
	}
}

// Drain returns all that the gateway had sent before it got a ping.
func (n *Node) Drain() []Object {
	n.T.Helper()
	n.Send(`{"type":"ping","id":"drain"}`)
	n.Await("a pong", func(frame Object) bool { return frame["type"] == "pong" && frame["id"] == "drain" })
	frames := n.skipped
	n.skipped = nil
	return frames
}

// Request calls a method, and returns the whole res frame.
func (n *Node) Request(method string, params Object) Object {
	n.T.Helper()
	n.calls++
	id := fmt.Sprint("call-", n.calls)
	n.Send(Object{"type": "req", "id": id, "method": method, "paramsJSON": params.String()})
	return n.Await("the answer to "+method, func(frame Object) bool { return frame["type"] == "res" && frame["id"] == id })
}

// Call calls a method that must succeed, and returns its payload.
func (n *Node) Call(method string, params Object) Object {
	n.T.Helper()
	response := n.Request(method, params)
	if response["ok"] != true {
		n.T.Fatalf("%s failed: %v", method, response)
	}
	return response.Inner("payloadJSON")
}

// Refused calls a method that must fail with that code, and returns the message.
func (n *Node) Refused(code, method string, params Object) string {
	n.T.Helper()
	response := n.Request(method, params)
	Equal(n.T, fmt.Sprintf("the code of %s in %.500v", method, response), response.Text("error.code"), code)
	return response.Text("error.message")
}

// AwaitEvent returns the payload of the first event of that name that matches.
func (n *Node) AwaitEvent(name string, matches func(payload Object) bool) Object {
	n.T.Helper()
	return n.Await("an event "+name, func(f Object) bool { return f["event"] == name && matches(f.Inner("payloadJSON")) }).Inner("payloadJSON")
}

// AwaitEnd returns the next chat event that ends a run.
func (n *Node) AwaitEnd() Object {
	n.T.Helper()
	return n.AwaitEvent("chat", func(event Object) bool { return event["state"] != "delta" })
}

// Say sends a message, and returns the event that ends its run.
func (n *Node) Say(session, message string) Object {
	n.T.Helper()
	id := rand.Text()
	n.Call("chat.send", Object{"sessionKey": session, "message": message, "idempotencyKey": id})
	return n.AwaitEvent("chat", func(event Object) bool { return event["runId"] == id && event["state"] != "delta" })
}

// Subscribe subscribes to a session, and waits until that has taken effect.
func (n *Node) Subscribe(session string) *Node {
	n.T.Helper()
	n.Emit("chat.subscribe", Object{"sessionKey": session})
	n.Drain()
	return n
}
