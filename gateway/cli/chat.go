package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	"github.com/nodegate/nodegate/gateway/internal/nodecli"
)

// isOnlyANode reports whether the state folder has a node, and no gateway is known.
func (c *cli) isOnlyANode() bool {
	return c.remote.url == "" && c.localSocket() != systemSocket && !pathExists(c.home.Database()) && pathExists(c.home.Path("node.json"))
}

func (c *cli) chooseAgent() nodecli.Agent {
	if c.isOnlyANode() {
		return c.nodeSide.HostAgent()
	}
	return gatewayAgent{c}
}

// gatewayAgent is the agent as the control plane reaches it.
type gatewayAgent struct{ cli *cli }

func (a gatewayAgent) Send(ctx context.Context, turn api.SendParams, each func(api.RunEvent) error) error {
	return follow(ctx, a.cli, api.Send, turn, each)
}

func (a gatewayAgent) Abort(ctx context.Context, params api.AbortParams) error {
	_, err := call(ctx, a.cli, api.Abort, params)
	return err
}

func (c *cli) sessionsCommand() *cobra.Command {
	reset := command("reset KEY", "Begin a session afresh, and archive its transcript", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return show(ctx, c, api.ResetSession, api.SessionParams{Key: args[0]}, func(s api.Session) { c.printf("%q begins afresh.", s.Key) })
	})
	reset.Example = "  nodegate sessions reset main"
	return group("sessions", "List, read and clear the sessions of chat", c.sessionsListCommand(), c.sessionsShowCommand(), c.sessionsDeleteCommand(), reset)
}

func (c *cli) sessionsListCommand() *cobra.Command {
	var params api.SessionsParams
	cmd := command("list", "List the sessions, newest first", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return show(ctx, c, api.ListSessions, params, func(result api.Sessions) {
			var rows [][]string
			for _, s := range result.Sessions {
				rows = append(rows, []string{c.when(s.UpdatedAt), s.DisplayName, s.Key})
			}
			if rows == nil {
				c.remark(`There are none. "nodegate chat" begins one.`)
			} else {
				c.table([]string{"UPDATED", "NAME", "KEY"}, rows)
			}
		})
	})
	cmd.Example = `  nodegate sessions list --limit 10
  nodegate sessions list --archived`
	cmd.Flags().IntVarP(&params.Limit, "limit", "n", 0, "how many to list (default all)")
	cmd.Flags().BoolVar(&params.Archived, "archived", false, "list the transcripts that were put aside")
	return cmd
}

func (c *cli) sessionsShowCommand() *cobra.Command {
	var params api.HistoryParams
	cmd := command("show [KEY]", "Print a session's newest messages", cobra.MaximumNArgs(1), func(ctx context.Context, args []string) error {
		params.Key = cmp.Or(args...)
		history, err := call(ctx, c, api.GetHistory, params)
		if err == nil && history.SessionID == "" {
			err = fmt.Errorf(`there is no session %q: "nodegate sessions list" shows those that exist`, history.SessionKey)
		}
		if err != nil {
			return err
		}
		return c.print(history, func() {
			for _, text := range history.Messages {
				var message agent.Message
				_ = peerjson.Unmarshal(text, &message) // The gateway wrote it.
				c.printMessage(message)
			}
		})
	})
	cmd.Example = `  nodegate sessions show
  nodegate sessions show holiday --limit 20`
	cmd.Flags().IntVarP(&params.Limit, "limit", "n", 200, "how many messages to print")
	return cmd
}

// printMessage indents the text, so that none can pass for a message of its own.
func (c *cli) printMessage(message agent.Message) {
	c.printf("%s", list(string(message.Role), message.ToolName, c.when(message.Timestamp)))
	var texts []string
	for _, part := range message.Content {
		switch part.Type {
		case agent.PartText:
			texts = append(texts, part.Text)
		case agent.PartImage:
			texts = append(texts, fmt.Sprintf("[%s]", list(part.MimeType, part.FileName)))
		case agent.PartToolCall:
			texts = append(texts, fmt.Sprintf("[calls %s %s]", part.Name, part.Arguments))
		}
	}
	if message.StopReason == agent.StopError || message.StopReason == agent.StopAborted {
		texts = append(texts, fmt.Sprintf("[%s%s]", message.StopReason, labelled(": ", message.ErrorMessage)))
	}
	fmt.Fprintf(c.Stdout, "  %s\n", strings.ReplaceAll(cmdline.SafeLines(strings.Join(texts, "\n")), "\n", "\n  "))
}

func (c *cli) sessionsDeleteCommand() *cobra.Command {
	var params api.DeleteParams
	cmd := command("delete KEY", "Remove a session, and archive its transcript", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		params.Key = args[0]
		return show(ctx, c, api.DeleteSession, params, func(result api.Deleted) {
			c.printf("Deleted %q.%s", params.Key, labelled(" Its transcript is kept as ", list(result.Archived...)))
		})
	})
	cmd.Example = `  nodegate sessions delete holiday
  nodegate sessions delete holiday --erase`
	cmd.Flags().BoolVar(&params.Erase, "erase", false, "erase the transcript instead; deleting an archive always does")
	return cmd
}
