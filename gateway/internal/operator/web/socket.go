package web

import (
	"bytes"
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

	"github.com/go-json-experiment/json"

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
	if refusal == nil {
		done, ok := vouch(w, r, caller)
		if !ok {
			return
		}
		defer done()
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
		if websocket.CloseStatus(err) != -1 {
			return errors.New("the caller closed its connection")
		}
		if err != nil {
			return err
		}
		if err := s.take(ctx, reader); err != nil {
			return err
		}
	}
}

// take reads one message and acts on it. Its memory counts against the caller
// until the call that it begins, if any, has ended.
func (s *socket) take(ctx context.Context, reader io.Reader) error {
	held, release := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, release)()
	message, err := s.control.ReadParams(held, s.caller, reader, maxMessage)
	if errors.Is(err, control.ErrTooLarge) {
		release()
		s.fail(peerjson.ID(gjson.GetBytes(message, "id").String()), fault.New(fault.CodeTooLarge, "a message may have 8 MiB"))
		_, err = io.Copy(io.Discard, reader)
		return err
	}
	if err != nil || ctx.Err() != nil {
		release()
		return err
	}
	s.unheard.Store(0)
	s.dispatch(ctx, message, release)
	return nil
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
	text, err := json.Marshal(frame, peerjson.Lenient)
	if err != nil {
		return err
	}
	return s.write(nil, control.Encoded{Head: text}, nil)
}

// write sends a result between two texts as one message, and cuts off a client that
// stops reading.
func (s *socket) write(before []byte, result control.Encoded, after []byte) error {
	ctx := context.Background()
	stalled := time.AfterFunc(stallTime, func() { _ = s.conn.CloseNow() })
	defer stalled.Stop()
	result.Head, result.Tail = slices.Concat(before, result.Head), slices.Concat(result.Tail, after)
	if result.Size() <= control.PieceSize {
		whole := bytes.NewBuffer(make([]byte, 0, result.Size()))
		if err := result.Write(whole, func() {}); err != nil {
			return err
		}
		return s.conn.Write(ctx, websocket.MessageText, whole.Bytes())
	}
	message, err := s.conn.Writer(ctx, websocket.MessageText)
	if err != nil {
		return err
	}
	if err := result.Write(message, func() { stalled.Reset(stallTime) }); err != nil {
		return errors.Join(err, s.conn.CloseNow())
	}
	return message.Close()
}
