package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/process"
)

// openClawRelease is the one that is measured, of those that "make openclaw" installs.
const openClawRelease = "2026.9.6"

func (b *bench) openClawNodes(ctx context.Context) error {
	if _, err := os.Stat(b.openClawProgram()); err != nil {
		skip(openClaw, `"make openclaw" installs it`)
		return b.idleOpenClawNodes(ctx)
	}
	for range b.rounds {
		if err := b.hostOnOurs(ctx); err != nil {
			return fmt.Errorf("%s: %w", ours, err)
		}
		if err := b.hostOnTheirs(ctx); err != nil {
			return fmt.Errorf("%s: %w", openClaw, err)
		}
	}
	return b.idleOpenClawNodes(ctx)
}

func (b *bench) openClawProgram() string {
	return filepath.Join(b.openClaw, openClawRelease, "node_modules", ".bin", "openclaw")
}

// openClawArgs returns the arguments with which env runs OpenClaw in a fresh home, so that
// it finds none of the user's state or keys.
func (b *bench) openClawArgs(token string, args ...string) ([]string, error) {
	home, err := os.MkdirTemp(b.scratch, "")
	return append([]string{
		"-i", "HOME=" + home, "TMPDIR=" + home, "PATH=" + filepath.Join(b.openClaw, "node", "bin") + ":/usr/bin:/bin",
		"OPENCLAW_GATEWAY_TOKEN=" + token, "OPENCLAW_DISABLE_BONJOUR=1", "OPENCLAW_NO_AUTO_UPDATE=1", b.openClawProgram(),
	}, args...), err
}

func (b *bench) hostOnOurs(ctx context.Context) error {
	home, err := b.newHome(ctx, 0)
	if err != nil {
		return err
	}
	gateway, err := home.start(ctx)
	if err != nil {
		return err
	}
	defer gateway.stop()
	port, err := home.controlPort(ctx)
	if err != nil {
		return err
	}
	operator, err := port.dial(ctx)
	if err != nil {
		return err
	}
	defer operator.close()
	local := api.Local(home.home.Socket())
	defer local.Close()
	approve := func() (nodeID string) {
		pending, _ := api.ListPending.Call(ctx, local, api.None{}) // It is tried again.
		for _, request := range pending.Requests {
			_, _ = api.Approve.Call(ctx, local, api.ApproveParams{RequestID: request.ID})
		}
		nodes, _ := operator.call(ctx, "nodes.status", "{}")
		return nodes.Get("nodes.0.nodeId").Str
	}
	return b.measureHost(ctx, ours, gateway, "", approve, func(nodeID string) (gjson.Result, error) {
		return operator.call(ctx, "nodes.invoke", fmt.Sprintf(`{"node":%q,%s}`, nodeID, whichShell))
	})
}

const whichShell = `"command":"system.which","params":{"bins":["sh"]}`

func (b *bench) hostOnTheirs(ctx context.Context) error {
	token := rand.Text()
	args, err := b.openClawArgs(token, "gateway", "run", "--allow-unconfigured", "--bind", "loopback", "--port", "PORT")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx) // That also stops its launcher's children.
	defer cancel()
	gateway, err := start(ctx, nil, "env", args...)
	if err != nil {
		return err
	}
	defer func() {
		cancel()
		_ = process.Wait(gateway.cmd)
	}()

	// This is how OpenClaw's manual has a program on the same machine connect.
	connect := fmt.Sprintf(`{"minProtocol":4,"maxProtocol":4,"role":"operator","scopes":["operator.admin"],"auth":{"token":%q},`+
		`"client":{"id":"gateway-client","mode":"backend","version":"1","platform":"linux"}}`, token)
	var operator socket
	if !eventually(ctx, func() bool { // It listens before it is ready.
		time.Sleep(500 * time.Millisecond)
		if operator, _, err = dialOpenClaw(ctx, "ws://"+gateway.address); err != nil {
			return false
		}
		if _, err = operator.call(ctx, "connect", connect); err != nil {
			operator.close()
		}
		return err == nil
	}) {
		return gateway.complaints.Explain(fmt.Errorf("cannot connect: %w", err))
	}
	defer operator.close()
	approve := func() (nodeID string) {
		for _, kind := range []string{"device", "node"} { // The second step is for its commands.
			requests, _ := operator.call(ctx, kind+".pair.list", "{}") // It is tried again.
			for _, id := range requests.Get("pending.#.requestId").Array() {
				_, _ = operator.call(ctx, kind+".pair.approve", `{"requestId":`+id.Raw+`}`)
			}
		}
		nodes, _ := operator.call(ctx, "node.list", "{}")
		return nodes.Get("nodes.#(connected==true).nodeId").Str
	}
	return b.measureHost(ctx, openClaw, gateway, token, approve, func(nodeID string) (gjson.Result, error) {
		return operator.call(ctx, "node.invoke", fmt.Sprintf(`{"nodeId":%q,"idempotencyKey":%q,%s}`, nodeID, rand.Text(), whichShell))
	})
}

// measureHost connects the real host to a gateway. Approve is repeated until invoke works
// with the id that it returns.
func (b *bench) measureHost(
	ctx context.Context, name string, gateway *server, token string, approve func() string, invoke func(nodeID string) (gjson.Result, error),
) error {
	address, port, _ := strings.Cut(gateway.address, ":")
	args, err := b.openClawArgs(token, "node", "run", "--host", address, "--port", port)
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	host := &server{cmd: process.Command(running, "env", args...)}
	host.cmd.Stderr = &host.complaints
	if err := host.cmd.Start(); err != nil {
		return err
	}
	defer func() {
		stop()
		_ = process.Wait(host.cmd)
	}()

	var nodeID string
	which := func() error {
		result, err := invoke(nodeID)
		if err == nil && !strings.Contains(result.Raw, "/bin/sh") {
			err = fmt.Errorf("the result is %.300s", result.Raw)
		}
		return err
	}
	if !eventually(ctx, func() bool {
		time.Sleep(500 * time.Millisecond)
		nodeID = approve()
		err = which()
		return err == nil
	}) {
		return host.complaints.Explain(errors.Join(errors.New("the host took no invoke"), err))
	}
	time.Sleep(settleTime)
	b.report.add(name, "a gateway with one OpenClaw host: resident memory", "MiB", residentWithChildren(gateway.cmd.Process.Pid)/1024)
	if _, err := timeEach(during(2*time.Second), which); err != nil { // Node.js compiles what it runs often.
		return err
	}
	times, err := timeEach(during(b.duration), which)
	b.report.addTime(name, "system.which on OpenClaw's host, median", median(times))
	return err
}
