package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
)

// startJetStream starts nats-server with one stream in files, which has a subject for each node and name.
func (b *bench) startJetStream(ctx context.Context, setting string) (*recorder, error) {
	dir, err := os.MkdirTemp(b.scratch, "")
	if err != nil {
		return nil, err
	}
	// With its default buffer, JetStream drops what it cannot store in time.
	const settings = "jetstream {\nstore_dir: %q\nmax_buffered_msgs: 100000000\nmax_buffered_size: 4GB\n%s\n}\n"
	path := filepath.Join(b.scratch, "jetstream.conf")
	if err := os.WriteFile(path, fmt.Appendf(nil, settings, dir, setting), 0o600); err != nil {
		return nil, err
	}
	p, err := b.natsPeer(false, "--config", path)
	if err != nil {
		return nil, err
	}
	r := &recorder{
		peer: p,
		dir:  dir,
		plain: func(to []byte, node int, s sample) []byte {
			return fmt.Appendf(to, "PUB readings.%d.%s %d\r\n%s\r\n", node, s.name, len(s.value), s.value)
		},
		acknowledged: func(to []byte, node, _ int, s sample) []byte {
			return fmt.Appendf(to, "PUB readings.%d.%s n%d %d\r\n%s\r\n", node, s.name, node, len(s.value), s.value)
		},
		ack: []string{"MSG n", `{"stream":"readings"`},
	}
	r.stored = func() (int64, error) { return r.askJetStream(ctx, "STREAM.INFO.readings", "") }
	if r.server, err = p.start(ctx); err != nil {
		return nil, err
	}
	if _, err := r.askJetStream(ctx, "STREAM.CREATE.readings", `{"name":"readings","subjects":["readings.>"],"storage":"file"}`); err != nil {
		r.server.stop()
		return nil, err
	}
	return r, nil
}

// askJetStream makes a request whose answer describes the stream, and returns how many messages that has.
func (r *recorder) askJetStream(ctx context.Context, subject, body string) (int64, error) {
	n, err := connect(ctx, r.peer, r.server.address, busyNodes)
	if err != nil {
		return 0, err
	}
	defer n.close()
	request := fmt.Sprintf("PUB $JS.API.%s n%d %d\r\n%s\r\n", subject, busyNodes, len(body), body)
	if err := n.do(exchange{request, []string{"MSG n"}}); err != nil {
		return 0, err
	}
	line, err := n.readLine()
	if err != nil {
		return 0, err
	}
	var answer struct {
		State *struct {
			Messages int64 `json:"messages"`
		} `json:"state"`
	}
	if json.Unmarshal(line, &answer) != nil || answer.State == nil {
		return 0, fmt.Errorf("JetStream said %.300q", line)
	}
	return answer.State.Messages, nil
}
