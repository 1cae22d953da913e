package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/operator/mcp"
)

func (c *cli) mcpCommand() *cobra.Command {
	var allow []string
	cmd := command("mcp [--allow NODE:COMMAND]...", "Serve the nodes to an agent over MCP, on stdio", cobra.ArbitraryArgs, func(ctx context.Context, more []string) error {
		if allow == nil && len(more) > 0 {
			return fmt.Errorf("unexpected argument %q: patterns follow --allow", more[0])
		}
		rules := pattern.Rules(append(allow, more...))
		if err := rules.Check(); err != nil {
			return fmt.Errorf("--allow: %w", err)
		}
		if rules == nil && c.remote.url == "" { // A token has limits of its own.
			rules = pattern.Rules{}
			c.remark("Without --allow, nodes can be listed but not invoked.")
		}
		server := mcp.New(c.client(), rules)
		server.AddReceivingMiddleware(c.adviseOnTools)
		if err := server.Run(ctx, &sdk.IOTransport{Reader: lingering{os.Stdin}, Writer: os.Stdout}); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	})
	cmd.Example = "  nodegate mcp --allow 'kitchen:camera.snap' --allow '*:system.notify' --allow 'porch:readings.*'"
	cmd.Flags().StringArrayVar(&allow, "allow", nil, "a `node:command` pattern that the agent may invoke, or node:readings.NAME that it may read; may be repeated")
	return cmd
}

// adviseOnTools adds to a tool's failure what to do about a gateway elsewhere.
func (c *cli) adviseOnTools(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, request)
		if tool, ok := result.(*sdk.CallToolResult); ok && tool != nil && c.remote.url != "" {
			if advice := c.remoteAdvice(tool.GetError()); advice != "" {
				tool.Content = append(tool.Content, &sdk.TextContent{Text: advice})
			}
		}
		return result, err
	}
}

// lingering input is slow to end. The SDK takes up a cancellation in the background,
// so the end would overtake one that a client sends just before it quits.
type lingering struct{ io.ReadCloser }

func (l lingering) Read(p []byte) (int, error) {
	n, err := l.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		time.Sleep(200 * time.Millisecond)
	}
	return n, err
}
