package client

import (
	"context"
	"net"
)

const (
	MaxQueuedInvokes = maxQueuedInvokes
	BlindQueueTime   = blindQueueTime
	WriteChunk       = writeChunk
)

var WriteEscaped = writeEscaped

// ServeConn serves one connection, which can be a pipe in a synctest bubble.
func (n *Node) ServeConn(ctx context.Context, conn net.Conn) error {
	return n.serve(ctx, newSession(conn, "pipe"))
}

func (n *Node) WaitForHandlers() { n.scheduler.wait() }
