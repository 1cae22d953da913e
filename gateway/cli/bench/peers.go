package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/network/certs"
)

// exchange is something to send and the lines that answer it, by their starts.
type exchange struct {
	send   string
	expect []string
}

// peer is how to start a server and do the same work with it.
type peer struct {
	name  string
	start func(context.Context) (*server, error)
	// banner is set if the server speaks first, before any TLS.
	banner bool
	tls    bool
	// binary is set if the server sends no lines, so that an exchange expects whole packets.
	binary bool

	hello   func(node int) exchange
	ping    exchange
	request func(node int) exchange
	// broadcast is sent by one node, and expected by all.
	broadcast exchange
}

// gatewayHome is a state folder with paired nodes.
type gatewayHome struct {
	bench  *bench
	home   config.Home
	env    []string
	bind   string
	tokens []string
}

func (b *bench) newHome(ctx context.Context, nodes int, env ...string) (*gatewayHome, error) {
	dir, err := os.MkdirTemp(b.scratch, "")
	if err != nil {
		return nil, err
	}
	h := &gatewayHome{bench: b, home: config.Home(dir), bind: "loopback", env: append(env, "NODEGATE_HOME="+dir, "NODEGATE_CONTROL_PORT=0", "NODEGATE_CANVASHOST_PORT=0")}
	s, err := h.start(ctx)
	if err != nil {
		return nil, err
	}
	defer s.stop()
	return h, h.pair(ctx, api.Local(h.home.Socket()), nodes)
}

func (h *gatewayHome) pair(ctx context.Context, operator *api.Client, nodes int) error {
	defer operator.Close()
	for node := range nodes {
		added, err := api.Add.Call(ctx, operator, api.AddParams{NodeID: nodeID(node), Commands: []string{"camera.clip", "camera.snap", "device.info"}})
		if err != nil {
			return err
		}
		h.tokens = append(h.tokens, added.Token)
	}
	return nil
}

func nodeID(node int) string { return fmt.Sprintf("bench-%06d", node) }

func (h *gatewayHome) start(ctx context.Context) (*server, error) {
	return start(ctx, h.env, h.bench.nodegate, "serve", "--bind", h.bind, "--port", "PORT")
}

func (h *gatewayHome) peer() peer {
	const changed = `{"type":"event","event":"voicewake.changed"`
	return peer{
		name: ours, start: h.start,
		hello: func(node int) exchange {
			return exchange{fmt.Sprintf(`{"type":"hello","nodeId":%q,"token":%q,"displayName":"Bench %d","platform":"linux","version":"1.0",`+
				`"commands":["camera.clip","camera.snap","device.info"]}`+"\n", nodeID(node), h.tokens[node], node), []string{`{"type":"hello-ok"`, changed}}
		},
		ping: exchange{`{"type":"ping","id":"1"}` + "\n", []string{`{"type":"pong"`}},
		request: func(int) exchange {
			return exchange{smallRequest + "\n", []string{`{"type":"res","id":"1234","ok":true`}}
		},
		broadcast: exchange{`{"type":"req","id":"set","method":"voicewake.set","paramsJSON":"{\"triggers\":[\"computer\"]}"}` + "\n", []string{changed}},
	}
}

const smallRequest = `{"type":"req","id":"1234","method":"voicewake.get","paramsJSON":"{}"}`

// natsPeer checks one shared token, and routes the bytes that we parse.
func (b *bench) natsPeer(secure bool, flags ...string) (peer, error) {
	args := append([]string{"--addr", "127.0.0.1", "--port", "PORT", "--auth", "benchmark"}, flags...)
	if secure {
		path := filepath.Join(b.scratch, "nats.pem")
		if _, err := certs.Load("", "", path); err != nil {
			return peer{}, err
		}
		args = append(args, "--tls", "--tlscert", path, "--tlskey", path)
	}
	publish := func(subject string) exchange {
		return exchange{fmt.Sprintf("PUB %s %d\r\n%s\r\n", subject, len(smallRequest), smallRequest), []string{"MSG " + subject, `{"type"`}}
	}
	return peer{
		name: nats, banner: true, tls: secure,
		start: func(ctx context.Context) (*server, error) { return start(ctx, nil, b.nats, args...) },
		hello: func(node int) exchange {
			return exchange{fmt.Sprintf(`CONNECT {"verbose":false,"auth_token":"benchmark","name":%q}`+"\r\nSUB all 1\r\nSUB n%d 2\r\nPING\r\n", nodeID(node), node), []string{"PONG"}}
		},
		ping:      exchange{"PING\r\n", []string{"PONG"}},
		request:   func(node int) exchange { return publish(fmt.Sprint("n", node)) },
		broadcast: publish("all"),
	}, nil
}

// echoPeer gets the gateway's lines, and sends them back.
func echoPeer(like peer) peer {
	echoed := func(e exchange) exchange { return exchange{e.send, []string{`{"type"`}} }
	return peer{
		name: floor,
		start: func(ctx context.Context) (*server, error) {
			self, err := os.Executable()
			if err != nil {
				return nil, err
			}
			return start(ctx, nil, self, "-echo", "127.0.0.1:PORT")
		},
		hello:   func(node int) exchange { return echoed(like.hello(node)) },
		ping:    echoed(like.ping),
		request: func(node int) exchange { return echoed(like.request(node)) },
	}
}
