package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/audit"
	"github.com/nodegate/nodegate/gateway/commands"
	"github.com/nodegate/nodegate/gateway/hint"
	"github.com/nodegate/nodegate/pairing"
)

// settleTime is how old a connection must be for a command that has waited. An
// iPhone opens one that it closes at once, and would take the command with it.
const settleTime = 500 * time.Millisecond

// Invocation asks a node to run a command.
type Invocation struct {
	NodeID  string
	Command string
	Params  []byte // JSON, or empty
	// Timeout is how long to wait for the result. Zero means the command's own.
	Timeout time.Duration
	// Wait is how long to hold the command for a node that is offline.
	Wait time.Duration
	// Caller names who asks, for the audit trail.
	Caller string
	// Narrow, if set, is a further check that this caller must pass.
	Narrow func(node *pairing.Node, command string) *frames.Error
	// Quiet keeps a program's end from reaching the session that the params name.
	Quiet bool
	// byAgent is set when the result goes to the agent anyway.
	byAgent bool
}

// Result is a node's answer.
type Result struct {
	// Text is the payload as the node sent it, which may be nothing, or not JSON.
	Text []byte
	// Release must be called when Text has been passed on. Until then, a
	// large result keeps the next one waiting.
	Release func()
}

// Invoke sends a command and waits for its result. Every error is a
// [frames.Error], with the word for its cause in the detail "reason".
func (f *Fleet) Invoke(ctx context.Context, in Invocation) (Result, error) {
	start := time.Now()
	in.Command = strings.TrimSpace(in.Command)
	result, err := f.invoke(ctx, in)

	event := audit.Event{Kind: audit.KindInvoked, NodeID: in.NodeID, Reason: "ok"}
	outcome := fmt.Sprintf("%d bytes in %v", len(result.Text), time.Since(start).Round(100*time.Microsecond))
	if err != nil {
		event.Reason, _ = err.Details["reason"].(string)
		// What a node says of a failure may repeat the params.
		outcome, _, _ = strings.Cut(err.Message, nodeSays)
	}
	event.Message = fmt.Sprintf("%s invoked %.80q on %.80q: %s", in.Caller, in.Command, in.NodeID, outcome)
	f.trail.Record(event)
	if err != nil {
		return Result{}, err
	}
	return result, nil
}

// reach returns the link on which an invoke may be sent now, after waiting for
// one as long as the invoke allows.
func (f *Fleet) reach(ctx context.Context, in Invocation) (*pairing.Node, *Link, *frames.Error) {
	for giveUp := time.Now().Add(in.Wait); ; {
		node, link := f.registry.Node(in.NodeID), f.Link(in.NodeID)
		if node != nil && in.Narrow != nil {
			if err := in.Narrow(node, in.Command); err != nil {
				return nil, nil, err
			}
		}
		switch err, late := f.Check(node, in.Command), !time.Now().Before(giveUp); {
		case err != nil:
			return nil, nil, err
		case link != nil && link.token == node.Token && (late || time.Since(link.Since) > settleTime):
			return node, link, nil
		case late:
			return nil, nil, offline(node)
		}
		select {
		case <-ctx.Done():
			return nil, nil, failure(frames.CodeUnavailable, "cancelled", "the wait ended early (%v); the command was not sent", context.Cause(ctx))
		case <-time.After(settleTime / 5):
		}
	}
}

func (f *Fleet) invoke(ctx context.Context, in Invocation) (Result, *frames.Error) {
	node, link, refusal := f.reach(ctx, in)
	if refusal != nil {
		return Result{}, refusal
	}
	command := commands.Lookup(in.Command)
	params, err := command.Prepare(in.Params, link.Welcome(node).CanvasHostURL)
	if err != nil {
		return Result{}, failure(frames.CodeInvalidRequest, "params", "invalid params for %q: %v", in.Command, err)
	}
	id := uuid.NewString()
	line := (&frames.Frame{Type: frames.TypeInvoke, ID: frames.ID(id), Command: in.Command, Params: frames.PayloadOf(params)}).Line()
	if len(line) > frames.MaxLineToNode {
		return Result{}, failure(frames.CodeInvalidRequest, "params", "the params take %d bytes on the wire, and nodes read at most 8 MiB", len(line))
	}
	call := link.expect(id, newRun(in, params))
	if call == nil {
		return Result{}, offline(node)
	}
	defer func(sent time.Time) { f.timed(time.Since(sent)) }(time.Now())
	link.Send(line)

	timeout := cmp.Or(in.Timeout, command.Deadline(params))
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case answer := <-call.answer:
		return answer.result, answer.err
	case <-ctx.Done():
		link.abandon(id, call)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return Result{}, failure(frames.CodeUnavailable, "timeout", "timeout: %q did not answer within %v; the command may have run", node.Name(), timeout)
		}
		return Result{}, failure(frames.CodeUnavailable, "cancelled", "the wait ended early (%v); the command may have run", context.Cause(ctx))
	}
}

// Check returns why a command would not be sent to a node, or nil. A refusal
// names what lifts it.
func (f *Fleet) Check(node *pairing.Node, command string) *frames.Error {
	if node == nil {
		return failure(frames.CodeInvalidRequest, "unknown-node", "the node is not paired")
	}
	if command == "" {
		return failure(frames.CodeInvalidRequest, "no-command", "command required")
	}
	if pattern, denied := f.denied.Match(command); denied {
		return failure(frames.CodeForbidden, "denied", "%q is denied by the pattern %q: remove that from bridge.commands.deny to allow it", command, pattern)
	}
	if !slices.Contains(node.Commands, command) {
		return failure(frames.CodeForbidden, "undeclared", "%q does not declare %q: enable it on the node, or see what it offers with: %s",
			node.Name(), command, hint.Command("nodes describe", node.NodeID))
	}
	if !slices.Contains(node.Granted, command) {
		return failure(frames.CodeForbidden, "ungranted", "%q is not granted on %q: to grant it, run: %s",
			command, node.Name(), hint.Command("nodes grant", node.NodeID, command))
	}
	return nil
}

// Invokable returns the node's commands that pass Check.
func (f *Fleet) Invokable(node *pairing.Node) []string {
	return slices.DeleteFunc(slices.Clone(node.Granted), func(command string) bool { return f.Check(node, command) != nil })
}

func offline(node *pairing.Node) *frames.Error {
	seen := "it has never connected"
	if !node.LastSeen.IsZero() {
		seen = fmt.Sprintf("last seen %v ago, at %s", time.Since(node.LastSeen).Round(time.Second), node.LastSeen.Format(time.RFC3339))
	}
	return failure(frames.CodeUnavailable, "offline", "node not connected: %q is offline (%s)", node.Name(), seen)
}

func failure(code frames.Code, reason, format string, args ...any) *frames.Error {
	err := frames.Errorf(code, format, args...)
	err.Details = map[string]any{"reason": reason}
	return err
}
