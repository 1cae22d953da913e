package bench

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
)

// wide times what a person waits for, at two sizes a factor of ten apart.
func (b *bench) wide(ctx context.Context) error {
	for _, size := range []int{max(b.nodes/10, 1), b.nodes} {
		home, err := b.newHome(ctx, size)
		if err != nil {
			return err
		}
		sessions := map[string]int{}
		for i := range size {
			sessions[fmt.Sprint("session-", i)] = 2
		}
		if err := cmp.Or(home.fillSessions(sessions), home.fillTrail(size)); err != nil {
			return err
		}
		if err := inTurn(ctx, 1, []peer{home.peer()}, func(_ peer, s *server) error { return b.measureWide(ctx, home, s, size) }); err != nil {
			return err
		}
	}
	return nil
}

// fillTrail spreads four events for each node over the last day.
func (h *gatewayHome) fillTrail(size int) error {
	var events []audit.Event
	for i := range size {
		at := time.Now().Add(-24 * time.Hour / time.Duration(size) * time.Duration(size-i)).UnixMilli()
		for _, kind := range []audit.Kind{audit.KindApproved, audit.KindConnected, audit.KindRefused, audit.KindInvoked} {
			events = append(events, audit.Event{TS: at, Kind: kind, NodeID: nodeID(i), Message: strings.Repeat("Something happened. ", 5)})
		}
	}
	db, err := store.Open(h.home.Database())
	if err != nil {
		return err
	}
	return errors.Join(db.AppendEvents(events, audit.Keep), db.Close())
}

func (b *bench) measureWide(ctx context.Context, home *gatewayHome, s *server, size int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ways, err := home.ways(ctx)
	if err != nil {
		return err
	}
	n, err := connect(ctx, home.peer(), s.address, 0)
	if err != nil {
		return err
	}
	defer n.close()
	measure := func(label string, work func() error) {
		err = cmp.Or(err, b.timeMedian(fmt.Sprintf("with %d of each: %s", size, label), work))
	}
	b.report.addTime(ours, fmt.Sprintf("with %d of each: time to listen", size), s.startup)
	for _, w := range ways {
		measure("list the nodes, through "+w.name, w.list)
	}
	measure("sessions.list, the newest 50", func() error { return n.call("sessions.list", map[string]any{"limit": 50}) })
	measure("sessions.list, all", func() error { return n.call("sessions.list", nil) })
	measure("nodegate sessions list", home.cli(ctx, "sessions", "list"))
	measure("nodegate events", home.cli(ctx, "events"))
	measure("nodegate events --node", home.cli(ctx, "events", "--node", nodeID(0)))
	measure("nodegate doctor", home.cli(ctx, "doctor"))
	measure("nodegate backup", home.cli(ctx, "backup", filepath.Join(b.scratch, "backup")))
	operator := api.Local(home.home.Socket())
	defer operator.Close()
	measure("pair a node", func() error { return pairOnce(ctx, operator, s.address) })
	return err
}

// pairOnce goes from the request to the token, and revokes the node again.
func pairOnce(ctx context.Context, operator *api.Client, address string) error {
	asks := peer{hello: func(int) exchange { return exchange{send: `{"type":"pair-request","nodeId":"newcomer"}` + "\n"} }}
	n, err := connect(ctx, asks, address, 0)
	if err != nil {
		return err
	}
	defer n.close()
	var pending api.Pending
	for err == nil && len(pending.Requests) == 0 {
		pending, err = api.ListPending.Call(ctx, operator, api.None{})
	}
	if err == nil {
		_, err = api.Approve.Call(ctx, operator, api.ApproveParams{RequestID: pending.Requests[0].ID})
	}
	if err != nil {
		return err
	}
	return cmp.Or(n.expect([]string{`{"type":"pair-ok"`}), only(api.Revoke.Call(ctx, operator, api.NodeParams{Node: "newcomer"})))
}

func (b *bench) imports(ctx context.Context) error {
	for _, c := range []struct{ nodes, megabytes int }{{max(b.nodes/10, 1), 0}, {b.nodes, 0}, {1, b.resultMB}, {1, 10 * b.resultMB}} {
		from, into := filepath.Join(b.scratch, "legacy"), filepath.Join(b.scratch, "imported")
		if err := writeLegacy(from, c.nodes, c.megabytes); err != nil {
			return err
		}
		took, peak, err := (&gatewayHome{bench: b}).watchCLI(ctx, io.Discard, 10*time.Millisecond, "import", from, "--home", into)
		if err = cmp.Or(err, os.RemoveAll(from), os.RemoveAll(into)); err != nil {
			return err
		}
		label := fmt.Sprintf("import %d nodes and %d MB of transcripts", c.nodes, c.megabytes)
		b.report.addTime(ours, label, took)
		b.report.add(ours, label+": peak memory", "MiB", peak)
	}
	return nil
}

func writeLegacy(dir string, nodes, megabytes int) error {
	paired := map[string]any{}
	for i := range nodes {
		paired[nodeID(i)] = map[string]any{"token": fmt.Sprintf("%032d", i), "displayName": fmt.Sprint("Phone ", i), "platform": "iOS 18.1.0",
			"commands": []string{"camera.snap", "camera.clip", "canvas.present", "screen.record"}, "remoteIp": "192.168.1.9", "approvedAtMs": 1.7e12}
	}
	text, err := json.Marshal(paired)
	if err = cmp.Or(err, os.MkdirAll(dir+"/nodes", 0o700), os.MkdirAll(dir+"/sessions", 0o700), os.WriteFile(dir+"/nodes/paired.json", text, 0o600),
		os.WriteFile(dir+"/sessions/sessions.json", []byte(`{"main":{"sessionId":"s"}}`), 0o600)); err != nil {
		return err
	}
	file, err := os.Create(dir + "/sessions/s.jsonl")
	if err != nil {
		return err
	}
	transcript := bufio.NewWriter(file)
	for i, written := 0, 0; written < megabytes*1_000_000 && err == nil; i++ {
		var n int
		n, err = fmt.Fprintf(transcript, `{"type":"message","message":{"role":%q,"timestamp":%d,"content":[{"type":"text","text":%q}]}}`+"\n",
			[]string{"user", "assistant"}[i%2], i, strings.Repeat("Some everyday words.\n", 1+i%80))
		written += n
	}
	return cmp.Or(err, transcript.Flush(), file.Close())
}
