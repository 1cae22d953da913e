package gatewaytest

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
)

// Device is an OpenClaw client's key, and what it says of itself.
type Device struct {
	ID, ClientID, Platform string
	Commands               []string
	// SignsV2 and SendsBinary are as Apple's apps do.
	SignsV2, SendsBinary bool
	TLS                  bool

	key ed25519.PrivateKey
}

// NewDevice returns a host whose key follows from its name.
func NewDevice(name string, commands ...string) *Device {
	seed := sha256.Sum256([]byte(name))
	key := ed25519.NewKeyFromSeed(seed[:])
	id := sha256.Sum256(key.Public().(ed25519.PublicKey))
	return &Device{ID: hex.EncodeToString(id[:]), ClientID: "node-host", Platform: "Linux", Commands: commands, key: key}
}

// Connect returns the signed params of a connect that answers a challenge.
func (d *Device) Connect(challenge Object, role string, auth Object, scopes ...string) Object {
	mode := map[string]string{"node": "node", "operator": "ui"}[role]
	token := cmp.Or(auth.Text("token"), auth.Text("deviceToken"), auth.Text("bootstrapToken"))
	signed := fmt.Sprintf("%s|%s|%s|%s|%s|%.0f|%s|%s", d.ID, d.ClientID, mode, role, strings.Join(scopes, ","), challenge["ts"], token, challenge["nonce"])
	text := "v3|" + signed + "|" + strings.ToLower(d.Platform) + "|"
	if d.SignsV2 {
		text = "v2|" + signed
	}
	encode := base64.RawURLEncoding.EncodeToString
	return Object{
		"minProtocol": 3, "maxProtocol": 4, "role": role, "scopes": scopes, "commands": d.Commands, "auth": auth,
		"client": Object{"id": d.ClientID, "mode": mode, "displayName": "claw-" + d.ID[:4], "version": "2026.9.6", "platform": d.Platform},
		"device": Object{
			"id": d.ID, "publicKey": encode(d.key.Public().(ed25519.PublicKey)), "signature": encode(ed25519.Sign(d.key, []byte(text))),
			"signedAt": challenge["ts"], "nonce": challenge["nonce"],
		},
	}
}

// Socket is one connection in OpenClaw's protocol.
type Socket struct {
	*websocket.Conn
	T         testing.TB
	Device    *Device
	Challenge Object

	skipped []Object
	calls   int
}

// Open opens a socket, and reads its challenge.
func (d *Device) Open(t testing.TB, address string) *Socket {
	t.Helper()
	url, transport := "ws://"+address, &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // It is a test's own gateway.
	if d.TLS {
		url = "wss://" + address
	}
	conn, _, err := websocket.Dial(t.Context(), url, &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}}) //nolint:bodyclose // Dial does.
	Check(t, err)
	conn.SetReadLimit(25 << 20)
	t.Cleanup(func() { _ = conn.CloseNow() })
	s := &Socket{Conn: conn, T: t, Device: d}
	s.Challenge = s.AwaitEvent("connect.challenge")
	return s
}

// Enter opens a socket and connects. It returns the response, which may be a refusal.
func (d *Device) Enter(t testing.TB, address, role string, auth Object, scopes ...string) (*Socket, Object) {
	t.Helper()
	s := d.Open(t, address)
	return s, s.Request("connect", d.Connect(s.Challenge, role, auth, scopes...))
}

// Send sends a message.
func (s *Socket) Send(frame any) {
	s.T.Helper()
	kind := websocket.MessageText
	if s.Device.SendsBinary {
		kind = websocket.MessageBinary
	}
	Check(s.T, s.Write(s.T.Context(), kind, []byte(JSON(frame))))
}

// Next returns the next message, or why there is none. Android reads only text.
func (s *Socket) Next() (frame Object, _ error) {
	ctx, cancel := context.WithTimeout(s.T.Context(), Patience)
	defer cancel()
	kind, text, err := s.Read(ctx)
	if err != nil {
		return nil, err
	}
	if kind != websocket.MessageText {
		return nil, fmt.Errorf("a binary message: %.200q", text)
	}
	return frame, json.Unmarshal(text, &frame)
}

// Await returns the first message that matches, and keeps the others for later.
func (s *Socket) Await(what string, matches func(Object) bool) Object {
	s.T.Helper()
	for i, frame := range s.skipped {
		if matches(frame) {
			s.skipped = append(s.skipped[:i:i], s.skipped[i+1:]...)
			return frame
		}
	}
	for {
		frame, err := s.Next()
		if err != nil {
			s.T.Fatalf("waiting for %s: %v, after %.2000s", what, err, fmt.Sprint(s.skipped))
		}
		if matches(frame) {
			return frame
		}
		s.skipped = append(s.skipped, frame)
	}
}

// AwaitEvent returns the payload of the first event of that name.
func (s *Socket) AwaitEvent(name string) Object {
	s.T.Helper()
	return s.Await(name, func(frame Object) bool { return frame["event"] == name })["payload"].(map[string]any)
}

// Request returns the whole response to a request.
func (s *Socket) Request(method string, params Object) Object {
	s.T.Helper()
	s.calls++
	id := fmt.Sprint(s.calls)
	s.Send(Object{"type": "req", "id": id, "method": method, "params": params})
	return s.Await("the answer to "+method, func(frame Object) bool { return frame["type"] == "res" && frame["id"] == id })
}

// Answer sends the result of an invoke, which has "payloadJSON", "payload" or "error".
func (s *Socket) Answer(invoke, result Object) {
	s.T.Helper()
	params := Object{"id": invoke["id"], "nodeId": invoke["nodeId"], "ok": result["error"] == nil}
	maps.Copy(params, result)
	Equal(s.T, "the result was taken", s.Request("node.invoke.result", params)["ok"], any(true))
}

// AwaitClose returns the status with which the gateway closes the socket, or -1.
func (s *Socket) AwaitClose() websocket.StatusCode {
	for {
		if _, err := s.Next(); err != nil {
			return websocket.CloseStatus(err)
		}
	}
}
