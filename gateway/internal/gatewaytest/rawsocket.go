package gatewaytest

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
)

// UpgradeRequest asks for a WebSocket.
const UpgradeRequest = "GET / HTTP/1.1\r\nHost: gateway\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"

// The first bytes of WebSocket frames.
const (
	TextFrame  = 0x81
	CloseFrame = 0x88
	PingFrame  = 0x89
	PongFrame  = 0x8a
	// FirstFragment begins a message, and Fragment goes on with it. Neither ends it.
	FirstFragment = 0x01
	Fragment      = 0x00
)

// RawFrame returns a client's frame, masked with zeros.
func RawFrame(kind byte, payload string) string {
	header := []byte{kind, 0x80 | byte(min(len(payload), 127))}
	if len(payload) >= 126 {
		header = binary.BigEndian.AppendUint64([]byte{kind, 0xff}, uint64(len(payload)))
	}
	return string(header) + "\x00\x00\x00\x00" + payload
}

// RawSocket is an OpenClaw connection that can send what no WebSocket library would.
type RawSocket struct {
	net.Conn
	Challenge Object
	frames    *bufio.Reader
}

// Upgrade turns a connection into a WebSocket, and reads its challenge.
func Upgrade(conn net.Conn) (*RawSocket, error) {
	s := &RawSocket{Conn: conn, frames: bufio.NewReaderSize(conn, 512)}
	if _, err := io.WriteString(conn, UpgradeRequest); err != nil {
		return nil, err
	}
	if _, err := http.ReadResponse(s.frames, nil); err != nil { //nolint:bodyclose // An upgrade has no body.
		return nil, err
	}
	first, err := s.Next()
	s.Challenge, _ = first["payload"].(map[string]any)
	return s, err
}

// Next returns the next message, which must have one frame and under 64 KiB. A close is
// {"close": status}.
func (s *RawSocket) Next() (message Object, _ error) {
	for {
		var header [4]byte
		if _, err := io.ReadFull(s.frames, header[:2]); err != nil {
			return nil, err
		}
		size := int(header[1])
		if size == 126 {
			if _, err := io.ReadFull(s.frames, header[2:]); err != nil {
				return nil, err
			}
			size = int(binary.BigEndian.Uint16(header[2:]))
		}
		payload := make([]byte, size)
		if _, err := io.ReadFull(s.frames, payload); err != nil {
			return nil, err
		}
		switch header[0] {
		case PongFrame:
		case CloseFrame:
			return Object{"close": fmt.Sprint(binary.BigEndian.Uint16(slices.Concat(payload, []byte{0, 0})))}, nil
		default:
			return message, json.Unmarshal(payload, &message)
		}
	}
}

// RequestFrame returns the frame of a request whose id is its method.
func RequestFrame(method string, params Object) string {
	return RawFrame(TextFrame, JSON(Object{"type": "req", "id": method, "method": method, "params": params}))
}
