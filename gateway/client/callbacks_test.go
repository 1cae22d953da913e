package client_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/client"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// start runs a node until the test ends.
func start(t *testing.T, node *client.Node) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := node.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(Patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

// gatewayEnd is the gateway's end of a connection.
type gatewayEnd struct {
	t     *testing.T
	conn  net.Conn
	lines *bufio.Reader
}

func (g *gatewayEnd) Send(frame Object) {
	g.t.Helper()
	Check(g.t, json.NewEncoder(g.conn).Encode(frame))
}

func (g *gatewayEnd) Expect(frameType string) {
	g.t.Helper()
	line, err := g.lines.ReadBytes('\n')
	Check(g.t, err)
	var frame Object
	Check(g.t, json.Unmarshal(line, &frame))
	Equal(g.t, "the next frame", frame.Text("type"), frameType)
}

func (g *gatewayEnd) ExpectClosed() {
	g.t.Helper()
	rest, err := io.ReadAll(g.lines)
	Check(g.t, err)
	Equal(g.t, "what came before the end", string(rest), "")
}

// scriptedGateway returns the Config of a paired node, and the function that
// accepts its next connection, on which the test plays the gateway.
func scriptedGateway(t *testing.T) (client.Config, func() *gatewayEnd) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	Check(t, listener.SetDeadline(time.Now().Add(Patience)))
	config := client.Config{
		Declaration: frames.Declaration{NodeID: "lamp"},
		Credentials: client.Credentials{Address: listener.Addr().String(), Token: "token"},
		Plaintext:   true,
	}
	return config, func() *gatewayEnd {
		conn, err := listener.Accept()
		Check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		Check(t, conn.SetDeadline(time.Now().Add(Patience)))
		return &gatewayEnd{t, conn, bufio.NewReader(conn)}
	}
}

func welcome(gateway *gatewayEnd) *gatewayEnd {
	gateway.Expect("hello")
	gateway.Send(Object{"type": "hello-ok"})
	return gateway
}

func expectPong(gateway *gatewayEnd) {
	gateway.Send(Object{"type": "ping", "id": "1"})
	gateway.Expect("pong")
}

func TestCallbacksMayUseTheNode(t *testing.T) {
	g := Start(t)
	var node *client.Node
	outcomes := make(chan string, 100)
	use := func(callback string) {
		node.Declare(frames.Declaration{Commands: []string{"new"}})
		_, err := node.Call(t.Context(), "voicewake.get", nil)
		outcomes <- fmt.Sprintf("%s: %v, %v", callback, err, node.Emit("seen", nil))
	}
	node = client.New(client.Config{
		Declaration: frames.Declaration{NodeID: "lamp"},
		Credentials: client.Credentials{Address: g.Address, Token: g.Add("lamp")},
		Save:        func(client.Credentials) error { use("Save"); return nil },
		OnState:     func(client.State) { use("OnState") },
		OnEvent:     func(string, []byte) { use("OnEvent") },
	})
	start(t, node)
	Equal(t, "the first", receive(t, outcomes), fmt.Sprintf("Save: %v, %[1]v", client.ErrOffline))
	Equal(t, "the second", receive(t, outcomes), "OnState: <nil>, <nil>")
	Equal(t, "the third", receive(t, outcomes), "OnEvent: <nil>, <nil>")
	Equal(t, "the new commands", g.Pending(1)[0].Commands, []string{"new"})
}

func TestUnchangedDeclarationIsNotSent(t *testing.T) {
	config, accept := scriptedGateway(t)
	config.Declaration.Permissions = map[string]bool{"a": true, "b": true, "c": true, "d": true}
	var node *client.Node
	declared := make(chan bool, 1)
	config.OnEvent = func(string, []byte) {
		for range 20 {
			node.Declare(config.Declaration)
		}
		declared <- true
	}
	node = client.New(config)
	start(t, node)
	gateway := welcome(accept())
	gateway.Send(Object{"type": "event", "event": "greeting"})
	receive(t, declared)
	expectPong(gateway)
}

func TestEventsBehindACallAreBoundedAndInOrder(t *testing.T) {
	config, accept := scriptedGateway(t)
	var node *client.Node
	var seen []string // The race detector checks that callbacks take turns.
	offline := make(chan []string, 100)
	config.OnState = func(state client.State) {
		if state.Phase == client.Online {
			_, err := node.Call(t.Context(), "unanswered", nil)
			seen = []string{fmt.Sprint(err)}
		} else if errors.Is(state.Err, client.ErrSlowCallback) {
			offline <- seen
		}
	}
	config.OnEvent = func(name string, _ []byte) { seen = append(seen, name) }
	node = client.New(config)
	start(t, node)

	gateway := welcome(accept())
	gateway.Expect("req")
	expectPong(gateway)
	for i := range 4 {
		gateway.Send(Object{"type": "event", "event": fmt.Sprint(i), "payload": Object{"text": strings.Repeat("x", 5<<20)}})
	}
	Equal(t, "what the callbacks saw", receive(t, offline), []string{client.ErrOffline.Error(), "0", "1", "2"})
	accept().Expect("hello")
}

func TestRunWaitsForACallback(t *testing.T) {
	config, accept := scriptedGateway(t)
	entered, release := make(chan string, 2), make(chan struct{})
	config.OnEvent = func(name string, _ []byte) {
		entered <- name
		<-release
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	returned := make(chan error, 1)
	go func() { returned <- client.New(config).Run(ctx) }()

	gateway := welcome(accept())
	gateway.Send(Object{"type": "event", "event": "first"})
	gateway.Send(Object{"type": "event", "event": "second"})
	receive(t, entered)
	expectPong(gateway)
	cancel()
	gateway.ExpectClosed()
	Equal(t, "returns while the callback runs", len(returned), 0)
	close(release)
	Check(t, receive(t, returned))
	Equal(t, "events delivered after the end", len(entered), 0)
}
