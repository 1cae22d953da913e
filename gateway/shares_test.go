package gateway_test

import (
	"bufio"
	"database/sql"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// post begins a request to the control port, and reads nothing. The body may be
// shorter than the length that it claims.
func post(g *Gateway, token, operation string, length int, body string) net.Conn {
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", g.Config.Control.Port))
	Check(g.T, err)
	g.T.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "POST /api/%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", operation, token, length, body)
	Check(g.T, err)
	return conn
}

func statusOf(t *testing.T, conn net.Conn) int {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // That would read the body.
	Check(t, err)
	return response.StatusCode
}

func TestUnreadResultsHoldUpNobody(t *testing.T) {
	g := Start(t)
	camera, other, token := g.Connect("camera", "clip"), g.Connect("other", "clip"), g.Token("slow", "execute")
	const body = `{"node":"camera","command":"clip"}`
	large := `"` + strings.Repeat("x", 7<<20) + `"`
	for range 20 {
		conn := post(g, token, "nodes.invoke", len(body), body)
		camera.Answer(camera.Expect("invoke"), large)
		Equal(t, "the status", statusOf(t, conn), http.StatusOK)
	}
	for id, n := range map[string]*Node{"camera": camera, "other": other} {
		end := g.Invoke(api.InvokeParams{Node: id, Command: "clip"})
		n.Answer(n.Expect("invoke"), large)
		result, err := end()
		Check(t, err)
		Equal(t, "the result is whole", string(result.Payload) == large, true)
	}
}

func TestRightsAreCheckedBeforeABodyIsRead(t *testing.T) {
	g := Start(t)
	Equal(t, "the status", statusOf(t, post(g, g.Token("reader", "read"), "nodes.revoke", 31<<20, "{")), http.StatusForbidden)
}

func TestIdleConnectionsLoseTheirSeats(t *testing.T) {
	g := Start(t)
	token := g.Token("reader", "read")
	for range 2048 {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", g.Config.Control.Port))
		Check(t, err)
		defer conn.Close()
	}
	Equal(t, "the status", statusOf(t, post(g, token, "nodes.status", 2, "{}")), http.StatusOK)
	g.AwaitLog("evicted")
}

func TestEachNodeStoresOnlyItsShare(t *testing.T) {
	g := Start(t, func(c *config.Config) { c.Limits.StoredMiB = 2 })
	greedy, other := g.Connect("greedy"), g.Connect("other")
	note := func(id string) Object {
		return Object{"sessionKey": "node-" + id, "message": strings.Repeat("x", 490_000)}
	}
	greedy.Call("sessions.patch", Object{"key": "node-greedy"})
	other.Call("sessions.patch", Object{"key": "node-other"})
	for range 3 {
		greedy.Call("chat.inject", note("greedy"))
	}
	for range 3 {
		Contains(t, greedy.Refused("UNAVAILABLE", "chat.inject", note("greedy")), "limits.storedMiB")
	}
	Equal(t, "messages that it keeps", len(transcript(greedy, "node-greedy")), 3)
	other.Call("chat.inject", note("other"))
	g.AwaitLog("limits.storedMiB")
	Equal(t, "log lines", strings.Count(g.Log(), "limits.storedMiB"), 1)

	Do(g, api.DeleteSession, api.DeleteParams{SessionParams: api.SessionParams{Key: "node-greedy"}, Erase: true})
	greedy.Call("sessions.patch", Object{"key": "node-greedy"})
	greedy.Call("chat.inject", note("greedy"))
}

func TestNodePastItsRateIsSlowedAndLosesNothing(t *testing.T) {
	g := Start(t, func(c *config.Config) { c.Limits.NodeRate = 400 })
	greedy, other := g.Connect("greedy"), g.Connect("other")
	for i := range 8 {
		greedy.Call("voicewake.set", Object{"triggers": []string{fmt.Sprint("word", i)}})
	}
	other.AwaitEvent("voicewake.changed", func(words Object) bool { return words.Text("triggers.0") == "word7" })
	g.AwaitLog("limits.nodeRate")
	Equal(t, "log lines", strings.Count(g.Log(), "limits.nodeRate"), 1)
}

func TestNothingOfAnAbortedRunOutlivesItsErasedSession(t *testing.T) {
	g := Start(t, StartModel(t, func(r *ModelRequest) {
		r.Text("the secret")
		r.Stall()
	}).Use)
	n := g.Connect("phone").Subscribe("diary")
	diary := api.SessionParams{Key: "diary"}
	for i := range 20 {
		n.Call("chat.send", send("diary", fmt.Sprint(i), "tell me"))
		awaitDelta(n)
		if i%2 == 0 {
			Do(g, api.Abort, api.AbortParams{SessionParams: diary})
		}
		Do(g, api.DeleteSession, api.DeleteParams{SessionParams: diary, Erase: true})
		n.AwaitEnd()
	}
	g.Stop()
	db, err := sql.Open("sqlite", g.Config.Home.Database())
	Check(t, err)
	defer db.Close()
	var left int
	Check(t, db.QueryRow("SELECT (SELECT count(*) FROM messages) + (SELECT count(*) FROM usage WHERE bytes != 0)").Scan(&left))
	Equal(t, "messages and bytes that are left", left, 0)
}

func TestLongBodiesAreRefusedLikeShortOnes(t *testing.T) {
	g := Start(t)
	n, long := g.Connect("phone"), strings.Repeat("x", 1<<20)
	Contains(t, n.Refused("FORBIDDEN", "config.set", Object{"raw": long}), "scope admin")
	n.Emit("reading", Object{"text": long})
	g.AwaitLog("16 KiB")
	n.Call("health", nil)
}

func TestRepeatedLongHellosCountAgainstTheRate(t *testing.T) {
	g := Start(t, func(c *config.Config) { c.Limits.NodeRate = 100 })
	n := g.Connect("greedy")
	var commands []string
	for i := range 5300 {
		commands = append(commands, strconv.FormatInt(int64(i), 36))
	}
	Eventually(t, "the node is slowed", func() bool {
		n.Send(Object{"type": "hello", "nodeId": "greedy", "commands": commands})
		n.Drain()
		return strings.Contains(g.Log(), "limits.nodeRate")
	})
}
