package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/hint"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// settleTime is how old a connection must be for a command that has waited. An
// iPhone opens one that it closes at once, and would take the command with it.
const settleTime = 500 * time.Millisecond

// Invocation asks a node to run a command.
type Invocation struct {
	Caller access.Principal
	// Node is the pairing that is meant. A command that is held never goes to
	// the next owner of its id.
	Node    *pairing.Node
	Command string
	Params  []byte // JSON, or empty
	// Timeout is how long to wait for the result. Zero means the command's own.
	Timeout time.Duration
	// Wait is how long to hold the command for a node that is offline.
	Wait time.Duration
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
// [fault.Error] with a reason.
func (f *Fleet) Invoke(ctx context.Context, in Invocation) (Result, error) {
	start := time.Now()
	in.Command = strings.TrimSpace(in.Command)
	result, err := f.invoke(ctx, in)

	reason := "ok"
	outcome := fmt.Sprintf("%d bytes in %v", len(result.Text), time.Since(start).Round(100*time.Microsecond))
	if err != nil {
		reason, outcome = fault.From(err).Reason(), err.Error()
	}
	if reason == reasonNodeError { // What a node says of a failure may repeat the params.
		outcome = "the node refused or failed"
	}
	subject := ""
	if in.Node.IsGranted(in.Command) {
		subject = in.Command
	}
	f.trail.Record(audit.Event{
		Kind: audit.KindInvoked, Actor: in.Caller.Key(), NodeID: in.Node.NodeID, Reason: reason, Subject: subject,
		Message: fmt.Sprintf("%s invoked %.80q on %.80q: %s", in.Caller, in.Command, in.Node.NodeID, outcome),
	})
	return result, err
}

// RefuseUnseen returns the error of a caller who has named no node that it may
// know of. If that is for lack of a right, the trail hears of it as of any invoke.
func (f *Fleet) RefuseUnseen(caller access.Principal, query, command string, err error) error {
	if refusal := fault.From(err); refusal.Code == fault.CodeForbidden {
		event := audit.Event{Kind: audit.KindInvoked, Actor: caller.Key(), Reason: refusal.Reason()}
		if node, err := f.registry.Find(query); err == nil {
			event.NodeID = node.NodeID
		}
		event.Message = fmt.Sprintf("%s invoked %.80q on %.80q: %v", caller, command, cmp.Or(event.NodeID, query), refusal)
		f.trail.Record(event)
	}
	return err
}

func (f *Fleet) invoke(ctx context.Context, in Invocation) (Result, error) {
	node, link, err := f.reach(ctx, in)
	if err != nil {
		return Result{}, err
	}
	command := commands.Lookup(in.Command)
	params, err := command.Prepare(in.Params, func() string { return link.CanvasURL(node) })
	if err != nil {
		return Result{}, fault.Invalid("invalid params for %q: %v", in.Command, err).Because("params")
	}
	id := uuid.NewString()
	call := link.expect(id, newRun(in, params))
	if call == nil {
		return Result{}, offline(node)
	}
	sent := time.Now()
	if err := link.Invoke(id, in.Command, params); err != nil {
		link.deliver(id, answer{})
		return Result{}, fault.Invalid("%v", err).Because("params")
	}
	defer func() { f.timed(time.Since(sent)) }()

	timeout := cmp.Or(in.Timeout, command.Deadline(params))
	deadline := time.NewTimer(timeout)
	defer deadline.Stop()
	select {
	case answer := <-call.answer:
		return answer.result, answer.err
	case <-deadline.C:
		link.abandon(id, call)
		return Result{}, fault.Unavailable("timeout: %q did not answer within %v; the command may have run", node.Name(), timeout).Because("timeout")
	case <-ctx.Done():
		link.abandon(id, call)
		return Result{}, endedEarly(ctx, "the command may have run")
	}
}

// reach returns the link on which an invoke may be sent now, after waiting for
// one as long as the invoke allows.
func (f *Fleet) reach(ctx context.Context, in Invocation) (*pairing.Node, *Link, error) {
	giveUp := time.Now().Add(in.Wait)
	for {
		node := in.Node.Current()
		if err := f.Check(in.Caller, node, in.Command, in.Params); err != nil {
			return nil, nil, err
		}
		link, late := f.LinkOf(node), !time.Now().Before(giveUp)
		if link != nil && (late || time.Since(link.Since) > settleTime) {
			return node, link, nil
		}
		if late {
			return nil, nil, offline(node)
		}
		select {
		case <-ctx.Done():
			return nil, nil, endedEarly(ctx, "the command was not sent")
		case <-time.After(settleTime / 5):
		}
	}
}

// Check is the one invoke check. It returns why a command would not be sent to
// a node for that caller, or nil. A refusal names what lifts it.
func (f *Fleet) Check(caller access.Principal, node *pairing.Node, command string, params []byte) error {
	if node == nil {
		return fault.Invalid("the node is no longer paired").Because("unknown-node")
	}
	if command == "" {
		return fault.Invalid("command required").Because("no-command")
	}
	if err := caller.MayInvoke(node, command, params); err != nil {
		return err
	}
	return f.checkGrant(node, command)
}

func (f *Fleet) checkGrant(node *pairing.Node, command string) error {
	if glob, denied := f.denied.Match(command); denied {
		return fault.Forbidden("%q is denied by the pattern %q: remove that from bridge.commands.deny to allow it", command, glob).Because("denied")
	}
	if !node.Declares(command) {
		return fault.Forbidden("%q does not declare %q: enable it on the node, or see what it offers with: %s",
			node.Name(), command, hint.Command("nodes describe", node.NodeID)).Because("undeclared")
	}
	if !node.IsGranted(command) {
		return fault.Forbidden("%q is not granted on %q: to grant it, run: %s",
			command, node.Name(), hint.Command("nodes grant", node.NodeID, command)).Because("ungranted")
	}
	return nil
}

// Invokable returns the node's commands that are declared, granted and not denied.
func (f *Fleet) Invokable(node *pairing.Node) []string {
	return slices.DeleteFunc(slices.Clone(node.Granted), func(command string) bool { return f.checkGrant(node, command) != nil })
}

func offline(node *pairing.Node) error {
	seen := "it has never connected"
	if !node.LastSeen.IsZero() {
		seen = fmt.Sprintf("last seen %v ago, at %s", time.Since(node.LastSeen).Round(time.Second), node.LastSeen.Format(time.RFC3339))
	}
	return fault.Unavailable("node not connected: %q is offline (%s)", node.Name(), seen).Because("offline")
}

// endedEarly keeps the code of what ended ctx, such as the expiry of a token.
func endedEarly(ctx context.Context, outcome string) error {
	cause := fault.From(context.Cause(ctx))
	return fault.New(cause.Code, "the wait ended early (%v); %s", cause, outcome).Because("cancelled")
}
