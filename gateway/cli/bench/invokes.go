package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodegate/nodegate/gateway/control/api"
)

// way is one interface to a gateway, with the same two errands.
type way struct {
	name         string
	invoke, list func() error
}

// ways opens every interface of a running gateway, until ctx ends.
func (h *gatewayHome) ways(ctx context.Context) ([]way, error) {
	port, err := h.controlPort(ctx)
	if err != nil {
		return nil, err
	}
	web, err := api.Remote(port.url, port.token, "")
	if err != nil {
		return nil, err
	}
	ws, err := port.dial(ctx)
	if err != nil {
		return nil, err
	}
	agent, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx, &mcp.CommandTransport{Command: h.command(ctx, "mcp", "--allow", "*:*")}, nil)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() {
		ws.close()
		web.Close()
		_ = agent.Close()
	})

	request := func(method, params string) func() error {
		return func() error {
			return only(ws.exchange(ctx, fmt.Sprintf(`{"type":"req","id":"1","method":%q,"params":%s}`, method, params)))
		}
	}
	tool := func(name string, arguments map[string]any) func() error {
		return func() error {
			result, err := agent.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: arguments})
			if err == nil && result.IsError {
				err = fmt.Errorf("the tool failed: %v", result.Content[0])
			}
			return err
		}
	}
	return []way{
		{"HTTP",
			func() error {
				return only(api.Invoke.Call(ctx, web, api.InvokeParams{Node: nodeID(0), Command: "device.info"}))
			},
			func() error { return only(api.ListNodes.Call(ctx, web, api.None{})) }},
		{"WebSocket", request("nodes.invoke", `{"node":"`+nodeID(0)+`","command":"device.info"}`), request("nodes.status", "{}")},
		{"MCP", tool("invoke", map[string]any{"node": nodeID(0), "command": "device.info"}), tool("list_nodes", map[string]any{})},
		{"CLI", h.cli(ctx, "nodes", "invoke", "--node", nodeID(0), "--command", "device.info"), h.cli(ctx, "nodes", "status")},
	}, nil
}

func only[T any](_ T, err error) error { return err }

func (h *gatewayHome) cli(ctx context.Context, args ...string) func() error {
	return func() error { return only(h.runCLI(ctx, io.Discard, args...)) }
}

func (b *bench) invokes(ctx context.Context) error {
	home, err := b.newHome(ctx, 1)
	if err != nil {
		return err
	}
	return inTurn(ctx, 1, []peer{home.peer()}, func(p peer, s *server) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		ways, err := home.ways(ctx)
		for _, c := range []struct {
			label string
			size  int
			tls   bool
		}{{"a small invoke", 100, false}, {"a small invoke to a node on TLS", 100, true}, {"a 1 MB result", 1e6, false}, {"a 10 MB result", 1e7, false}} {
			var n *node
			if p.tls = c.tls; err == nil {
				n, err = connect(ctx, p, s.address, 0)
			}
			if err != nil {
				return err
			}
			const log = `2027-01-01 \"GET /é\" 200 in 3 ms, from the usual place, with the usual outcome and no remark at all\n`
			quoted, _ := jsontext.AppendQuote(nil, `{"log":"`+strings.Repeat(log, c.size/len(log))+`"}`)
			go func() {
				for err := error(nil); err == nil; {
					err = n.answer(quoted)
				}
			}()
			for _, w := range ways {
				err = cmp.Or(err, b.timeMedian(c.label+", through "+w.name, w.invoke))
			}
			n.close()
		}
		return err
	})
}
