//go:build netns && soak

package cli

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// The peers here share their cores with the gateway that is being timed. So they
// send bytes that were built once, and look only at the start of a line.

// resultOf returns the payloadJSON member of a result that is a string of size bytes.
func resultOf(size int) []byte {
	return slices.Concat([]byte(`"\"`), bytes.Repeat([]byte("QUJD"), size/4), []byte(`\""`))
}

func requestLine(method string, params Object) []byte {
	return fmt.Appendln(nil, Object{"type": "req", "id": "1", "method": method, "paramsJSON": params.String()})
}

func eventLine(name string, payload Object) []byte {
	return fmt.Appendln(nil, Object{"type": "event", "event": name, "payloadJSON": payload.String()})
}

func invokeOf(node, command string) []byte {
	return []byte(Object{"node": node, "command": command}.String())
}

// eachLine passes the start of each line to use, until that returns false or source ends.
func eachLine(source io.Reader, use func(start []byte) bool) {
	lines := bufio.NewReaderSize(source, 64<<10)
	for atStart := true; ; {
		piece, more, err := lines.ReadLine()
		if err != nil || atStart && !use(piece[:min(len(piece), 512)]) {
			return
		}
		atStart = !more
	}
}

var invokeStart = regexp.MustCompile(`^\{"type":"invoke","id":("[^"]+"),"command":"([^"]+)"`)

// answer answers a line if it is an invoke, and reports whether it was.
func answer(node io.Writer, line []byte, results map[string][]byte) bool {
	invoke := invokeStart.FindSubmatch(line)
	if invoke == nil {
		return false
	}
	head := fmt.Appendf(nil, `{"type":"invoke-res","id":%s,"ok":true,"payloadJSON":`, invoke[1])
	_, _ = (&net.Buffers{head, results[string(invoke[2])], []byte("}\n")}).WriteTo(node) // Its caller will notice.
	return true
}

// join connects a node whose socket is then used directly.
func (b *binary) join(id string, commands ...string) net.Conn {
	socket := b.Connect(id, commands...).Conn
	Check(b.T, socket.SetDeadline(time.Time{}))
	return socket
}

// answering connects a node that gives each command its result until the test ends.
func (b *binary) answering(id string, results map[string][]byte) {
	var commands []string
	for command := range results {
		commands = append(commands, command)
	}
	node := b.join(id, commands...)
	go answerAll(node, node, results)
}

func answerAll(source io.Reader, node io.Writer, results map[string][]byte) {
	eachLine(source, func(line []byte) bool {
		answer(node, line, results)
		return true
	})
}

// flood sends lines as fast as the gateway takes them, until ctx ends. It returns
// how many of the lines that came back hold the mark.
func flood(ctx context.Context, node net.Conn, lines []byte, mark string) (marked int) {
	context.AfterFunc(ctx, func() { _ = node.Close() })
	go func() {
		for err := error(nil); err == nil; {
			_, err = node.Write(lines)
		}
	}()
	eachLine(node, func(line []byte) bool {
		if bytes.Contains(line, []byte(mark)) {
			marked++
		}
		return true
	})
	return marked
}

// floodUnanswered is flood for a line that gets no answer. It returns how many the
// gateway has certainly taken.
func floodUnanswered(ctx context.Context, node net.Conn, line []byte) int {
	const batch = 50
	return batch * flood(ctx, node, append(bytes.Repeat(line, batch), `{"type":"ping","id":"1"}`+"\n"...), `"pong"`)
}

// slowReader reads no more than perSecond bytes a second.
type slowReader struct {
	io.Reader
	perSecond int
	due       time.Time
}

func (r *slowReader) Read(p []byte) (int, error) {
	const slack = 20 * time.Millisecond // Sleeps overshoot.
	time.Sleep(time.Until(r.due))
	n, err := r.Reader.Read(p)
	if earliest := time.Now().Add(-slack); r.due.Before(earliest) {
		r.due = earliest
	}
	r.due = r.due.Add(time.Duration(n) * time.Second / time.Duration(r.perSecond))
	return n, err
}

// narrow keeps the kernel from reading megabytes on behalf of a slow peer.
func narrow(socket net.Conn) net.Conn {
	_ = socket.(*net.TCPConn).SetReadBuffer(128 << 10) // The default only makes the test milder.
	return socket
}

// caller is a device with a token for the control port.
type caller struct {
	url, token string
	client     *http.Client
}

func (b *binary) caller(device string, scopes ...string) *caller {
	transport := new(http.Transport)
	b.T.Cleanup(transport.CloseIdleConnections)
	return &caller{url: b.Status.Control + "/api/", token: b.Token(device, scopes...), client: &http.Client{Transport: transport}}
}

// open begins an operation, and returns its answer unread.
func (c *caller) open(ctx context.Context, operation string, params []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+operation, bytes.NewReader(params))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body) // The status says enough without it.
		return nil, fmt.Errorf("%s: %s: %s", operation, response.Status, text)
	}
	return response.Body, nil
}

// call runs an operation, and returns the length of its answer.
func (c *caller) call(ctx context.Context, operation string, params []byte) (int64, error) {
	body, err := c.open(ctx, operation, params)
	if err != nil {
		return 0, err
	}
	defer body.Close()
	return io.Copy(io.Discard, body)
}

// awaitReceiving waits until the gateway has about that much of a node's unfinished line.
func (b *binary) awaitReceiving(id string, size int64) {
	Eventually(b.T, "a part of "+id+"'s line has arrived", func() bool {
		return Do(b.Gateway, api.Describe, api.NodeParams{Node: id}).Receiving > size*9/10
	})
}

// unsentMiB returns how much the kernel holds for the peers of the control port. It
// is not resident, but counts against a cgroup's cap.
func (b *binary) unsentMiB() int {
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", b.Process.Pid))
	Check(b.T, err)
	port := netip.MustParseAddrPort(hostOf(b, b.Status.Control)).Port()
	var sum int64
	for _, socket := range regexp.MustCompile(fmt.Sprintf(`: \w+:%04X \S+ \w+ (\w+):`, port)).FindAllSubmatch(table, -1) {
		queued, err := strconv.ParseInt(string(socket[1]), 16, 64)
		Check(b.T, err)
		sum += queued
	}
	return int(sum >> 20)
}

// timings are how long each of several tries took.
type timings []time.Duration

func (d timings) percentile(p int) time.Duration {
	return slices.Sorted(slices.Values(d))[len(d)*p/100].Round(10 * time.Microsecond)
}

func (d timings) String() string {
	return fmt.Sprintf("median %v, p99 %v, of %d", d.percentile(50), d.percentile(99), len(d))
}
