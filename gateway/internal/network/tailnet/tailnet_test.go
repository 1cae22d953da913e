package tailnet_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"
	"tailscale.com/envknob"
	"tailscale.com/tsnet"
	"tailscale.com/tstest/integration/testcontrol"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/network/tailnet/tailnettest"
)

func TestMain(m *testing.M) {
	envknob.Setenv("TS_DISABLE_PORTMAPPER", "true")
	goleak.VerifyTestMain(m)
}

func inTailnet(control *tailnettest.Control, authKey string) func(*config.Config) {
	return func(c *config.Config) {
		c.Bridge.Bind, c.Discovery.WideArea.Enabled = config.Bind{config.BindTsnet}, true
		c.Tailnet.ControlURL, c.Tailnet.AuthKey = control.BaseURL(), authKey
	}
}

// awaitStatus returns what status says of tsnet, once it holds text.
func awaitStatus(g *Gateway, text string) (service api.Service) {
	g.T.Helper()
	Eventually(g.T, "the status says "+text, func() bool {
		service = Do(g, api.GetStatus, api.None{}).Services[0]
		return strings.Contains(service.Detail, text)
	})
	return service
}

func dial(t testing.TB, from *tsnet.Server, network, address string) (conn net.Conn) {
	Eventually(t, address+" can be dialled", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		var err error
		conn, err = from.Dial(ctx, network, address)
		return err == nil
	})
	return conn
}

func TestNodePairsThroughTheTailnet(t *testing.T) {
	control := tailnettest.Start(t, "127.0.0.1", func(s *testcontrol.Server) { s.RequireAuthKey = "the-auth-key" })
	g := Start(t, inTailnet(control, "the-auth-key"), func(c *config.Config) { c.Control.Bind = c.Bridge.Bind })
	const name = "nodegate." + tailnettest.Domain
	awaitStatus(g, name)
	phone := control.Join("phone")
	address := fmt.Sprint(name, ":", g.Status.Port)

	n := NewNode(t, dial(t, phone, "tcp", address)).TLS()
	n.Send(Object{"type": "pair-request", "nodeId": "p", "displayName": "the boss's laptop", "commands": []string{"ring"}})
	request := g.Approve()
	Equal(t, "what is verified", []string{request.Transport, request.Tailnet.Machine}, []string{"tailnet, TLS", "phone." + tailnettest.Domain})
	Contains(t, request.Tailnet.User, "@")
	token := n.Expect("pair-ok").Text("token")
	Equal(t, "the name to remember", n.ExpectWelcome().Text("tailnetDns"), name)

	// The tunnel counts as encrypted, and the machine's identity survives a restart.
	g.Restart()
	n = NewNode(t, dial(t, phone, "tcp", address)).Enter("p", token)
	wait := g.Invoke(api.InvokeParams{Node: "p", Command: "ring"})
	n.Answer(n.Expect("invoke"), `"rang"`)
	result, err := wait()
	Check(t, err)
	Equal(t, "the result", string(result.Payload), `"rang"`)
	Equal(t, "describe", Do(g, api.Describe, api.NodeParams{Node: "p"}).Tailnet, request.Tailnet)
	for _, listening := range Do(g, api.GetStatus, api.None{}).Listening {
		Equal(t, listening+" is loopback or tailnet", regexp.MustCompile(`^(127\.0\.0\.1|100\.|\[fd7a:)`).MatchString(listening), true)
	}

	for _, network := range []string{"udp", "tcp"} {
		conn := &dns.Conn{Conn: dial(t, phone, network, name+":53")}
		reply, _, err := (&dns.Client{Timeout: Patience}).ExchangeWithConn(new(dns.Msg).SetQuestion("_clawdbot-bridge._tcp.clawdbot.internal.", dns.TypePTR), conn)
		Check(t, err)
		Contains(t, reply.String(), "-bridge._clawdbot-bridge._tcp.clawdbot.internal.")
		Check(t, conn.Close())
	}
	link, err := url.Parse(Do(g, api.ConsoleLink, api.LinkParams{}).URL)
	Check(t, err)
	Equal(t, "the console's host", link.Hostname(), name)
	browser := dial(t, phone, "tcp", link.Host)
	fmt.Fprintf(browser, "GET / HTTP/1.0\r\nHost: %s\r\n\r\n", link.Host)
	page, err := io.ReadAll(browser)
	Check(t, errors.Join(err, browser.Close()))
	Contains(t, string(page), "200 OK", "<title>nodegate")

	Contains(t, Do(g, api.GetWideArea, api.None{}).Zone, "tailnetDns="+name)
	Lacks(t, g.Log(), "the-auth-key")
}

func TestLoginURLIsShownAndTheBridgeServesMeanwhile(t *testing.T) {
	control := tailnettest.Start(t, "127.0.0.1", func(s *testcontrol.Server) { s.RequireAuth = true })
	g := Start(t, inTailnet(control, ""))
	waiting := awaitStatus(g, "waiting for a login at ")
	Equal(t, "ok", waiting.OK, false)
	g.AwaitLog(waiting.Detail)
	g.Connect("local")
	control.CompleteAuth(strings.TrimPrefix(waiting.Detail, "waiting for a login at "))
	awaitStatus(g, "up at")

	// An expired key begins a new login, which this server refuses until it relents.
	control.SetExpireAllNodes(true)
	awaitStatus(g, "login error")
	control.SetExpireAllNodes(false)
	awaitStatus(g, "up at")
}

func TestWrongAuthKeyShowsInStatus(t *testing.T) {
	control := tailnettest.Start(t, "127.0.0.1", func(s *testcontrol.Server) { s.RequireAuthKey = "right" })
	awaitStatus(Start(t, inTailnet(control, "wrong")), "invalid authkey")
}

func TestNothingStartsUnlessAskedFor(t *testing.T) {
	g := Start(t)
	_, err := os.Stat(g.Config.Home.Path("tsnet"))
	Equal(t, "no state, and the first service", []any{os.IsNotExist(err), g.Status.Services[0].Name}, []any{true, "canvas"})
}

// Both ends of the tunnel run in this process.
func BenchmarkInvokeThroughTsnet(b *testing.B) {
	control := tailnettest.Start(b, "127.0.0.1", nil)
	g := Start(b, inTailnet(control, ""))
	awaitStatus(g, "up at")
	address := fmt.Sprint("nodegate.", tailnettest.Domain, ":", g.Status.Port)
	n := NewNode(b, dial(b, control.Join("phone"), "tcp", address)).Enter("p", g.Add("p", "read"))
	for _, size := range []int{100, 1e6, 1e7} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			text := strings.Repeat("x", size)
			for b.Loop() {
				wait := g.Invoke(api.InvokeParams{Node: "p", Command: "read"})
				fmt.Fprintf(n, `{"type":"invoke-res","id":%q,"ok":true,"payload":["%s"]}`+"\n", n.Expect("invoke")["id"], text)
				result, err := wait()
				Equal(b, "the result", []any{err, len(result.Payload)}, []any{nil, size + 4})
			}
		})
	}
}
