// Package openclaw is the transport of OpenClaw's WebSocket protocol, versions 3 and 4.
// It is a [bridge.Dialect]: the bridge's port accepts the connection and applies every
// limit, and this package checks signatures and words the messages.
//
// A device opens a node socket, over which it takes commands. A phone also opens an
// operator socket with the same key, for chat. That is the same principal as its node.
package openclaw

import (
	"crypto/rand"
	"io"
	"net"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/transport/bridge"
	"github.com/nodegate/nodegate/pairing"
)

// The versions of the protocol that are served.
const (
	oldestProtocol = 3
	newestProtocol = 4
)

// Phones answers the operator sockets.
type Phones interface {
	bridge.Handler
	// Methods returns the names of those that it answers. Apps hide what is not listed.
	Methods() []string
}

// Transport is what the connections of one gateway share.
type Transport struct {
	Registry *pairing.Registry
	// Name is the gateway's, as apps show it.
	Name    string
	Started time.Time
	// Events gets the events of node sockets.
	Events bridge.Handler
	Phones Phones
}

// Upgrade implements [bridge.Upgrade].
func (t *Transport) Upgrade(wire bridge.Wire, request io.Reader, stream net.Conn) (io.ReadWriteCloser, bridge.Dialect, error) {
	lines, err := accept(request, stream, wire.Filler)
	if err != nil {
		return nil, nil, err
	}
	s := &session{Wire: wire, transport: t, nonce: rand.Text()}
	wire.Send(eventLine("connect.challenge", object{"nonce": s.nonce, "ts": time.Now().UnixMilli()}))
	return lines, s, nil
}

type object = map[string]any
