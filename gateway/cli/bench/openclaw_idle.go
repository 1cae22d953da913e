package bench

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/control/api"
)

// dialOpenClaw opens a socket, and returns the nonce of its challenge.
func dialOpenClaw(ctx context.Context, url string) (_ socket, nonce string, _ error) {
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}                             //nolint:gosec // It is load, and holds no secret of worth.
	conn, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}}) //nolint:bodyclose // Dial does.
	if err != nil {
		return socket{}, "", err
	}
	conn.SetReadLimit(-1)
	challenge, err := socket{conn}.exchange(ctx, "") // A failure closes the connection.
	return socket{conn}, challenge.Get("payload.nonce").Str, err
}

// call returns the payload of the response to a request, and skips events.
func (s socket) call(ctx context.Context, method, params string) (gjson.Result, error) {
	frame, err := s.exchange(ctx, fmt.Sprintf(`{"type":"req","id":"1","method":%q,"params":%s}`, method, params))
	for err == nil && frame.Get("type").Str != "res" {
		frame, err = s.exchange(ctx, "")
	}
	if err == nil && !frame.Get("ok").Bool() {
		err = fmt.Errorf("%s failed: %.300s", method, frame.Get("error").Raw)
	}
	return frame.Get("payload"), err
}

// keyedNode is one of the load that speaks OpenClaw's protocol.
type keyedNode struct {
	socket
	id, token string
}

// connect signs in with the node's token, as the credential of that name, and keeps the one that it gets.
func (n *keyedNode) connect(ctx context.Context, url string, index int, credential string) error {
	seed := sha256.Sum256([]byte(nodeID(index)))
	key := ed25519.NewKeyFromSeed(seed[:])
	public := key.Public().(ed25519.PublicKey)
	n.id = fmt.Sprintf("%x", sha256.Sum256(public))
	opened, nonce, err := dialOpenClaw(ctx, url)
	if err != nil {
		return err
	}
	n.socket = opened
	encode := base64.RawURLEncoding.EncodeToString
	signature := ed25519.Sign(key, fmt.Appendf(nil, "v3|%s|node-host|node|node||1|%s|%s|linux|", n.id, n.token, nonce))
	welcome, err := n.call(ctx, "connect", fmt.Sprintf(`{"minProtocol":4,"maxProtocol":4,"role":"node","auth":{%q:%q},`+
		`"client":{"id":"node-host","mode":"node","displayName":"Bench %d","platform":"linux","version":"1.0"},`+
		`"commands":["camera.clip","camera.snap","device.info"],"device":{"id":%q,"publicKey":%q,"signature":%q,"signedAt":1,"nonce":%q}}`,
		credential, n.token, index, n.id, encode(public), encode(signature), nonce))
	n.token = welcome.Get("auth.deviceToken").Str
	return err
}

func connectKeyed(ctx context.Context, nodes []keyedNode, url, credential string) error {
	var group errgroup.Group
	group.SetLimit(busyNodes)
	for i := range nodes {
		group.Go(func() error { return nodes[i].connect(ctx, url, i, credential) })
	}
	return group.Wait()
}

func closeKeyed(nodes []keyedNode) {
	for _, n := range nodes {
		if n.Conn != nil {
			n.close()
		}
	}
}

// pairKeyed pairs nodes by one invite, which needs TLS, and then lets them do without.
func (h *gatewayHome) pairKeyed(ctx context.Context, nodes []keyedNode) error {
	gateway, err := h.start(ctx)
	if err != nil {
		return err
	}
	defer gateway.stop()
	operator := api.Local(h.home.Socket())
	defer operator.Close()
	invitation, err := api.Invite.Call(ctx, operator, api.InviteParams{Uses: len(nodes)})
	if err != nil {
		return err
	}
	join, err := discovery.ParseJoinURL(invitation.URL)
	if err != nil {
		return err
	}
	for i := range nodes {
		nodes[i].token = join.Secret
	}
	defer closeKeyed(nodes)
	if err := connectKeyed(ctx, nodes, "wss://"+gateway.address, "bootstrapToken"); err != nil {
		return err
	}
	for _, n := range nodes {
		if _, err := api.Grant.Call(ctx, operator, api.GrantParams{Node: n.id, Plaintext: true}); err != nil {
			return err
		}
	}
	return nil
}

// idleOpenClawNodes counts all memory above that of a gateway with no paired node.
func (b *bench) idleOpenClawNodes(ctx context.Context) error {
	home, err := b.newHome(ctx, 0)
	if err != nil {
		return err
	}
	gateway, err := home.start(ctx)
	if err != nil {
		return err
	}
	time.Sleep(500 * time.Millisecond)
	empty := gateway.memory("VmRSS")
	gateway.stop()
	nodes := make([]keyedNode, b.nodes)
	if err := home.pairKeyed(ctx, nodes); err != nil {
		return err
	}
	plain, secure := home.peer(), home.peer()
	secure.tls = true
	return inTurn(ctx, b.rounds, []peer{plain, secure}, func(p peer, s *server) error {
		label, scheme := "", "ws://"
		if p.tls {
			label, scheme = "TLS: ", "wss://"
		}
		defer closeKeyed(nodes)
		if err := connectKeyed(ctx, nodes, scheme+s.address, "deviceToken"); err != nil {
			return err
		}
		time.Sleep(settleTime)
		b.report.add(ours, label+"resident memory per idle OpenClaw node", "KiB", (s.memory("VmRSS")-empty)/float64(len(nodes)))
		for _, n := range nodes { // They must all have stayed.
			if _, err := n.call(ctx, "node.pending.pull", "{}"); err != nil {
				return err
			}
		}
		return nil
	})
}
