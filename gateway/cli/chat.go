package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/nodehost"
)

func (c *cli) chatCommand() *cobra.Command {
	var turn api.SendParams
	cmd := command("chat [MESSAGE]...", "Talk to the agent: one message, from stdin, or in a conversation", cobra.ArbitraryArgs, func(ctx context.Context, args []string) error {
		switch {
		case len(args) > 0:
			return c.say(ctx, turn, strings.Join(args, " "))
		case c.interactive:
			return c.converse(ctx, turn)
		}
		text, err := c.readText("-")
		if err != nil {
			return fmt.Errorf("stdin: %w", err)
		}
		return c.say(ctx, turn, strings.TrimSpace(string(text)))
	})
	cmd.Long = cmd.Short + ".\nOn a machine that runs only a node host, it talks as that node."
	cmd.Flags().StringVarP(&turn.Key, "session", "s", "main", "the session's `key`")
	cmd.Flags().BoolVar(&turn.Voice, "voice", false, "ask for a reply to be spoken: short, and in plain sentences")
	return cmd
}

func (c *cli) converse(ctx context.Context, turn api.SendParams) error {
	c.remark("This is the session %q. Ctrl-D ends the conversation.", turn.Key)
	for {
		message, err := c.ask(ctx, "> ")
		if errors.Is(err, io.EOF) || ctx.Err() != nil {
			c.remark("")
			return nil
		} else if err != nil {
			return err
		}
		if message == "" {
			continue
		}
		if err := c.say(ctx, turn, message); errors.Is(err, api.ErrNoGateway) || errors.Is(err, nodehost.ErrNotRunning) {
			return err
		} else if err != nil {
			c.remark("%v", err)
		}
	}
}

// say prints the reply as it comes. An interrupt aborts the run.
func (c *cli) say(ctx context.Context, turn api.SendParams, message string) error {
	turn.Message = message
	var last api.RunEvent
	midLine := false
	err := c.sendTurn(ctx, turn, func(event api.RunEvent) error {
		if last = event; c.json {
			return c.printJSON(event, false)
		}
		if event.Delta != "" {
			fmt.Fprint(c.stdout, safeLines(strings.ReplaceAll(event.Delta, "\r", "")))
			midLine = !strings.HasSuffix(event.Delta, "\n")
		}
		return nil
	})
	if midLine {
		fmt.Fprintln(c.stdout)
	}
	switch {
	case ctx.Err() != nil && last.RunID != "":
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		err = c.abortTurn(ctx, api.AbortParams{SessionParams: turn.SessionParams, RunID: last.RunID})
		return cmp.Or(err, errors.New("aborted"))
	case err != nil || last.State == "final":
		return err
	default:
		return errors.New(cmp.Or(last.Error, "the run was aborted"))
	}
}

// isOnlyANode reports whether the state folder has a node, and no gateway is known.
func (c *cli) isOnlyANode() bool {
	return c.remote.url == "" && c.localSocket() != systemSocket && !pathExists(c.home.Database()) && pathExists(c.home.Path("node.json"))
}

func (c *cli) sendTurn(ctx context.Context, turn api.SendParams, each func(api.RunEvent) error) error {
	if !c.isOnlyANode() {
		return follow(ctx, c, api.Send, turn, each)
	}
	err := nodehost.Ask(ctx, c.home, nodehost.ChatSend, turn, each)
	if errors.Is(err, nodehost.ErrNotRunning) {
		return fmt.Errorf("%w\nThis machine talks through its node host: start \"nodegate node\" as this user, and let it find its gateway", err)
	}
	return err
}

func (c *cli) abortTurn(ctx context.Context, params api.AbortParams) error {
	if c.isOnlyANode() {
		return nodehost.Ask(ctx, c.home, nodehost.ChatAbort, params, func(api.None) error { return nil })
	}
	_, err := call(ctx, c, api.Abort, params)
	return err
}

func (c *cli) sessionsCommand() *cobra.Command {
	return group("sessions", "List, read and clear conversations", c.sessionsListCommand(), c.sessionsShowCommand(), c.sessionsDeleteCommand(),
		command("reset KEY", "Begin a session afresh, and archive its transcript", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
			return show(ctx, c, api.ResetSession, api.SessionParams{Key: args[0]}, func(s api.Session) { c.printf("%q begins afresh.", s.Key) })
		}))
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
	fmt.Fprintf(c.stdout, "  %s\n", strings.ReplaceAll(safeLines(strings.Join(texts, "\n")), "\n", "\n  "))
}

func (c *cli) sessionsDeleteCommand() *cobra.Command {
	var params api.DeleteParams
	cmd := command("delete KEY", "Remove a session, and archive its transcript", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		params.Key = args[0]
		return show(ctx, c, api.DeleteSession, params, func(result api.Deleted) {
			c.printf("Deleted %q.%s", params.Key, labelled(" Its transcript is kept as ", list(result.Archived...)))
		})
	})
	cmd.Flags().BoolVar(&params.Erase, "erase", false, "erase the transcript instead; deleting an archive always does")
	return cmd
}
