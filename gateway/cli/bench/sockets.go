package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/pairing"
)

// controlPort is a way into a running gateway for the bearer of a JWT.
type controlPort struct{ url, token string }

func (h *gatewayHome) controlPort(ctx context.Context) (controlPort, error) {
	operator := api.Local(h.home.Socket())
	defer operator.Close()
	status, err := api.GetStatus.Call(ctx, operator, api.None{})
	token, tokenErr := api.IssueToken.Call(ctx, operator, api.TokenParams{DeviceID: "bench", Scopes: pairing.DeviceScopes(), Trust: true})
	return controlPort{status.Control, token.Token}, errors.Join(err, tokenErr)
}

type socket struct{ *websocket.Conn }

func (p controlPort) dial(ctx context.Context) (socket, error) {
	conn, _, err := websocket.Dial(ctx, p.url+"/bridge?deviceId=bench&token="+p.token, nil) //nolint:bodyclose // Dial does.
	if err == nil {
		conn.SetReadLimit(-1)
	}
	return socket{conn}, err
}

func (s socket) close() { _ = s.CloseNow() }

// exchange sends a frame unless that is empty, and returns the next.
func (s socket) exchange(ctx context.Context, frame string) (gjson.Result, error) {
	if frame != "" {
		if err := s.Write(ctx, websocket.MessageText, []byte(frame)); err != nil {
			return gjson.Result{}, err
		}
	}
	_, text, err := s.Read(ctx)
	switch next := gjson.ParseBytes(text); next.Get("type").Str {
	case "ping":
		return s.exchange(ctx, `{"type":"pong"}`)
	case "error":
		return next, fmt.Errorf("the gateway said %.300s", text)
	default:
		return next, err
	}
}

func (s socket) query(ctx context.Context, session string, onFirst func()) error {
	frame, err := s.exchange(ctx, `{"type":"query","id":"q","sessionId":"`+session+`","messages":[{"role":"user","content":"Hello"}]}`)
	for onFirst(); err == nil && frame.Get("type").Str != "done"; {
		frame, err = s.exchange(ctx, "")
	}
	return err
}

func (b *bench) sockets(ctx context.Context) error {
	m := startModel()
	defer m.Close()
	home, err := b.newHome(ctx, 0, m.env()...)
	if err != nil {
		return err
	}
	return inTurn(ctx, b.rounds, []peer{home.peer()}, func(peer, *server) error {
		port, err := home.controlPort(ctx)
		if err != nil {
			return err
		}
		asker, err := port.dial(ctx)
		if err != nil {
			return err
		}
		defer asker.close()
		m.replyWith(1, 0)
		for i := 0; i < 50 && err == nil; i++ {
			began := time.Now()
			err = asker.query(ctx, "first", func() { b.report.addTime(ours, "WebSocket: from a query to its first token", time.Since(began)) })
		}
		return cmp.Or(err, b.measureWatchers(ctx, port, m, asker))
	})
}

// measureWatchers fails if any watcher's deltas do not add up to the reply.
func (b *bench) measureWatchers(ctx context.Context, port controlPort, m *model, asker socket) error {
	const watchers, tokens = 1000, 500
	var want strings.Builder
	for i := range int64(tokens) {
		want.WriteString(token(i))
	}
	var group errgroup.Group
	for range watchers {
		watcher, err := port.dial(ctx)
		if err != nil {
			return err
		}
		defer watcher.close()
		if _, err := watcher.exchange(ctx, `{"type":"subscribe","id":"s","sessionId":"watched"}`); err != nil {
			return err
		}
		group.Go(func() (err error) {
			var text string
			for event := (gjson.Result{}); err == nil && event.Get("payload.state").Str != "final"; text += event.Get("payload.delta").Str {
				event, err = watcher.exchange(ctx, "")
			}
			if err == nil && text != want.String() {
				err = errors.New("a watcher's deltas were lost or reordered")
			}
			return err
		})
	}
	m.replyWith(tokens, time.Second)
	began := time.Now()
	err := errors.Join(asker.query(ctx, "watched", func() {}), group.Wait())
	b.report.addTime(ours, "WebSocket: 1000 watchers have all of a 1 s reply, in order", time.Since(began))
	return err
}
