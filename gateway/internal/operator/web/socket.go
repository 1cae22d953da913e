package web

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/operator/control"
	"github.com/nodegate/nodegate/pairing"
)

const (
	maxMessage = 8 << 20
	// maxDiscard is how much of an oversized message is skipped to get past it.
	maxDiscard   = 256 << 20
	pingInterval = 30 * time.Second
	maxUnheard   = 2 // pings
	stallTime    = 30 * time.Second
)

// socket is one WebSocket. Each of its calls has a goroutine, which writes its
// own frames, so a client that does not read holds up nobody but itself.
type socket struct {
	control *control.Control
	conn    *websocket.Conn
	origin  pairing.Origin
	end     context.CancelCauseFunc
	expiry  *time.Timer
	unheard atomic.Int32
	running sync.WaitGroup

	caller access.Principal // owned by the reading goroutine

	mu    sync.Mutex
	calls map[peerjson.ID]*call
}

func (s *server) serveSocket(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Get("deviceId") == "" {
		control.Fail(w, fault.New(fault.CodeUnauthorized, "the parameter deviceId is required"))
		return
	}
	caller, refusal := s.Control.Authenticate(cmp.Or(bearer(r), query.Get("token")), query.Get("deviceId"), originOf(r))
	// A browser cannot read the answer to an upgrade, and has something to do here.
	if refusal != nil && refusal.Code != fault.CodeDeviceNotTrusted {
		control.Fail(w, refusal)
		return
	}
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}) // ServeHTTP has checked the origin.
	if err != nil {
		return // Accept has answered.
	}
	conn.SetReadLimit(maxDiscard)
	ws := &socket{control: s.Control, conn: conn, origin: originOf(r), caller: caller, calls: map[peerjson.ID]*call{}}
	if refusal != nil {
		ws.close(refusal)
		return
	}
	ws.serve(r.Context())
}

func (s *socket) serve(ctx context.Context) {
	ctx, s.end = s.control.WhileTrusted(ctx, s.caller)
	s.expiry = time.AfterFunc(time.Until(s.caller.Token().Expires), func() { s.end(access.TokenExpired()) })
	defer s.expiry.Stop()
	defer s.running.Wait()
	s.running.Go(func() { s.end(s.read(ctx)) })

	tick := time.NewTicker(pingInterval)
	defer tick.Stop()
	for ctx.Err() == nil {
		select {
		case <-tick.C:
			if s.unheard.Add(1) > maxUnheard {
				s.end(errors.New("pings were not answered"))
			}
			s.running.Go(func() { _ = s.send(object{"type": "ping"}) })
		case <-ctx.Done():
		}
	}
	s.end(nil)
	s.close(fault.From(context.Cause(ctx)))
}

// close says why, unless the client does not take that within a second.
func (s *socket) close(why *fault.Error) {
	impatient := time.AfterFunc(time.Second, func() { _ = s.conn.CloseNow() })
	defer impatient.Stop()
	s.fail("", why)
	status := websocket.StatusPolicyViolation
	if why.Code == fault.CodeUnavailable {
		status = websocket.StatusGoingAway
	}
	_ = s.conn.Close(status, string(why.Code))
}

func (s *socket) read(ctx context.Context) error {
	for {
		// An ended context would cut the connection before its last frame.
		_, reader, err := s.conn.Reader(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		message, err := io.ReadAll(io.LimitReader(reader, maxMessage+1))
		if err == nil && len(message) > maxMessage {
			s.fail(peerjson.ID(gjson.GetBytes(message[:1<<10], "id").String()), fault.New(fault.CodeTooLarge, "a message may have 8 MiB"))
			_, err = io.Copy(io.Discard, reader)
		} else if err == nil && ctx.Err() == nil {
			s.unheard.Store(0)
			s.dispatch(ctx, message)
		}
		if err != nil {
			return err
		}
	}
}

type object = map[string]any

func (s *socket) fail(id peerjson.ID, why *fault.Error) {
	_ = s.send(struct { // A failed write ends the socket.
		Type string      `json:"type"`
		ID   peerjson.ID `json:"id,omitempty"`
		*api.Error
	}{"error", id, control.WireError(why)})
}

func (s *socket) send(frame any) error {
	parts, err := api.Encode(frame)
	if err != nil {
		return err
	}
	return s.write(parts...)
}

// write sends parts as one message, and cuts off a client that stops reading.
func (s *socket) write(parts ...[]byte) error {
	ctx := context.Background()
	stalled := time.AfterFunc(stallTime, func() { _ = s.conn.CloseNow() })
	defer stalled.Stop()
	if size := api.Size(parts); size <= 1<<20 {
		return s.conn.Write(ctx, websocket.MessageText, slices.Concat(parts...))
	}
	message, err := s.conn.Writer(ctx, websocket.MessageText)
	if err != nil {
		return err
	}
	return cmp.Or(api.WriteParts(message, parts, func() { stalled.Reset(stallTime) }), message.Close())
}
