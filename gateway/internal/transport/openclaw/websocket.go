package openclaw

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/coder/websocket"
)

// The buffers that an idle connection keeps. Larger messages pass them by.
const (
	readBuffer  = 256
	writeBuffer = 512
)

// accept answers an HTTP request, which must ask for a WebSocket. Reading then calls
// filler for each ping, pong and blank message.
func accept(source io.Reader, stream net.Conn, filler func()) (*messageLines, error) {
	response := &hijackable{stream: abruptEnd{stream}, header: http.Header{}}
	request, err := http.ReadRequest(bufio.NewReader(source))
	switch {
	case err != nil:
		return nil, response.refuse(http.StatusBadRequest, fmt.Errorf("its HTTP request cannot be read: %.200q", err.Error()))
	case !strings.EqualFold(request.Header.Get("Upgrade"), "websocket"):
		return nil, response.refuse(http.StatusBadRequest, errors.New(
			"this port is for nodes, which speak the Bridge protocol (JSON lines) or OpenClaw's WebSocket protocol, and serves no pages"))
	case isFromWebPage(request):
		return nil, response.refuse(http.StatusForbidden, fmt.Errorf("web pages cannot be nodes, and this has the origin %.100q", request.Header.Get("Origin")))
	}
	socket, err := websocket.Accept(response, request, &websocket.AcceptOptions{
		InsecureSkipVerify: true, // The origin is checked above.
		OnPingReceived:     func(context.Context, []byte) bool { filler(); return true },
		OnPongReceived:     func(context.Context, []byte) { filler() },
	})
	if err != nil {
		return nil, response.refuse(http.StatusBadRequest, fmt.Errorf("%.200q", err.Error()))
	}
	socket.SetReadLimit(-1) // The bridge limits lines.
	return &messageLines{socket: socket, filler: filler}, nil
}

// abruptEnd is a connection that never ends with io.EOF. The WebSocket library would
// take that for the end of a message, and so pass on one that was cut off.
type abruptEnd struct{ net.Conn }

func (c abruptEnd) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// isFromWebPage lets through the apps that give this very port as their origin. No page
// can have that, if it is spelled as an address. A name might be a page's that now points here.
func isFromWebPage(request *http.Request) bool {
	if request.Header["Origin"] == nil {
		return false
	}
	origin, err := url.Parse(request.Header.Get("Origin"))
	if err != nil || origin.Host != request.Host {
		return true
	}
	_, err = netip.ParseAddr(origin.Hostname())
	return err != nil && origin.Hostname() != "localhost"
}

// hijackable is the least that the WebSocket library needs of an HTTP server.
type hijackable struct {
	stream net.Conn
	header http.Header
}

func (h *hijackable) Header() http.Header         { return h.header }
func (h *hijackable) WriteHeader(int)             {}
func (h *hijackable) Write(p []byte) (int, error) { return len(p), nil } // refuse says it instead.

func (h *hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	err := h.send(&http.Response{StatusCode: http.StatusSwitchingProtocols, Header: h.header})
	return h.stream, bufio.NewReadWriter(bufio.NewReaderSize(h.stream, readBuffer), bufio.NewWriterSize(h.stream, writeBuffer)), err
}

// refuse tells the client of cause, and returns that.
func (h *hijackable) refuse(status int, cause error) error {
	text := "Refused: " + cause.Error() + ".\n"
	_ = h.send(&http.Response{ // The connection ends either way.
		StatusCode: status, Close: true, ContentLength: int64(len(text)), Body: io.NopCloser(strings.NewReader(text)),
		Header: http.Header{"Content-Type": {"text/plain"}, "X-Content-Type-Options": {"nosniff"}},
	})
	return cause
}

func (h *hijackable) send(response *http.Response) error {
	var whole bytes.Buffer
	response.ProtoMajor, response.ProtoMinor = 1, 1
	_ = response.Write(&whole) // A Buffer takes everything.
	_, err := h.stream.Write(whole.Bytes())
	return err
}

// messageLines shows a WebSocket as a stream with one message on each line. Text and binary
// messages are read alike, since Apple's apps send binary ones, and text is written.
type messageLines struct {
	socket *websocket.Conn
	filler func()

	// failure is that of an earlier Read. The library would read on after some.
	failure error
	// hasText is set once the current message has more than white space.
	hasText bool
	reading io.Reader // nil between messages
	// ended is set if the newline of the last message did not fit the last Read.
	ended   bool
	writing io.WriteCloser // nil between messages
}

// Read returns a short message and its newline in one call.
func (m *messageLines) Read(p []byte) (n int, err error) {
	if m.failure != nil {
		return 0, m.failure
	}
	if m.reading == nil && !m.ended {
		_, m.reading, err = m.socket.Reader(context.Background())
	}
	for n < len(p) && !m.ended && err == nil {
		var more int
		more, err = m.reading.Read(p[n:])
		n += more
		if err == io.EOF { //nolint:errorlint // One that is wrapped is the connection's end, not the message's.
			m.reading, m.ended, err = nil, true, nil
		}
	}
	for rest := p[:n]; ; {
		i := bytes.IndexByte(rest, '\n')
		if i < 0 {
			break
		}
		rest[i], rest = ' ', rest[i:] // In JSON a line feed can only be white space.
	}
	m.hasText = m.hasText || len(bytes.TrimSpace(p[:n])) > 0
	if m.ended && n < len(p) {
		if !m.hasText {
			m.filler()
		}
		p[n], m.ended, m.hasText = '\n', false, false
		n++
	}
	m.failure = asEnd(err)
	return n, m.failure
}

// Close must be called even if the connection is gone. Until then the library's
// finalizer keeps the socket, and all that it refers to, from being collected.
func (m *messageLines) Close() error { return m.socket.CloseNow() }

// asEnd takes a close frame for an orderly end.
func asEnd(err error) error {
	if websocket.CloseStatus(err) != -1 {
		return io.EOF
	}
	return err
}

// closeLine returns what makes Write close the WebSocket. Being a line, it stays behind
// all that was queued before it.
func closeLine(status websocket.StatusCode, reason string) []byte {
	return fmt.Appendf(nil, "%d %s\n", status, reason)
}

// Write takes lines that may be cut anywhere.
func (m *messageLines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		text, whole := bytes.CutSuffix(piece, []byte("\n"))
		if err := m.writePiece(text, whole); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (m *messageLines) writePiece(text []byte, endsLine bool) (err error) {
	if m.writing == nil {
		if !bytes.HasPrefix(text, []byte("{")) {
			number, reason, _ := strings.Cut(string(text), " ")
			status, _ := strconv.Atoi(number) // It is from closeLine.
			return m.socket.Close(websocket.StatusCode(status), reason)
		}
		if endsLine {
			return m.socket.Write(context.Background(), websocket.MessageText, text)
		}
		if m.writing, err = m.socket.Writer(context.Background(), websocket.MessageText); err != nil {
			return err
		}
	}
	if _, err := m.writing.Write(text); err != nil || !endsLine {
		return err
	}
	err = m.writing.Close()
	m.writing = nil
	return err
}
