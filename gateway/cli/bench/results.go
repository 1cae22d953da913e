package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/process"
)

// video returns a result of that many bytes, as camera.clip gives it.
func video(size int) []byte {
	random := make([]byte, size/4*3)
	rand.Read(random)
	// These boxes are the least of an MP4. The size 0 means the rest of the file.
	copy(random, "\x00\x00\x00\x0cftypmp42"+"\x00\x00\x00\x08moov"+"\x00\x00\x00\x00mdat")
	return fmt.Appendf(nil, `{"format":"mp4","base64":"%s","durationMs":60000,"hasAudio":true}`, base64.StdEncoding.AppendEncode(nil, random))
}

func (b *bench) largeResults(ctx context.Context) error {
	size := b.resultMB * 1_000_000
	repeated := func(text string) []byte {
		return fmt.Appendf(nil, `{"text":"%s"}`, strings.Repeat(text, size/10/len(text)))
	}
	home, err := b.newHome(ctx, 2)
	if err != nil {
		return err
	}
	for _, result := range []struct {
		label   string
		payload []byte
	}{
		{fmt.Sprintf("%d MB result", b.resultMB), video(size)},
		{fmt.Sprintf("%d MB of escapes", b.resultMB/10), repeated(`\"a\\b\"\n`)},
		{fmt.Sprintf("%d MB beyond ASCII", b.resultMB/10), repeated("日本語のテキスト😀")},
	} {
		if err := inTurn(ctx, b.rounds, []peer{home.peer()}, func(_ peer, s *server) error {
			return b.measureResult(ctx, home, s, result.label, result.payload)
		}); err != nil {
			return err
		}
	}
	return inTurn(ctx, b.rounds, []peer{home.peer()}, func(_ peer, s *server) error { return b.measureClip(ctx, home, s, video(size)) })
}

// measureResult times "nodes invoke" as a whole process while another node pings.
func (b *bench) measureResult(ctx context.Context, home *gatewayHome, s *server, label string, payload []byte) error {
	p := home.peer()
	nodes, _, err := storm(ctx, p, s.address, 2, 2)
	if err != nil {
		return err
	}
	defer closeAll(nodes)
	quoted, _ := jsontext.AppendQuote(nil, payload) // It is valid UTF-8.
	printed := bytes.NewBuffer(make([]byte, 4*len(quoted)))
	clear(printed.Bytes()) // So that its page faults are not timed.
	printed.Reset()

	var finished atomic.Bool
	var pings []time.Duration
	var group errgroup.Group
	group.Go(func() error { return nodes[0].answer(quoted) })
	group.Go(func() (err error) {
		pings, err = timeEach(func() bool {
			time.Sleep(time.Millisecond)
			return !finished.Load()
		}, func() error { return nodes[1].do(p.ping) })
		return err
	})
	took, err := home.runCLI(ctx, printed, "nodes", "invoke", "--node", nodeID(0), "--command", "camera.clip")
	if finished.Store(true); err != nil {
		return err
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var result struct {
		Payload jsontext.Value `json:"payload"`
	}
	if err := json.Unmarshal(printed.Bytes(), &result); err != nil || !bytes.Equal(result.Payload, payload) {
		return fmt.Errorf("the result did not arrive whole (%v)", err) //nolint:errorlint // It may be nil.
	}
	b.report.addTime(ours, label+": to the CLI's exit", took)
	b.report.add(ours, label+": the gateway's peak memory", "MiB", s.memory("VmHWM")/1024)
	b.report.addTime(ours, label+": another node's worst ping", slices.Max(pings))
	time.Sleep(time.Second)
	b.report.add(ours, label+": its memory a second later", "MiB", s.memory("VmRSS")/1024)
	return nil
}

// answer waits for one invoke and gives it a result.
func (n *node) answer(quotedPayload []byte) error {
	line, err := n.readLine()
	if err != nil {
		return err
	}
	var invoke frames.Frame
	if err := invoke.Decode(line); err != nil {
		return err
	}
	parts := net.Buffers{fmt.Appendf(nil, `{"type":"invoke-res","id":%q,"ok":true,"payloadJSON":`, invoke.ID), quotedPayload, []byte("}\n")}
	_, err = parts.WriteTo(n.Conn)
	return err
}

// runCLI times one command as a whole process.
func (h *gatewayHome) runCLI(ctx context.Context, stdout io.Writer, args ...string) (time.Duration, error) {
	took, _, err := h.watchCLI(ctx, stdout, time.Hour, args...)
	return took, err
}

// watchCLI also returns the process's peak memory in MiB, as last seen by a look
// every so often.
func (h *gatewayHome) watchCLI(ctx context.Context, stdout io.Writer, every time.Duration, args ...string) (took time.Duration, peak float64, err error) {
	s := &server{cmd: h.command(ctx, args...)}
	s.cmd.Stdout, s.cmd.Stderr = stdout, &s.complaints
	began, ended := time.Now(), make(chan error)
	if err := s.cmd.Start(); err != nil {
		return 0, 0, err
	}
	go func() { ended <- s.cmd.Wait() }()
	for {
		select {
		case <-time.After(every):
			peak = max(peak, s.memory("VmHWM")/1024)
		case err := <-ended:
			if err != nil {
				err = s.complaints.Explain(fmt.Errorf("nodegate %s: %w", strings.Join(args, " "), err))
			}
			return time.Since(began), peak, err
		}
	}
}

func (h *gatewayHome) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := process.Command(ctx, h.bench.nodegate, args...)
	cmd.Env = append(os.Environ(), h.env...)
	return cmd
}

// measureClip times "nodes camera clip" until the video is on the disk.
func (b *bench) measureClip(ctx context.Context, home *gatewayHome, s *server, payload []byte) error {
	phone, err := connect(ctx, home.peer(), s.address, 0)
	if err != nil {
		return err
	}
	defer phone.close()
	quoted, _ := jsontext.AppendQuote(nil, bytes.ReplaceAll(payload, []byte("/"), []byte(`\/`))) // As Swift writes it.
	go phone.answer(quoted)                                                                      //nolint:errcheck // The command fails then.
	took, peak, err := home.watchCLI(ctx, io.Discard, 10*time.Millisecond, "nodes", "camera", "clip", "--node", nodeID(0), "--out", home.home.Path("clip.mp4"))
	label := fmt.Sprintf("%d MB camera clip", b.resultMB)
	b.report.addTime(ours, label+": until it is saved", took)
	b.report.add(ours, label+": the CLI's peak memory", "MiB", peak)
	return err
}
