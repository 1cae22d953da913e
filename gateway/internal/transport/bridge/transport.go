package bridge

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/nodegate/nodegate/frames"
)

const tlsHandshakeRecord = 0x16

// chooseTransport starts TLS if the first bytes ask for it.
func (c *conn) chooseTransport() error {
	first := c.reader.Buffered()
	switch wantsTLS := bytes.HasPrefix(first, []byte{tlsHandshakeRecord}); {
	case wantsTLS && c.server.TLS == nil:
		c.visitor.Refused("", "tls-off", "it began TLS, but bridge.tls.enabled is false")
		c.Close(endExplained)
	case wantsTLS:
		stream := tls.Server(&replayed{Conn: &c.gatherer, unread: bytes.Clone(first)}, c.server.TLS)
		c.reader.Reset(stream)
		if err := stream.Handshake(); err != nil {
			if c.ending.Load() == nil {
				c.visitor.Refused("", "tls-failed", "the TLS handshake failed (%v); if it has pinned another certificate, restore that one", err)
			}
			c.Close(endExplained)
			return err
		}
		c.stream = stream
		c.visitor.StartedTLS()
	case c.server.TLSOnly && isHTTP(first):
		c.refuseHTTP()
	case c.server.TLSOnly:
		c.visitor.Refused("", "tls-only", "it spoke plaintext, but bridge.tls.enabled is true")
		c.dismiss(endExplained, frames.CodeTLSRequired, "this gateway accepts only TLS")
	}
	return nil
}

// replayed is a connection whose first bytes have been looked at.
type replayed struct {
	net.Conn
	unread []byte
}

func (r *replayed) Read(p []byte) (int, error) {
	if r.unread == nil {
		return r.Conn.Read(p)
	}
	n := copy(p, r.unread)
	if r.unread = r.unread[n:]; len(r.unread) == 0 {
		r.unread = nil
	}
	return n, nil
}

var isHTTP = regexp.MustCompile(`^[A-Z]{3,7} \S+ HTTP/`).Match

// refuseHTTP answers in HTTP, so that a browser shows the reason. Closing also
// keeps a web page from smuggling frames in a request's body.
func (c *conn) refuseHTTP() {
	text := "This port speaks the Bridge protocol (JSON lines). WebSocket is off, since openclaw.enabled is false.\n"
	if _, encrypted := c.stream.(*tls.Conn); c.server.TLSOnly && !encrypted {
		text = "This port takes only TLS: connect to it with wss://.\n"
	}
	c.visitor.Refused("", "http", "it sent an HTTP request, and was told: %s", strings.TrimSpace(text))
	c.sayLast(endExplained, fmt.Appendf(nil,
		"HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", len(text), text))
}
