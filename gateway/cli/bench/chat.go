package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/chat"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
)

// model is a fake model server that streams as it is told to.
type model struct {
	*httptest.Server
	// The next replies have that many tokens, spread over that time.
	tokens, duration atomic.Int64
	// firstToken is when the latest reply began to leave, in Unix nanoseconds.
	firstToken atomic.Int64
}

func startModel() *model {
	m := new(model)
	m.tokens.Store(1)
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		began, tokens := time.Now(), m.tokens.Load()
		m.firstToken.Store(began.UnixNano())
		for i := range tokens {
			time.Sleep(time.Until(began.Add(time.Duration(m.duration.Load() * i / tokens))))
			fmt.Fprintf(w, `data: {"choices":[{"delta":{"content":"%s"}}]}`+"\n\n", token(i))
			_ = http.NewResponseController(w).Flush() // The gateway may have left.
		}
		fmt.Fprint(w, "data: [DONE]\n\n")
	}))
	return m
}

func token(i int64) string { return fmt.Sprintf("%05d ", i) }

func (m *model) replyWith(tokens int, over time.Duration) {
	m.tokens.Store(int64(tokens))
	m.duration.Store(int64(over))
}

func (m *model) env() []string {
	return []string{"NODEGATE_AGENT_PROVIDER=openai", "NODEGATE_AGENT_MODEL=bench", "NODEGATE_AGENT_BASEURL=" + m.URL}
}

// fillSessions writes sessions of that many messages each, by key.
func (h *gatewayHome) fillSessions(lengths map[string]int) error {
	db, err := store.Open(h.home.Database())
	if err != nil {
		return err
	}
	return errors.Join(db.UpdateChat(func(tx transcript.Tx) error {
		for key, length := range lengths {
			session, entries := transcript.NewSession(transcript.Canonical(key)), make([]transcript.Entry, length)
			for i := range entries {
				role := []agent.Role{agent.RoleUser, agent.RoleAssistant}[i%2]
				entries[i] = chat.NewEntry(int64(i/2+1), agent.NewMessage(role, strings.Repeat("Some everyday words. ", 10)))
			}
			if err := errors.Join(tx.Save(session), tx.Append(session.ID, entries...)); err != nil {
				return err
			}
		}
		return nil
	}), db.Close())
}

func (n *node) send(f frames.Frame) error {
	_, err := n.Write(f.Line())
	return err
}

// until reads up to a line that holds text, and returns the bytes read.
func (n *node) until(text string) (total int, err error) {
	n.lines = bufio.NewReaderSize(n.lines, 8<<20) // It stays the same once it is that large.
	for {
		line, err := n.readLine()
		if total += len(line); err != nil || bytes.Contains(line, []byte(text)) {
			return total, err
		}
		if bytes.Contains(line, []byte(`"ok":false`)) || bytes.Contains(line, []byte("errorMessage")) {
			return total, fmt.Errorf("the gateway said %.300s", line)
		}
	}
}

func (n *node) call(method string, params map[string]any) error {
	if err := n.send(frames.Frame{Type: frames.TypeRequest, ID: "call", Method: method, Params: frames.PayloadOf(peerjson.MustMarshal(params))}); err != nil {
		return err
	}
	_, err := n.until(`"id":"call","ok":true`)
	return err
}

func (n *node) ask(session string) error {
	return n.send(frames.Frame{Type: frames.TypeEvent, Event: "agent.request", Payload: frames.PayloadOf(peerjson.MustMarshal(map[string]any{"message": "Hello", "sessionKey": session}))})
}

const finalEvent = `\"state\":\"final\"`

func (b *bench) chat(ctx context.Context) error {
	m := startModel()
	defer m.Close()
	home, err := b.newHome(ctx, 100, m.env()...)
	if err == nil {
		err = home.fillSessions(map[string]int{"200": 200, "100000": 100_000})
	}
	if err != nil {
		return err
	}
	return inTurn(ctx, b.rounds, []peer{home.peer()}, func(p peer, s *server) error {
		b.report.addTime(ours, "100,000 stored messages: time to listen", s.startup)
		nodes, _, err := storm(ctx, p, s.address, 100, 100)
		if err != nil {
			return err
		}
		defer closeAll(nodes)
		for _, session := range []string{"200", "100000"} {
			if err := b.timeMedian("chat.history, the last 200 of "+session+" messages", func() error {
				return nodes[0].call("chat.history", map[string]any{"sessionKey": session})
			}); err != nil {
				return err
			}
		}
		return cmp.Or(b.measureStreaming(m, nodes[0]), b.measureManyChats(m, nodes))
	})
}

// timeMedian repeats work for the run's duration, and reports its median time.
func (b *bench) timeMedian(label string, work func() error) error {
	times, err := timeEach(during(b.duration), work)
	b.report.addTime(ours, label, median(times))
	return err
}

func (b *bench) measureStreaming(m *model, n *node) error {
	m.replyWith(1, 0)
	for range 50 {
		if err := n.ask("first"); err != nil {
			return err
		}
		_, err := n.until(token(0))
		b.report.addTime(ours, "first token, from the model to a node", time.Since(time.Unix(0, m.firstToken.Load())))
		if _, endErr := n.until(finalEvent); err != nil || endErr != nil {
			return errors.Join(err, endErr)
		}
	}
	for _, tokens := range []int{1000, 10_000} {
		m.replyWith(tokens, time.Second)
		if err := n.ask("long"); err != nil {
			return err
		}
		total, err := n.until(finalEvent)
		if err != nil {
			return err
		}
		b.report.add(ours, fmt.Sprintf("bytes to a node for a 1 s reply of %d tokens", tokens), "x its text", float64(total)/float64(tokens*len(token(0))))
	}
	return nil
}

func (b *bench) measureManyChats(m *model, nodes []*node) error {
	m.replyWith(100, 0)
	var group errgroup.Group
	began := time.Now()
	for _, n := range nodes {
		group.Go(func() error {
			err := n.ask("")
			if err == nil {
				_, err = n.until(finalEvent)
			}
			return err
		})
	}
	err := group.Wait()
	b.report.addTime(ours, fmt.Sprintf("%d chats of 100 tokens at once, to the last reply", len(nodes)), time.Since(began))
	return err
}
