package nodecli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	"github.com/nodegate/nodegate/gateway/internal/nodehost"
	"github.com/nodegate/nodegate/gateway/internal/statedir"
)

// Agent is a way to reach the gateway's agent.
type Agent interface {
	Send(ctx context.Context, turn api.SendParams, each func(api.RunEvent) error) error
	Abort(ctx context.Context, params api.AbortParams) error
}

// hostAgent reaches it through the running node host, as that node.
type hostAgent struct {
	home    statedir.Home
	program string
}

// HostAgent returns the way through this machine's node host.
func (c *Commands) HostAgent() Agent { return hostAgent{*c.Home, c.Program} }

func (a hostAgent) Send(ctx context.Context, turn api.SendParams, each func(api.RunEvent) error) error {
	err := nodehost.Ask(ctx, a.home, nodehost.ChatSend, turn, each)
	if errors.Is(err, nodehost.ErrNotRunning) {
		return fmt.Errorf("%w\nThis machine talks through its node host: start %q as this user, and let it find its gateway", err, a.program+" node")
	}
	return err
}

func (a hostAgent) Abort(ctx context.Context, params api.AbortParams) error {
	return nodehost.Ask(ctx, a.home, nodehost.ChatAbort, params, func(api.None) error { return nil })
}

// Chat builds "chat". It calls chooseAgent once the flags are parsed.
func (c *Commands) Chat(chooseAgent func() Agent) *cobra.Command {
	var turn api.SendParams
	cmd := cmdline.Command("chat [MESSAGE]...", "Talk to the agent: one message, from stdin, or in a conversation", cobra.ArbitraryArgs, func(ctx context.Context, args []string) error {
		agent := chooseAgent()
		switch {
		case len(args) > 0:
			return c.say(ctx, agent, turn, strings.Join(args, " "))
		case c.Interactive:
			return c.converse(ctx, agent, turn)
		}
		text, err := c.ReadText("-")
		if err != nil {
			return fmt.Errorf("stdin: %w", err)
		}
		return c.say(ctx, agent, turn, strings.TrimSpace(string(text)))
	})
	cmd.Example = c.examples("chat", `chat "How warm is the greenhouse?"`, "chat --session holiday < question.txt")
	cmd.Long = cmd.Short + ".\nOn a machine that runs only a node host, it talks as that node."
	cmd.Flags().StringVarP(&turn.Key, "session", "s", "main", "the session's `key`")
	cmd.Flags().BoolVar(&turn.Voice, "voice", false, "ask for a reply to be spoken: short, and in plain sentences")
	return cmd
}

func (c *Commands) converse(ctx context.Context, agent Agent, turn api.SendParams) error {
	c.Remark("This is the session %q. Ctrl-D ends the conversation.", turn.Key)
	for {
		message, err := c.Ask(ctx, "> ")
		if errors.Is(err, io.EOF) || ctx.Err() != nil {
			c.Remark("")
			return nil
		} else if err != nil {
			return err
		}
		if message == "" {
			continue
		}
		if err := c.say(ctx, agent, turn, message); errors.Is(err, api.ErrNoGateway) || errors.Is(err, nodehost.ErrNotRunning) {
			return err
		} else if err != nil {
			c.Remark("%v", err)
		}
	}
}

// say prints the reply as it comes. An interrupt aborts the run.
func (c *Commands) say(ctx context.Context, agent Agent, turn api.SendParams, message string) error {
	turn.Message = message
	var last api.RunEvent
	midLine := false
	err := agent.Send(ctx, turn, func(event api.RunEvent) error {
		if last = event; c.JSON {
			return c.PrintJSON(event, false)
		}
		if event.Delta != "" {
			fmt.Fprint(c.Stdout, cmdline.SafeLines(strings.ReplaceAll(event.Delta, "\r", "")))
			midLine = !strings.HasSuffix(event.Delta, "\n")
		}
		return nil
	})
	if midLine {
		fmt.Fprintln(c.Stdout)
	}
	switch {
	case ctx.Err() != nil && last.RunID != "":
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		err = agent.Abort(ctx, api.AbortParams{SessionParams: turn.SessionParams, RunID: last.RunID})
		return cmp.Or(err, errors.New("aborted"))
	case err != nil || last.State == "final":
		return err
	default:
		return errors.New(cmp.Or(last.Error, "the run was aborted"))
	}
}
