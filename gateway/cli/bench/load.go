package bench

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// node is one connection of the load.
type node struct {
	net.Conn
	socket *net.TCPConn
	lines  *bufio.Reader
	binary bool
}

func connect(ctx context.Context, p peer, address string, index int) (*node, error) {
	socket, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	n := &node{Conn: socket, socket: socket.(*net.TCPConn), lines: bufio.NewReaderSize(socket, 4096), binary: p.binary}
	err = n.SetDeadline(time.Now().Add(10 * time.Minute))
	if p.banner {
		err = errors.Join(err, n.expect([]string{"INFO"}))
	}
	if p.tls {
		n.Conn = tls.Client(socket, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // It is load, and holds no secret of worth.
		n.lines.Reset(n.Conn)
	}
	if err = errors.Join(err, n.do(p.hello(index))); err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

// close resets the connection, so that no port is left waiting.
func (n *node) close() {
	if n != nil {
		_, _ = n.socket.SetLinger(0), n.socket.Close()
	}
}

func closeAll(nodes []*node) {
	for _, n := range nodes {
		n.close()
	}
}

func (n *node) do(e exchange) error {
	if _, err := io.WriteString(n, e.send); err != nil {
		return err
	}
	return n.expect(e.expect)
}

func (n *node) expect(starts []string) error {
	for _, start := range starts {
		line, err := n.readAnswer(len(start))
		if err != nil {
			return err
		}
		if len(line) < len(start) || string(line[:len(start)]) != start {
			return fmt.Errorf("got %.200q, want %q", line, start)
		}
	}
	return nil
}

// readAnswer reads a line or, from a binary server, a packet of the given size.
func (n *node) readAnswer(size int) ([]byte, error) {
	if !n.binary {
		return n.readLine()
	}
	packet, err := n.lines.Peek(size)
	_, _ = n.lines.Discard(len(packet)) // They are buffered.
	return packet, err
}

// readLine answers the server's pings on the way.
func (n *node) readLine() ([]byte, error) {
	for {
		line, err := n.lines.ReadSlice('\n')
		switch {
		case err != nil:
			return nil, err
		case bytes.HasPrefix(line, []byte("PING")):
			_, err = io.WriteString(n, "PONG\r\n")
		case bytes.HasPrefix(line, []byte(`{"type":"ping"`)) && !bytes.HasSuffix(line, []byte(`"id":"1"}`+"\n")): // Not our own, echoed.
			_, err = n.Write(bytes.Replace(line, []byte("ping"), []byte("pong"), 1))
		case bytes.HasPrefix(line, []byte(`{"type":"res","id":"set"`)):
		default:
			return line, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// storm connects count nodes, at most inFlight at a time.
func storm(ctx context.Context, p peer, address string, count, inFlight int) ([]*node, time.Duration, error) {
	nodes := make([]*node, count)
	var next atomic.Int64
	var group errgroup.Group
	began := time.Now()
	for range min(inFlight, count) {
		group.Go(func() (err error) {
			for i := int(next.Add(1) - 1); i < count && err == nil; i = int(next.Add(1) - 1) {
				nodes[i], err = connect(ctx, p, address, i)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		closeAll(nodes)
		return nil, 0, fmt.Errorf("connecting to %s: %w", p.name, err)
	}
	return nodes, time.Since(began), nil
}

// timeEach repeats work while keepOn holds, and returns how long each took.
func timeEach(keepOn func() bool, work func() error) (times []time.Duration, err error) {
	for first := true; err == nil && (first || keepOn()); first = false {
		began := time.Now()
		err = work()
		times = append(times, time.Since(began))
	}
	return times, err
}

func during(d time.Duration) func() bool {
	end := time.Now().Add(d)
	return func() bool { return time.Now().Before(end) }
}

// rate returns the requests a second when each node keeps depth in flight.
func rate(p peer, nodes []*node, depth int, d time.Duration) (float64, error) {
	var done atomic.Int64
	var group errgroup.Group
	began, keepOn := time.Now(), during(d)
	for i, n := range nodes {
		one := p.request(i)
		batch := exchange{strings.Repeat(one.send, depth), slices.Repeat(one.expect, depth)}
		group.Go(func() (err error) {
			for ; err == nil && keepOn(); done.Add(int64(depth)) {
				err = n.do(batch)
			}
			return err
		})
	}
	err := group.Wait()
	return float64(done.Load()) / time.Since(began).Seconds(), err
}

// fanOut returns how long one node's message takes to reach them all.
func fanOut(p peer, nodes []*node) (time.Duration, error) {
	var group errgroup.Group
	for _, n := range nodes {
		group.Go(func() error { return n.expect(p.broadcast.expect) })
	}
	time.Sleep(300 * time.Millisecond) // Until all are waiting.
	began := time.Now()
	_, err := io.WriteString(nodes[0], p.broadcast.send)
	err = errors.Join(err, group.Wait())
	return time.Since(began), err
}

// idle lets the nodes do nothing but answer pings.
func idle(nodes []*node, d time.Duration) error {
	var group errgroup.Group
	end := time.Now().Add(d)
	for _, n := range nodes {
		group.Go(func() error {
			_ = n.SetReadDeadline(end) // The read reports a closed connection.
			if line, err := n.readLine(); !errors.Is(err, os.ErrDeadlineExceeded) {
				return fmt.Errorf("an idle node got %q, %v", line, err) //nolint:errorlint // It may be nil.
			}
			return n.SetReadDeadline(time.Now().Add(10 * time.Minute))
		})
	}
	return group.Wait()
}
