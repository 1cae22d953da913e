package gateway_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/flow"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

// streamer is a node of the Go library. Its command echo returns its input, flood
// writes without end, and ping only answers.
type streamer struct {
	flooded atomic.Int64
	ended   chan error // how each streamed handler has ended
}

func startStreamer(t *testing.T, g *Gateway) *streamer {
	s, commands := &streamer{ended: make(chan error, 64)}, []string{"echo", "flood", "ping"}
	node := client.New(client.Config{
		Declaration:  frames.Declaration{NodeID: "pi", Commands: commands},
		Credentials:  client.Credentials{Address: g.Address, Token: g.Add("pi", commands...)},
		HandleStream: s.handle, MaxStreams: 4, FinishOffline: true,
	})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = node.Run(t.Context()) })
	g.AwaitConnected("pi", true)
	return s
}

func (s *streamer) handle(_ context.Context, in client.Invocation) (_ client.Result, err error) {
	switch in.Command {
	case "ping":
		return client.ResultOf([]byte("true")), nil
	case "echo":
		_, err = io.Copy(in.Stream.Stdout, in.Stream)
	default:
		for piece := make([]byte, flow.MaxPiece); err == nil; s.flooded.Add(1) {
			_, err = in.Stream.Stdout.Write(piece)
		}
	}
	s.ended <- err
	return nil, err
}

func stream(ctx context.Context, g *Gateway, command string, pipes api.Pipes) error {
	_, err := api.InvokeStream(ctx, g.Operator, api.InvokeParams{Node: "pi", Command: command}, pipes)
	return err
}

// flood starts that command into a pipe, and returns once its first byte has come.
func flood(t *testing.T, g *Gateway) *io.PipeReader {
	output, stdout := io.Pipe()
	t.Cleanup(func() { _ = output.Close() })
	go func() { _ = stdout.CloseWithError(stream(t.Context(), g, "flood", api.Pipes{Stdout: stdout})) }()
	_, err := output.Read(make([]byte, 1))
	Check(t, err)
	return output
}

func TestStreamsCarryAnyBytesSideBySide(t *testing.T) {
	g := Start(t)
	startStreamer(t, g)
	var running sync.WaitGroup
	for seed, size := range []int{0, 1, flow.MaxPiece - 1, flow.MaxPiece, flow.MaxPiece + 1, 3 << 20, 9 << 20} {
		running.Go(func() {
			sent := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(sent)
			var got bytes.Buffer
			err := stream(t.Context(), g, "echo", api.Pipes{Stdin: iotest.HalfReader(bytes.NewReader(sent)), Stdout: &got})
			if err != nil || !bytes.Equal(got.Bytes(), sent) {
				t.Errorf("%d bytes came back as %d others, with %v", size, got.Len(), err)
			}
		})
	}
	running.Wait()
}

func TestAStalledStreamHoldsUpOnlyItself(t *testing.T) {
	g := Start(t)
	pi := startStreamer(t, g)
	output := flood(t, g)
	Eventually(t, "the flood stalls", func() bool {
		before := pi.flooded.Load()
		time.Sleep(100 * time.Millisecond)
		return pi.flooded.Load() == before
	})
	if pieces := pi.flooded.Load(); pieces > 2*flow.WideWindow {
		t.Errorf("the node wrote %d pieces that nobody read", pieces)
	}
	Do(g, api.Invoke, api.InvokeParams{Node: "pi", Command: "ping"})
	Check(t, stream(t.Context(), g, "echo", api.Pipes{Stdin: bytes.NewReader(make([]byte, 4<<20))}))
	Check(t, <-pi.ended)

	_, err := io.CopyN(io.Discard, output, 8<<20)
	Check(t, err)
	Check(t, output.Close())
	Equal(t, "the end after a closed pipe", (<-pi.ended).Error(), client.ErrCanceled.Error())
}

func TestAStreamEndsWithItsGrant(t *testing.T) {
	g := Start(t)
	pi := startStreamer(t, g)
	output := flood(t, g)
	Do(g, api.Ungrant, api.GrantParams{Node: "pi", Commands: []string{"flood"}})
	Equal(t, "the handler's end", (<-pi.ended).Error(), client.ErrCallerLost.Error())
	_, err := io.Copy(io.Discard, output)
	Fails(t, err, "is not granted")
}

func TestAStalledStreamDoesNotHoldUpAStop(t *testing.T) {
	g := Start(t)
	pi := startStreamer(t, g)
	output := flood(t, g)
	g.Stop()
	Equal(t, "the handler's end", (<-pi.ended).Error(), client.ErrCallerLost.Error())
	if _, err := io.Copy(io.Discard, output); err == nil {
		t.Error("the cut stream counts as complete")
	}
}

func TestOnlyItsCallerFeedsAStreamAndHalfIsNotWhole(t *testing.T) {
	g := Start(t)
	pi := startStreamer(t, g)
	own, other := g.Token("own", pairing.ScopeExecute), g.Token("other", pairing.ScopeExecute)
	socket, _, err := websocket.Dial(t.Context(), g.Status.Control+"/bridge?deviceId=own&token="+own, nil) //nolint:bodyclose // Dial does.
	Check(t, err)
	defer socket.CloseNow() //nolint:errcheck // The test is over.
	next := func() (frame Object) {
		Check(t, wsjson.Read(t.Context(), socket, &frame))
		return frame
	}
	params := Object{"node": "pi", "command": "echo", "callId": "a", "input": true}
	Check(t, wsjson.Write(t.Context(), socket, Object{"type": "req", "id": "1", "method": "nodes.stream", "params": params}))
	Equal(t, "the first event", next().Get("payload.wantsInput"), any(true))

	statusOf(t, post(g, other, "nodes.input?callId=a", 5, "other"))
	upload := post(g, own, "nodes.input?callId=a", 100, "half")
	Equal(t, "the output", next().Text("payload.data"), "aGFsZg==")
	Check(t, upload.Close())
	Contains(t, next().Text("message"), "its input broke off")
	Equal(t, "the handler's end", (<-pi.ended).Error(), client.ErrCallerLost.Error())
}

func TestANodeThatCannotStreamOnlyRuns(t *testing.T) {
	g := Start(t)
	mac := g.Connect("pi", "system.run", "echo")
	params := api.InvokeParams{Node: "pi", Command: "system.run", Params: []byte(`{"command":["date"]}`)}
	_, err := api.InvokeStream(t.Context(), g.Operator, params, api.Pipes{Stdin: strings.NewReader("")})
	Fails(t, err, "cannot stream")
	Fails(t, stream(t.Context(), g, "echo", api.Pipes{}), "cannot stream")
	Equal(t, "frames after the refusals", len(mac.Drain()), 0)

	var running sync.WaitGroup
	var result api.InvokeResult
	running.Go(func() { result, err = api.InvokeStream(t.Context(), g.Operator, params, api.Pipes{}) })
	invoke := mac.Expect("invoke")
	Equal(t, "the invoke's stream", invoke["stream"], nil)
	mac.Answer(invoke, `{"stdout":"today"}`)
	running.Wait()
	Check(t, err)
	Equal(t, "the result", string(result.Payload), `{"stdout":"today"}`)
}

func TestANodeThatIgnoresItsCreditLosesOnlyThatStream(t *testing.T) {
	g := Start(t)
	pi := g.Dial()
	pi.KnowsCancel = true
	pi.Send(Object{"type": "hello", "nodeId": "pi", "token": g.Add("pi", "flood"), "features": []string{"cancel", "stream"}})
	pi.ExpectWelcome()
	output, stdout := io.Pipe()
	go func() { _ = stdout.CloseWithError(stream(t.Context(), g, "flood", api.Pipes{Stdout: stdout})) }()
	id := pi.Expect("invoke").Text("id")
	for range 8 * flow.WideWindow {
		_, err := fmt.Fprintf(pi, `{"type":"data","id":%q,"fd":1,"size":%d}`+"\n%s", id, flow.MaxPiece, make([]byte, flow.MaxPiece))
		Check(t, err)
	}
	_, err := io.Copy(io.Discard, output)
	Fails(t, err, "no credit")
	pi.Call("health", nil)

	pi.Send(Object{"type": "data", "id": id, "fd": 1, "size": flow.MaxPiece + 1})
	g.AwaitConnected("pi", false)
}
