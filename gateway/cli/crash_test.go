//go:build unix

package cli

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// binary is a gateway in a process of its own.
type binary struct {
	*Gateway
	*exec.Cmd
}

// serveBinary runs "nodegate serve" through a shell, after a prelude of the
// shell's own commands.
func serveBinary(t *testing.T, home config.Home, prelude string) *binary {
	b := &binary{Gateway: &Gateway{T: t, Operator: api.Local(home.Socket())}}
	b.Config.Home, b.Cmd = home, exec.Command("sh", "-c", prelude+` exec nodegate serve --port 0 --bind loopback 2>>"$NODEGATE_HOME/log"`)
	b.Env = append(os.Environ(), "NODEGATE_HOME="+string(home), "NODEGATE_CONTROL_PORT=0", "NODEGATE_CANVASHOST_PORT=0")
	Check(t, b.Start())
	t.Cleanup(b.kill)
	defer func() {
		if t.Failed() {
			log, _ := os.ReadFile(home.Path("log"))
			t.Logf("the end of the gateway's log:\n%s", log[max(0, len(log)-2000):])
		}
	}()
	Eventually(t, "the gateway answers", func() bool {
		var err error
		b.Status, err = Try(b.Gateway, api.GetStatus, api.None{})
		return err == nil
	})
	b.Address = fmt.Sprint("127.0.0.1:", b.Status.Port)
	return b
}

func (b *binary) kill() {
	_ = b.Process.Kill()
	_ = b.Wait()
	b.Operator.Close()
}

// converse sends a frame, and returns the first that has the wanted type. It
// gives nil if the gateway refuses or dies.
func converse(n *Node, frame Object, want string) Object {
	if frame != nil {
		fmt.Fprintln(n, frame)
	}
	for {
		if answer, err := n.Read(); err != nil || answer["type"] == "error" || answer["ok"] == false {
			return nil
		} else if answer["type"] == want {
			return answer
		}
	}
}

// ledger is what the gateway has promised.
type ledger struct {
	valid, revoked map[string]string // tokens by node id
	messages       []string
	// These are set once there is something of each kind to check. A revocation follows a valid token.
	hasRevoked, hasMessage atomic.Bool
}

func (l *ledger) pairAndRevoke(b *binary, round int) {
	for i := 0; ; i++ {
		id := fmt.Sprintf("node-%d-%d", round, i)
		conn, err := net.Dial("tcp", b.Address)
		if err != nil {
			return
		}
		n := NewNode(b.T, conn)
		fmt.Fprintln(n, Object{"type": "pair-request", "nodeId": id})
		var pending api.Pending
		for err == nil && len(pending.Requests) == 0 {
			pending, err = Try(b.Gateway, api.ListPending, api.None{})
		}
		if err == nil {
			_, _ = Try(b.Gateway, api.Approve, api.ApproveParams{RequestID: pending.Requests[0].ID})
		}
		token := converse(n, nil, "pair-ok").Text("token")
		if _ = n.Close(); token == "" {
			return
		}
		if i%2 == 0 {
			l.valid[id] = token
		} else if _, err := Try(b.Gateway, api.Revoke, api.NodeParams{Node: id}); err == nil {
			l.revoked[id] = token
			l.hasRevoked.Store(true)
		}
	}
}

func (l *ledger) chat(n *Node, round int) {
	for i := range 400 { // With their replies, they fit the one page of history that check reads.
		message := fmt.Sprintf("message %d.%d;", round, i)
		params := Object{"sessionKey": fmt.Sprint("round-", round), "message": message, "idempotencyKey": message}
		if converse(n, Object{"type": "req", "id": "1", "method": "chat.send", "params": params}, "res") == nil {
			return
		}
		l.messages = append(l.messages, message)
		l.hasMessage.Store(true)
		time.Sleep(5 * time.Millisecond)
	}
}

func (l *ledger) check(b *binary, round int) {
	for want, tokens := range map[bool]map[string]string{true: l.valid, false: l.revoked} {
		for id, token := range tokens {
			n := b.Dial()
			Equal(b.T, id+" gets in", converse(n, Object{"type": "hello", "nodeId": id, "token": token}, "hello-ok") != nil, want)
			Check(b.T, n.Close())
		}
	}
	history := Do(b.Gateway, api.GetHistory, api.HistoryParams{SessionParams: api.SessionParams{Key: fmt.Sprint("round-", round)}, Limit: 1000})
	stored := fmt.Sprintf("%s", history.Messages)
	Contains(b.T, stored, l.messages...)
	Equal(b.T, "ends of runs", strings.Count(stored, `"role":"assistant"`), strings.Count(stored, `"role":"user"`))
}

func survivesKills(t *testing.T, kills int) {
	home, random := TempHome(t), rand.New(rand.NewPCG(1, 2))
	Check(t, os.WriteFile(home.ConfigFile(), []byte(`{agent: {provider: "command", command: ["echo", "a reply"]}}`), 0o600))
	b := serveBinary(t, home, "")
	talker := b.Add("talker")
	var ledgers []*ledger
	for round := range kills {
		l, n := &ledger{valid: map[string]string{}, revoked: map[string]string{}}, b.Dial().Enter("talker", talker)
		var working sync.WaitGroup
		working.Go(func() { l.pairAndRevoke(b, round) })
		working.Go(func() { l.chat(n, round) })
		Eventually(t, "a token is revoked", l.hasRevoked.Load)
		Eventually(t, "a message is acknowledged", l.hasMessage.Load)
		time.Sleep(time.Duration(random.Int64N(int64(40 * time.Millisecond))))
		b.kill()
		working.Wait()
		b, ledgers = serveBinary(t, home, ""), append(ledgers, l)
		l.check(b, round)
	}
	var valid, revoked, messages int
	for round, l := range ledgers {
		l.check(b, round)
		valid, revoked, messages = valid+len(l.valid), revoked+len(l.revoked), messages+len(l.messages)
	}
	if min(valid, revoked, messages) < kills {
		t.Errorf("too little was checked: each of %d kills needs a token, a revocation and a message", kills)
	}
	t.Logf("%d kills: %d tokens work, %d revoked ones do not, and %d acknowledged messages are there", kills, valid, revoked, messages)
}

func TestKillsLoseNothing(t *testing.T) { survivesKills(t, 8) }
