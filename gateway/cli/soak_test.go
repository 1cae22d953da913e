//go:build netns && soak

package cli

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

var (
	soakTime = flag.Duration("soak", 30*time.Minute, "how long TestSoakStaysFlat runs")
	cgroup   = os.Getenv("NODEGATE_TEST_CGROUP") // a folder, whose memory cap the floods meet
)

// inCgroup returns the prelude that puts a gateway under the memory cap, if there is one.
func inCgroup() string {
	if cgroup == "" {
		return ""
	}
	return `echo $$ >"$NODEGATE_TEST_CGROUP/cgroup.procs" || exit;`
}

func TestSoakKills(t *testing.T) { survivesKills(t, 520) }

func (b *binary) metric(name string) float64 {
	response, err := http.Get(b.Status.Control + "/metrics")
	Check(b.T, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Check(b.T, err)
	value, err := strconv.ParseFloat(find(`(?m)^`+name+` (\S+)`, string(text)), 64)
	Check(b.T, err)
	return value
}

func (b *binary) peakMiB() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.Process.Pid))
	Check(b.T, err)
	peak, _ := strconv.Atoi(find(`VmHWM:\s*(\d+)`, string(status)))
	return peak >> 10
}

// strangers keeps count connections open from 50 addresses, at a bounded rate,
// and has each misbehave.
func strangers(ctx context.Context, b *binary, count int, misbehave func(net.Conn, int)) {
	var all sync.WaitGroup
	defer all.Wait()
	for i := range count {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 1, byte(1+i%50))}}
		all.Go(func() {
			for pause := rand.N(4 * time.Second); sleep(ctx, pause); pause = 4 * time.Second {
				if conn, err := dialer.DialContext(ctx, "tcp", b.Address); err == nil {
					stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
					misbehave(conn, i)
					_, _ = io.Copy(io.Discard, conn)
					stop()
					_ = conn.Close()
				}
			}
		})
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func repeat(text string, pause time.Duration) func(net.Conn, int) {
	return func(conn net.Conn, _ int) {
		for err, i := error(nil), 0; err == nil && i < 100; i++ {
			_, err = io.WriteString(conn, text)
			time.Sleep(pause)
		}
	}
}

func TestSoakFloods(t *testing.T) {
	type flood struct {
		prelude string
		run     func(context.Context, *binary)
	}
	of := func(count int, misbehave func(net.Conn, int)) flood {
		return flood{run: func(ctx context.Context, b *binary) { strangers(ctx, b, count, misbehave) }}
	}
	silent := func(net.Conn, int) {}
	for name, f := range map[string]flood{
		"silent":        of(10_000, silent),
		"dripping":      of(10_000, repeat(" ", time.Second)),
		"endless lines": of(2000, repeat(strings.Repeat("x", 16<<10), 50*time.Millisecond)),
		"deep nesting":  of(500, repeat(strings.Repeat("[", 30_000)+"\n", 500*time.Millisecond)),
		"half TLS":      of(10_000, func(conn net.Conn, _ int) { _, _ = io.WriteString(conn, "\x16\x03\x01\x40\x00\x01\x00\xff\xff") }),
		"pair-requests": of(3000, func(conn net.Conn, i int) {
			fmt.Fprintln(conn, Object{"type": "pair-request", "nodeId": fmt.Sprint("flood-", i)})
		}),
		"no descriptors": {prelude: "ulimit -n 400;", run: of(1000, silent).run},
		"never reading":  {run: neverReading},
		"ten videos":     {run: tenVideos},

		"OpenClaw silent":         of(10_000, afterUpgrade(silent)),
		"OpenClaw half a request": of(10_000, repeat("GET / HTTP/1.1\r\nX: ", time.Second)),
		"OpenClaw dripping":       of(10_000, afterUpgrade(repeat("\x81\xfe", time.Second))), // a long frame, two bytes at a time
		"OpenClaw pair-requests":  of(3000, askToPair),
		"OpenClaw bad signatures": {run: badSignatures},
		"OpenClaw spent codes":    {run: spentCodes},
		"OpenClaw old nonces":     {run: refusedFor(3000, "DEVICE_AUTH_NONCE_MISMATCH", connectWithOldNonce())},
		"OpenClaw oversized":      {run: refusedFor(1000, "1009", RawFrame(TextFrame, strings.Repeat("x", 64<<10)))},
		"OpenClaw pings":          {run: refusedFor(2000, "", emptyFrames(5000, PingFrame))},
		"OpenClaw empty messages": {run: refusedFor(2000, "", emptyFrames(5000, TextFrame))},
		"OpenClaw nodes flooding": {run: openClawNodes(5, true, "", RequestFrame("node.event", Object{"event": "noise", "payload": Object{"n": 1}}))},
		"OpenClaw nodes pinging":  {run: openClawNodes(5, true, "", emptyFrames(500, PingFrame)+emptyFrames(500, TextFrame))},
		"OpenClaw nodes stalling": {run: openClawNodes(30, true, RawFrame(FirstFragment, `{"type":"req","params":{"payload":"`+strings.Repeat("x", 20<<20)), "")},
		"OpenClaw nodes deaf":     {run: openClawNodes(20, false, "", RequestFrame(strings.Repeat("x", 1000), nil))},
	} {
		t.Run(name, func(t *testing.T) {
			b := serveBinary(t, TempHome(t), f.prelude+inCgroup())
			healthy := b.Connect("healthy")
			ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
			defer cancel()
			var flooding sync.WaitGroup
			flooding.Go(func() { f.run(ctx, b) })
			flooding.Go(func() {
				time.Sleep(6 * time.Second)
				pairNewcomer(b)
			})
			var trips []time.Duration
			for sleep(ctx, 10*time.Millisecond) {
				began := time.Now()
				healthy.Drain()
				trips = append(trips, time.Since(began))
			}
			flooding.Wait()
			slices.Sort(trips)
			log, err := os.ReadFile(b.Config.Home.Path("log"))
			Check(t, err)
			p99, lines, events := trips[len(trips)*99/100], bytes.Count(log, []byte("\n")), len(Do(b.Gateway, api.ListEvents, api.EventsParams{Limit: new(50_000)}).Events)
			t.Logf("peak %d MiB, p99 %v, %d log lines, %d events", b.peakMiB(), p99, lines, events)
			Equal(t, "within bounds", b.peakMiB() < 480 && p99 < 50*time.Millisecond && lines < 700 && events < 1000, true)
		})
	}
}

func pairNewcomer(b *binary) {
	n := b.Dial()
	n.Send(Object{"type": "pair-request", "nodeId": "newcomer"})
	Eventually(b.T, "the newcomer is approved", func() bool {
		pending, _ := Try(b.Gateway, api.ListPending, api.None{})
		i := slices.IndexFunc(pending.Requests, func(r api.Request) bool { return r.NodeID == "newcomer" })
		return i >= 0 && Do(b.Gateway, api.Approve, api.ApproveParams{RequestID: pending.Requests[i].ID}).Node != nil
	})
	n.Expect("pair-ok")
}

func neverReading(ctx context.Context, b *binary) {
	author := b.Connect("author")
	for i := range 7 {
		author.Call("chat.send", Object{"sessionKey": "main", "message": strings.Repeat("x", 490_000), "idempotencyKey": fmt.Sprint(i)})
	}
	for i := range 100 {
		b.Connect(fmt.Sprint("deaf-", i)).Send(strings.Repeat(`{"type":"req","id":"1","method":"chat.history","params":{"sessionKey":"main"}}`+"\n", 60))
	}
	<-ctx.Done()
}

func tenVideos(_ context.Context, b *binary) {
	var all sync.WaitGroup
	defer all.Wait()
	megabyte := bytes.Repeat([]byte("QUJD"), 250_000)
	for i := range 10 {
		id := fmt.Sprint("phone-", i)
		n := b.Connect(id, "camera.clip")
		all.Go(func() {
			wait := b.Invoke(api.InvokeParams{Node: id, Command: "camera.clip"})
			fmt.Fprintf(n, `{"type":"invoke-res","id":%q,"ok":true,"payloadJSON":"\"`, n.Expect("invoke")["id"])
			for range 100 {
				_, _ = n.Write(megabyte)
			}
			n.Send(`\""}`)
			result, err := wait()
			Equal(b.T, "the result", []any{err, len(result.Payload)}, []any{nil, 100_000_002})
		})
	}
}

func TestSoakVanishingNodes(t *testing.T) {
	_, host, far := twoMachines(t)
	host.serve("")
	// A node sends what is added to its file.
	speak := func(m *machine, id, address string) {
		token := strings.TrimSpace(host.sh("nodegate nodes add " + id + " --commands work 2>/dev/null"))
		m.sh(fmt.Sprintf("echo '%s' >~/%s", Object{"type": "hello", "nodeId": id, "token": token}, id))
		m.start(fmt.Sprintf("socat -,ignoreeof TCP:%s:18790 <~/%s", address, id)).await("hello-ok")
	}
	speak(far, "vanishing", "10.9.0.1")
	speak(host, "quiet", "127.0.0.1")
	speak(host, "busy", "127.0.0.1")
	host.start("nodegate nodes invoke --node busy --command work --invoke-timeout 1s")
	invoke := host.start("nodegate nodes invoke --node vanishing --command work --invoke-timeout 10m")
	time.Sleep(time.Second)
	far.sh(`nft 'add table inet t; add chain inet t in { type filter hook input priority 0; policy drop; }; add chain inet t out { type filter hook output priority 0; policy drop; }'`)
	began := time.Now()
	time.Sleep(33 * time.Second) // From its first pong on, a node that is not busy must answer pings.
	host.sh(`echo '{"type":"pong"}' >>~/busy`)
	_ = invoke.Wait()
	t.Logf("the invoke failed after %v: %s", time.Since(began), invoke)
	Equal(t, "within two minutes", time.Since(began) < 2*time.Minute, true)
	time.Sleep(time.Until(began.Add(130 * time.Second)))
	Contains(t, host.sh("nodegate nodes status"), "vanishing\toffline", "quiet\tconnected", "busy\tconnected")
}

func TestSoakStaysFlat(t *testing.T) {
	home := TempHome(t)
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(&ModelRequest{Request: r, Writer: w}).Say("A ", "reply.")
	}))
	defer model.Close()
	Check(t, os.WriteFile(home.ConfigFile(), fmt.Appendf(nil, `{agent: {provider: "openai", model: "m", baseUrl: %q}}`, model.URL), 0o600))
	b := serveBinary(t, home, "")
	ctx, cancel := context.WithTimeout(t.Context(), *soakTime)
	defer cancel()
	var nodes sync.WaitGroup
	var connects, replies, invokes atomic.Int64
	for i := range 1000 {
		id := fmt.Sprint("node-", i)
		settings := client.Config{
			Declaration: frames.Declaration{NodeID: id, Commands: []string{"echo"}}, Plaintext: i%4 != 0,
			Credentials: client.Credentials{Address: b.Address, Token: b.Add(id, "echo")},
			Handle:      func(_ context.Context, _ string, params []byte) ([]byte, error) { return params, nil },
			OnEvent: func(_ string, payload []byte) {
				if bytes.Contains(payload, []byte(`"final"`)) {
					replies.Add(1)
				}
			},
		}
		nodes.Go(func() {
			for ctx.Err() == nil {
				life, end := context.WithTimeout(ctx, 20*time.Second+rand.N(100*time.Second))
				node := client.New(settings)
				nodes.Go(func() { _ = node.Run(life) })
				for connects.Add(1); sleep(life, rand.N(2*time.Minute)); {
					_ = node.Emit("chat.subscribe", []byte(`{"sessionKey":"node-`+id+`"}`))
					_ = node.Emit("agent.request", []byte(`{"message":"hello"}`))
					if _, err := Try(b.Gateway, api.Invoke, api.InvokeParams{Node: id, Command: "echo"}); err == nil {
						invokes.Add(1)
					}
				}
				end()
			}
		})
	}
	samples := map[string][]float64{}
	for sleep(ctx, *soakTime/60) {
		for _, name := range []string{"process_resident_memory_bytes", "go_goroutines", "process_open_fds"} {
			samples[name] = append(samples[name], b.metric(name))
		}
	}
	nodes.Wait()
	t.Logf("%d connections, %d replies, %d invokes", connects.Load(), replies.Load(), invokes.Load())
	Equal(t, "there was work", replies.Load() > 0 && invokes.Load() > 0, true)
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	for name, values := range samples {
		early, late := median(values[10:20]), median(values[len(values)-10:])
		t.Logf("%s: %.0f early, %.0f at the end", name, early, late)
		Equal(t, name+" stays flat", late < 1.15*early, true)
	}
}
