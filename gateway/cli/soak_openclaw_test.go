//go:build netns && soak

package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// afterUpgrade has a stranger misbehave once it has a WebSocket.
func afterUpgrade(misbehave func(net.Conn, int)) func(net.Conn, int) {
	return func(conn net.Conn, i int) {
		if socket, err := Upgrade(conn); err == nil {
			misbehave(socket, i)
		}
	}
}

// refusedStrangers each send the frames for their challenge, and must soon hear the refusal:
// the code of an error, the status of a close, or "" for a connection that just ends.
func refusedStrangers(ctx context.Context, b *binary, count int, refusal string, frames func(challenge Object) string) {
	var mu sync.Mutex
	var waits timings
	strangers(ctx, b, count, func(conn net.Conn, _ int) {
		socket, err := Upgrade(conn)
		if err != nil {
			return
		}
		text, began := frames(socket.Challenge), time.Now()
		_, _ = io.WriteString(socket, text) // The refusal may come first.
		answer, _ := socket.Next()
		got := answer.Text("error.details.code") + answer.Text("close")
		if ctx.Err() != nil {
			return
		}
		if got != refusal {
			b.T.Errorf("a stranger got %v, want %q", answer, refusal)
		}
		mu.Lock()
		defer mu.Unlock()
		waits = append(waits, time.Since(began))
	})
	if len(waits) < count {
		b.T.Errorf("only %d of %d strangers were refused", len(waits), count)
		return
	}
	if b.T.Logf("refusals: %v", waits); waits.percentile(99) > time.Second {
		b.T.Error("refusals took over a second")
	}
}

func refusedFor(count int, refusal, frames string) func(context.Context, *binary) {
	return func(ctx context.Context, b *binary) {
		refusedStrangers(ctx, b, count, refusal, func(Object) string { return frames })
	}
}

// connectWithOldNonce is a good connect of another socket.
func connectWithOldNonce() string {
	return RequestFrame("connect", NewDevice("stranger").Connect(Object{"ts": 1.0, "nonce": oldNonce}, "node", nil))
}

const oldNonce = "AAAAAAAAAAAAAAAAAAAAAAAAAA" // as long as the gateway's

func badSignatures(ctx context.Context, b *binary) {
	old := connectWithOldNonce()
	refusedStrangers(ctx, b, 4000, "DEVICE_AUTH_SIGNATURE_INVALID", func(challenge Object) string {
		return strings.Replace(old, oldNonce, challenge.Text("nonce"), 1)
	})
}

func spentCodes(ctx context.Context, b *binary) {
	code, stranger := b.setupCode(), NewDevice("stranger")
	b.joinOpenClaw("owner", code)
	refusedStrangers(ctx, b, 3000, "AUTH_BOOTSTRAP_TOKEN_INVALID", func(challenge Object) string {
		return RequestFrame("connect", stranger.Connect(challenge, "node", code))
	})
}

func askToPair(conn net.Conn, i int) {
	if socket, err := Upgrade(conn); err == nil {
		_, _ = io.WriteString(socket, RequestFrame("connect", NewDevice(fmt.Sprint("flood-", i)).Connect(socket.Challenge, "node", nil)))
	}
}

func (b *binary) setupCode() Object {
	join, err := discovery.ParseJoinURL(Do(b.Gateway, api.Invite, api.InviteParams{}).URL)
	Check(b.T, err)
	return Object{"bootstrapToken": join.Secret}
}

func (b *binary) joinOpenClaw(name string, code Object) *RawSocket {
	socket, err := Upgrade(narrow(b.Dial().Conn))
	Check(b.T, err)
	_, err = io.WriteString(socket, RequestFrame("connect", NewDevice(name).Connect(socket.Challenge, "node", code)))
	Check(b.T, err)
	welcome, err := socket.Next()
	Equal(b.T, "the welcome", []any{welcome["ok"], err}, []any{true, nil})
	Check(b.T, socket.SetDeadline(time.Time{}))
	return socket
}

// openClawNodes has count nodes each send first, and then again without end unless that is
// empty. They must all still be in at the end.
func openClawNodes(count int, reads bool, first, again string) func(context.Context, *binary) {
	return func(ctx context.Context, b *binary) {
		var sockets []*RawSocket
		for i := range count {
			sockets = append(sockets, b.joinOpenClaw(fmt.Sprint("greedy-", i), b.setupCode()))
		}
		for _, socket := range sockets {
			go func() {
				for _, err := io.WriteString(socket, first); err == nil && again != ""; {
					_, err = io.WriteString(socket, again)
				}
			}()
			if reads {
				go io.Copy(io.Discard, socket.Conn) //nolint:errcheck // It ends with the test.
			}
		}
		<-ctx.Done()
		const others = 2 // the healthy node and the newcomer
		Equal(b.T, "connected nodes", Do(b.Gateway, api.GetStatus, api.None{}).Connected, count+others)
	}
}

func emptyFrames(count int, kind byte) string {
	return strings.Repeat(RawFrame(kind, ""), count)
}
