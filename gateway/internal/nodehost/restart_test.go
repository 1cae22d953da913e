package nodehost

import (
	"context"
	"os"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// connectOnce runs the host until it is connected. If approve is set, the host
// must ask for approval first, and gets it.
func connectOnce(t *testing.T, g *Gateway, options Options, approve bool) {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	returned := make(chan error, 1)
	go func() { returned <- Run(ctx, options, zap.New(core)) }()
	await := func(text string) {
		t.Helper()
		Eventually(t, "the host says "+text, func() bool {
			select {
			case err := <-returned:
				t.Fatalf("the host ended with %v", err)
			default:
			}
			return logs.FilterMessageSnippet(text).Len() > 0
		})
	}
	if approve {
		await("waiting for approval")
		Eventually(t, "its own request has replaced that of its dead token", func() bool { return g.Pending(1)[0].Kind != api.KindAdopt })
		g.Approve()
	}
	await("connected to")
	cancel()
	Check(t, <-returned)
	g.AwaitConnected("pi", false)
}

func invite(t *testing.T, g *Gateway) discovery.JoinURL {
	join, err := discovery.ParseJoinURL(Do(g, api.Invite, api.InviteParams{Address: g.Address}).URL)
	Check(t, err)
	return join
}

func TestSameCommandLineAtEachStart(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T, *Gateway, *Options){
		"URL": func(t *testing.T, g *Gateway, options *Options) {
			options.Address = invite(t, g).String()
		},
		"--forget": func(t *testing.T, g *Gateway, options *Options) {
			options.Address, options.Forget = invite(t, g).String(), true
		},
		"several addresses": func(t *testing.T, g *Gateway, options *Options) {
			stopped := Start(t)
			stopped.Stop()
			join := invite(t, g)
			join.Addresses = []string{stopped.Address, g.Address}
			options.Address = join.String()
		},
		"--token": func(_ *testing.T, g *Gateway, options *Options) {
			options.Address, options.Token = g.Address, g.Add("pi", "device.info", "system.run", "system.which")
			options.Plaintext = g.Status.Fingerprint == ""
		},
	} {
		for transport, tls := range map[string]bool{"TLS": true, "plaintext": false} {
			t.Run(name+" "+transport, func(t *testing.T) {
				g := Start(t, func(c *config.Config) { c.Bridge.TLS.Enabled = &tls })
				options := Options{Home: TempHome(t), NodeID: "pi"}
				prepare(t, g, &options)
				connectOnce(t, g, options, false)
				connectOnce(t, g, options, false)

				Do(g, api.Revoke, api.NodeParams{Node: "pi"})
				connectOnce(t, g, options, true)
				connectOnce(t, g, options, false)

				Do(g, api.Revoke, api.NodeParams{Node: "pi"})
				Do(g, api.Unblock, api.NodeParams{Node: "pi"})
				options.Address = invite(t, g).String()
				connectOnce(t, g, options, false)
				connectOnce(t, g, options, false)
			})
		}
	}
}

func TestTakeOverLeftOnTheCommandLine(t *testing.T) {
	g := Start(t)
	options := Options{Home: TempHome(t), NodeID: "pi", Address: g.Address}
	options.TakeOver = options.Home.Path("clawgo.json")
	Check(t, os.WriteFile(options.TakeOver, []byte(`{"nodeId": "old", "token": "old-token"}`), 0o600))
	connectOnce(t, g, options, true)
	connectOnce(t, g, options, false)
	Check(t, os.Remove(options.TakeOver))
	connectOnce(t, g, options, false)
}

func TestWhereAJoinURLMayTakeTheToken(t *testing.T) {
	pin, otherPin := strings.Repeat("a", 64), strings.Repeat("b", 64)
	url := func(pin string, addresses ...string) discovery.JoinURL {
		return discovery.JoinURL{Addresses: addresses, Fingerprint: pin, Secret: "secret"}
	}
	paired := func(pin, usedURL string) identity {
		return identity{
			Credentials: client.Credentials{Token: "token", Address: "home:1", Fingerprint: pin},
			Plaintext:   pin == "",
			Used:        usedOptions{JoinURL: usedURL},
		}
	}
	plain := url("", "first:1", "home:1")
	for _, test := range []struct {
		name   string
		stored identity
		join   discovery.JoinURL
		want   string // the address that gets the token
	}{
		{"the same plaintext URL", paired("", digest(plain.String())), plain, "home:1"},
		{"plaintext, with no URL on record", paired("", ""), plain, "home:1"},
		{"another plaintext URL", paired("", digest("another")), plain, ""},
		{"plaintext elsewhere", paired("", ""), url("", "away:1"), ""},
		{"from TLS to plaintext", paired(pin, ""), plain, ""},
		{"back to the plaintext URL from TLS", paired(pin, digest(plain.String())), plain, ""},
		{"from plaintext to TLS", paired("", ""), url(pin, "home:1"), "home:1"},
		{"from plaintext to TLS elsewhere", paired("", ""), url(pin, "away:1"), ""},
		{"the same pin elsewhere", paired(pin, ""), url(pin, "away:1"), "away:1"},
		{"another pin", paired(pin, ""), url(otherPin, "home:1"), ""},
	} {
		id := test.stored
		_, err := id.apply(Options{}, &test.join)
		Check(t, err)
		got := ""
		if id.Token != "" {
			got = id.Address
		}
		Equal(t, test.name, got, test.want)
	}
}

func TestForgetAloneForgets(t *testing.T) {
	id := identity{NodeID: "pi", Credentials: client.Credentials{Token: "token", Address: "home:1"}, Plaintext: true}
	_, err := id.apply(Options{Forget: true}, nil)
	Check(t, err)
	Equal(t, "the identity", id, identity{NodeID: "pi"})
}
