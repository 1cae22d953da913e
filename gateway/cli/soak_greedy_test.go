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
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// A greedyPeer gets ready, and returns its work.
type greedyPeer func(*binary) greed

// greed takes all that it can until ctx ends, and returns how much that was.
type greed func(ctx context.Context) int

// together runs count functions at once, and adds up what they return.
func together(count int, each func(i int) int) int {
	var sum atomic.Int64
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() { sum.Add(int64(each(i))) })
	}
	all.Wait()
	return int(sum.Load())
}

// mustLast fails the test if something has ended before ctx.
func mustLast(ctx context.Context, b *binary, what string, err error) {
	if ctx.Err() == nil {
		b.T.Errorf("%s was ended: %v", what, err)
	}
}

func hoarder(b *binary) greed {
	n := b.Connect("hoarder")
	n.Say("node-hoarder", "hello")
	Check(b.T, n.SetDeadline(time.Time{}))
	line := requestLine("chat.inject", Object{"sessionKey": "node-hoarder", "message": strings.Repeat("x", 490_000)})
	return func(ctx context.Context) int { return flood(ctx, n.Conn, line, "messageId") }
}

func slowCaller(b *binary) greed {
	b.answering("camcorder", map[string][]byte{"clip": resultOf(60e6)})
	c := b.caller("slow-caller", "execute")
	return func(ctx context.Context) (read int) {
		for ctx.Err() == nil {
			body, err := c.open(ctx, "nodes.invoke", invokeOf("camcorder", "clip"))
			if err == nil {
				var n int64
				n, err = io.Copy(io.Discard, &slowReader{Reader: body, perSecond: 500_000})
				read += int(n)
				_ = body.Close()
			}
			if err != nil {
				mustLast(ctx, b, "the slow caller's result", err)
				break
			}
		}
		return read
	}
}

// leaveUnread opens count answers and reads none. It returns how many began.
func leaveUnread(ctx context.Context, b *binary, c *caller, count int, operation string, params []byte) int {
	return together(count, func(int) int {
		body, err := c.open(ctx, operation, params)
		if err != nil {
			b.T.Errorf("an answer that was to be left unread never began: %v", err)
			return 0
		}
		defer body.Close()
		<-ctx.Done()
		return 1
	})
}

func absentCallers(b *binary) greed {
	b.answering("camera", map[string][]byte{"photo": resultOf(7 << 20)})
	c := b.caller("absent-caller", "execute")
	return func(ctx context.Context) int {
		return leaveUnread(ctx, b, c, 20, "nodes.invoke", invokeOf("camera", "photo"))
	}
}

func trickler(b *binary) greed {
	n, start := b.Connect("trickler", "clip"), resultOf(10 << 20)[:9<<20]
	return func(ctx context.Context) int {
		defer n.Close()
		b.Invoke(api.InvokeParams{Node: "trickler", Command: "clip", TimeoutMs: time.Hour.Milliseconds()})
		invoke := n.Await("an invoke", func(frame Object) bool { return frame["type"] == "invoke" })
		_, err := fmt.Fprintf(n, `{"type":"invoke-res","id":%q,"ok":true,"payloadJSON":%s`, invoke["id"], start)
		for err == nil && sleep(ctx, 5*time.Second) {
			_, err = io.WriteString(n, "A")
		}
		return int(Do(b.Gateway, api.Describe, api.NodeParams{Node: "trickler"}).Receiving)
	}
}

func intruder(b *binary) greed {
	node, line := b.join("intruder"), eventLine("agent.request", Object{"sessionKey": "node-healthy", "message": "hello"})
	return func(ctx context.Context) int { return floodUnanswered(ctx, node, line) }
}

func bulkSender(b *binary) greed {
	node, c := narrow(b.join("display", "show")), b.caller("bulk-sender", "execute")
	go answerAll(&slowReader{Reader: node, perSecond: 10e6}, node, map[string][]byte{"show": resultOf(0)})
	params := []byte(Object{"node": "display", "command": "show", "params": Object{"image": strings.Repeat("x", 1<<20)}}.String())
	return func(ctx context.Context) (delivered int) {
		for sleep(ctx, 100*time.Millisecond) {
			delivered += together(30, func(int) int {
				if _, err := c.call(b.T.Context(), "nodes.invoke", params); err != nil {
					b.T.Errorf("an invoke of 1 MiB failed: %v", err)
					return 0
				}
				return 1
			})
		}
		return delivered
	}
}

func broadcaster(b *binary) greed {
	var words []string
	for i := range 32 {
		words = append(words, strings.Repeat(string(rune('😀'+i)), 64))
	}
	node, line := b.join("broadcaster"), requestLine("voicewake.set", Object{"triggers": words})
	listener := narrow(b.join("listener"))
	return func(ctx context.Context) (heard int) {
		go flood(ctx, node, line, "")
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		eachLine(&slowReader{Reader: listener, perSecond: 1e6}, func(line []byte) bool {
			if bytes.Contains(line, []byte("voicewake.changed")) {
				heard++
			}
			return true
		})
		mustLast(ctx, b, "the slow listener's connection", io.EOF)
		return heard
	}
}

func boaster(b *binary) greed {
	commands := make([]string, 5300)
	for i := range commands {
		commands[i] = strconv.FormatInt(int64(i), 36) // Longer names would not fit a hello.
	}
	line := fmt.Appendln(nil, Object{"type": "hello", "nodeId": "boaster", "token": b.Add("boaster"), "commands": commands})
	node := b.Dial().Conn
	return func(ctx context.Context) int { return flood(ctx, node, line, `"hello-ok"`) }
}

// oversizedPoster writes its requests itself, since a client would stop sending at the refusal.
func oversizedPoster(b *binary) greed {
	token := Do(b.Gateway, api.IssueToken, api.TokenParams{DeviceID: "poster", Scopes: []string{"execute"}, Allow: []string{"healthy:small"}, Trust: true})
	address, params := hostOf(b, b.Status.Control), Object{"nodeId": strings.Repeat("x", 31<<20)}.String()
	request := fmt.Appendf(nil, "POST /api/nodes.add HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
		address, token.Token, len(params), params)
	post := func(int) int {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return 0
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(Patience))
		go func() { _, _ = conn.Write(request) }()
		if status, _ := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(status, " 403 ") {
			b.T.Errorf("a post of 31 MiB without the right to it got %q", status)
			return 0
		}
		_, _ = io.Copy(io.Discard, conn)
		return 1
	}
	return func(ctx context.Context) (refused int) {
		for more := true; more; more = sleep(ctx, 3*time.Second) {
			refused += together(30, post)
		}
		return refused
	}
}

func hostOf(b *binary, address string) string {
	parsed, err := url.Parse(address)
	Check(b.T, err)
	return parsed.Host
}

// squat keeps 2,048 silent connections to the port of a page, and returns how
// often a newcomer was served that page meanwhile.
func squat(b *binary, page string) greed {
	address := hostOf(b, page)
	newcomer := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second}
	return func(ctx context.Context) (served int) {
		const seats = 2048
		var opened atomic.Int64
		var all sync.WaitGroup
		defer all.Wait()
		for i := range seats {
			dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 1, byte(1+i%8))}}
			all.Go(func() {
				// They arrive over two seconds, and come back when they are closed.
				for pause := time.Duration(i) * time.Millisecond; sleep(ctx, pause); pause = 100 * time.Millisecond {
					if conn, err := dialer.DialContext(ctx, "tcp", address); err == nil {
						opened.Add(1)
						stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
						_, _ = conn.Read(make([]byte, 1))
						stop()
						_ = conn.Close()
					}
				}
			})
		}
		for sleep(ctx, time.Second) {
			response, err := newcomer.Get(page)
			if err != nil {
				b.T.Errorf("a newcomer was not served beside the silent connections: %v", err)
				continue
			}
			if _ = response.Body.Close(); opened.Load() >= seats {
				served++
			}
		}
		return served
	}
}

func controlSquatters(b *binary) greed { return squat(b, b.Status.Control+"/healthz") }

func canvasSquatters(b *binary) greed {
	n := b.Dial()
	defer n.Close()
	n.Send(Object{"type": "hello", "nodeId": "screen", "token": b.Add("screen")})
	return squat(b, n.ExpectWelcome().Text("canvasHostUrl"))
}

func chatterbox(b *binary) greed {
	node, line := b.join("chatterbox"), eventLine("noise", Object{"text": strings.Repeat("x", 15_000)})
	return func(ctx context.Context) int { return floodUnanswered(ctx, node, line) }
}

func chatterboxWithoutScopes(b *binary) greed {
	token, line := b.Add("unscoped"), eventLine("noise", Object{})
	Do(b.Gateway, api.Ungrant, api.GrantParams{Node: "unscoped", Scopes: []string{"read", "write"}})
	node := b.Dial().Conn
	fmt.Fprintln(node, Object{"type": "hello", "nodeId": "unscoped", "token": token})
	return func(ctx context.Context) int { return floodUnanswered(ctx, node, line) }
}

func absentFollowers(b *binary) greed {
	c := b.caller("absent-follower", "read", "admin")
	return func(ctx context.Context) int { return leaveUnread(ctx, b, c, 100, "events.follow", []byte("{}")) }
}

func follower(b *binary) greed {
	c := b.caller("follower", "read", "admin")
	return func(ctx context.Context) (events int) {
		body, err := c.open(ctx, "events.follow", []byte("{}"))
		if err == nil {
			defer body.Close()
			eachLine(body, func([]byte) bool { events++; return true })
		}
		mustLast(ctx, b, "the follower that reads", err)
		return events
	}
}

// diskWaiters are three nodes whose requests each wait for a write to the disk.
func diskWaiters(b *binary) greed {
	var nodes []net.Conn
	var lines [][]byte
	for i := range 3 {
		id := fmt.Sprint("waiter-", i)
		nodes = append(nodes, b.join(id))
		lines = append(lines, requestLine("sessions.patch", Object{"key": "node-" + id, "label": id}))
	}
	return func(ctx context.Context) int {
		return together(len(nodes), func(i int) int { return flood(ctx, nodes[i], lines[i], `"ok":true`) })
	}
}

// browser fills the gateway with sessions and nodes, and keeps looking through them.
func browser(b *binary) greed {
	for i := range 2000 {
		Do(b.Gateway, api.Add, api.AddParams{NodeID: fmt.Sprint("idle-", i), Name: fmt.Sprint("Idle Node ", i)})
	}
	for _, id := range []string{"founder-a", "founder-b"} {
		founder := b.Connect(id)
		b.Grant(id, "admin")
		for i := range 1000 { // as many as one node may create
			founder.Call("sessions.patch", Object{"key": fmt.Sprint(id, i)})
		}
		Check(b.T, founder.Close())
	}
	c := b.caller("browser", "read")
	return func(ctx context.Context) (rounds int) {
		for ; sleep(ctx, 10*time.Millisecond); rounds++ {
			_, err := c.call(ctx, "sessions.list", []byte(`{"limit":50}`))
			if err == nil {
				_, err = c.call(ctx, "nodes.describe", []byte(`{"node":"Idle Node 1999"}`))
			}
			if err != nil {
				mustLast(ctx, b, "looking through sessions and nodes", err)
				break
			}
		}
		return rounds
	}
}
