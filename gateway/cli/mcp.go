package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/operator/mcp"
)

func (c *cli) mcpCommand() *cobra.Command {
	var allow []string
	var url, tokenFile, pin string
	cmd := command("mcp [--allow NODE:COMMAND]...", "Serve the nodes to an agent over MCP, on stdio", cobra.ArbitraryArgs, func(ctx context.Context, more []string) error {
		if allow == nil && len(more) > 0 {
			return fmt.Errorf("unexpected argument %q: patterns follow --allow", more[0])
		}
		rules := pattern.Rules(append(allow, more...))
		if err := rules.Check(); err != nil {
			return fmt.Errorf("--allow: %w", err)
		}
		gateway := c.client()
		if url != "" {
			token, err := c.readText(tokenFile)
			if err != nil {
				return fmt.Errorf("--token-file: %w", err)
			}
			if gateway, err = api.Remote(url, strings.TrimSpace(string(token)), pin); err != nil {
				return err
			}
		} else if rules == nil {
			rules = pattern.Rules{}
			c.remark("Without --allow, nodes can be listed but not invoked.")
		}
		defer gateway.Close()
		if err := mcp.New(gateway, rules).Run(ctx, &sdk.IOTransport{Reader: lingering{os.Stdin}, Writer: os.Stdout}); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	})
	cmd.Example = "  nodegate mcp --allow 'kitchen:camera.snap' --allow '*:system.notify'"
	cmd.Flags().StringArrayVar(&allow, "allow", nil, "a `node:command` pattern that the agent may invoke; may be repeated")
	cmd.Flags().StringVar(&url, "url", "", "the control `URL` of a gateway elsewhere")
	cmd.Flags().StringVar(&tokenFile, "token-file", "", "a `file` that holds a JWT for that gateway")
	cmd.Flags().StringVar(&pin, "tls-fingerprint", "", "accept that gateway's own certificate by its `SHA-256`")
	cmd.MarkFlagsRequiredTogether("url", "token-file")
	return cmd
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
