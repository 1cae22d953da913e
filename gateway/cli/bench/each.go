package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodegate/nodegate/gateway/control/api"
)

const (
	smallResult = `{"on":true}`
	// fanOutsPerServer is how often a fan-out is timed on one server.
	fanOutsPerServer = 5
)

// each times one small invoke on every node, beside as many requests through nats-server.
func (b *bench) each(ctx context.Context) error {
	home, err := b.newHome(ctx, b.nodes)
	if err != nil {
		return err
	}
	peers := []peer{home.peer()}
	if b.nats == "" {
		skip(nats, "-nats names its binary")
	} else {
		p, err := b.natsPeer(false)
		if err != nil {
			return err
		}
		peers = append(peers, p)
	}
	label := fmt.Sprintf("a small invoke on %d nodes, ", b.nodes)
	byDefault, atOnce := fmt.Sprintf("%sparallel %d (the default)", label, api.DefaultParallel), fmt.Sprintf("%sparallel %d", label, b.nodes)

	return inTurn(ctx, b.rounds, peers, func(p peer, s *server) error {
		nodes, _, err := storm(ctx, p, s.address, b.nodes, stormWidth)
		if err != nil {
			return err
		}
		var answering errgroup.Group
		defer answering.Wait() //nolint:errcheck // Each ends with its connection.
		defer closeAll(nodes)
		for _, n := range nodes {
			if p.name == ours {
				answering.Go(n.answerInvokes)
			} else {
				answering.Go(n.answerRequests)
			}
		}
		time.Sleep(3 * time.Second) // Until the connections are in the audit trail.

		if p.name == nats {
			requester, err := connect(ctx, p, s.address, b.nodes)
			if err != nil {
				return err
			}
			defer requester.close()
			return b.timeFanOuts(nats, s, requester.requestAll(b.nodes), byDefault, atOnce)
		}
		if err := b.timeFanOuts(ours, s, home.invokeAll(ctx, api.DefaultParallel), byDefault); err != nil {
			return err
		}
		if err := b.timeFanOuts(ours, s, home.invokeAll(ctx, b.nodes), atOnce); err != nil {
			return err
		}
		return b.timeFanOuts(ours, s, home.cli(ctx, "nodes", "invoke", "--all", "--command", "device.info"), label+"to the CLI's exit")
	})
}

// timeFanOuts times work a few times, for each of the rows that are named. The
// processor time includes what the server does afterwards, such as writing records.
func (b *bench) timeFanOuts(name string, s *server, work func() error, rows ...string) error {
	before := s.cpuTime()
	for range fanOutsPerServer {
		began := time.Now()
		if err := work(); err != nil {
			return err
		}
		took := time.Since(began)
		for _, row := range rows {
			b.report.addTime(name, row, took)
		}
		time.Sleep(500 * time.Millisecond)
	}
	for _, row := range rows {
		b.report.addTime(name, row+": the server's processor time", (s.cpuTime()-before)/fanOutsPerServer)
	}
	return nil
}

// invokeAll returns the work of one nodes.each, which fails unless all nodes answer.
func (h *gatewayHome) invokeAll(ctx context.Context, parallel int) func() error {
	return func() error {
		operator := api.Local(h.home.Socket())
		defer operator.Close()
		answered := 0
		params := api.EachParams{SelectParams: api.SelectParams{All: true, Command: "device.info"}, Parallel: parallel}
		err := api.EachOrStop(ctx, operator, params, func(result api.EachResult) error {
			if string(result.Payload) == smallResult {
				answered++
			}
			return nil
		})
		if err == nil && answered != len(h.tokens) {
			return fmt.Errorf("%d of %d nodes answered", answered, len(h.tokens))
		}
		return err
	}
}

// answerInvokes gives each invoke the small result. Like answerRequests, it only cuts
// out where the answer goes.
func (n *node) answerInvokes() error {
	var answer []byte
	for {
		line, err := n.readLine()
		if err != nil {
			return err
		}
		answer = appendAnswer(answer[:0], line)
		if _, err := n.Write(answer); err != nil {
			return err
		}
	}
}

func appendAnswer(to, invoke []byte) []byte {
	_, rest, _ := bytes.Cut(invoke, []byte(`"id":"`))
	id, _, _ := bytes.Cut(rest, []byte(`"`))
	return fmt.Appendf(to, `{"type":"invoke-res","id":"%s","ok":true,"payloadJSON":%q}`+"\n", id, smallResult)
}

// answerRequests gives each request of NATS the small result.
func (n *node) answerRequests() error {
	var answer []byte
	for {
		line, err := n.readLine()
		if err != nil {
			return err
		}
		fields := bytes.Fields(line) // MSG, subject, subscription, inbox and size
		if len(fields) != 5 {
			return fmt.Errorf("got %.200q, want a request", line)
		}
		answer = fmt.Appendf(answer[:0], "PUB %s %d\r\n%s\r\n", fields[3], len(smallResult), smallResult)
		if _, err := n.readLine(); err != nil {
			return err
		}
		if _, err := n.Write(answer); err != nil {
			return err
		}
	}
}

// requestAll returns the work of sending one request to each node of NATS, all in one
// write, and reading the answers.
func (n *node) requestAll(nodes int) func() error {
	const command = `{"command":"device.info"}`
	var requests strings.Builder
	requests.WriteString("SUB inbox.* 3\r\n")
	for node := range nodes {
		fmt.Fprintf(&requests, "PUB n%d inbox.%[1]d %d\r\n%s\r\n", node, len(command), command)
	}
	return func() error {
		var group errgroup.Group
		group.Go(func() error { return only(io.WriteString(n, requests.String())) })
		group.Go(func() (err error) {
			for i := 0; i < nodes && err == nil; i++ {
				err = n.expect([]string{"MSG inbox.", smallResult})
			}
			return err
		})
		return group.Wait()
	}
}
