package fleet

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/hint"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/pairing"
)

// Invocation asks a node to run a command.
type Invocation struct {
	Caller access.Principal
	// Node is the pairing that is meant. A command that is held never goes to
	// the next owner of its id.
	Node    *pairing.Node
	Command string
	Params  []byte // JSON, or empty
	// Timeout is how long to wait for the result. Zero means as long as the node
	// will work on it.
	Timeout time.Duration
	// Wait is how long to hold the command for a node that is offline.
	Wait time.Duration
	// Pipes is nil unless the command's input and output are streamed.
	Pipes *Pipes
	// FanOut marks one of many invocations that send the same command to different
	// nodes. Their records have a share of the trail to themselves.
	FanOut bool
}

// Invoke sends a command and waits for its result: the payload as the node sent it,
// which may be nothing, or not JSON. The caller closes that. Every error is a
// [fault.Error] with a reason.
//
// If ctx ends with a cause that has the code ABORTED, the node is asked to stop the
// command. After any other end, one that has started goes on.
func (f *Fleet) Invoke(ctx context.Context, in Invocation) (*spool.Buffer, error) {
	start := time.Now()
	in.Command = strings.TrimSpace(in.Command)
	if len(in.Params) == 0 { // To Check, nil would mean any params.
		in.Params = []byte("{}")
	}
	result, err := f.invoke(ctx, in)
	f.record(in, start, result, err)
	return result, err
}

func (f *Fleet) invoke(ctx context.Context, in Invocation) (*spool.Buffer, error) {
	if in.Pipes != nil {
		var release context.CancelFunc
		ctx, release = context.WithCancel(ctx)
		defer release()
		if f.narrowStreams.Hold(ctx, in.Caller.Key(), narrowStream) != nil {
			return nil, endedEarly(ctx, "the command was not sent")
		}
	}
	sent, err := f.send(ctx, in)
	if err != nil {
		return nil, err
	}
	if sent.stream != nil { // How long a stream lasts says nothing of the gateway's speed.
		return sent.awaitStream(in)
	}
	defer func(began time.Time) { f.timed(time.Since(began)) }(time.Now())
	return sent.await(ctx, in)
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
	if err := f.checkGrant(node, command); err != nil {
		return err
	}
	return f.checkParams(node, command, params)
}

func (f *Fleet) checkAgain(in Invocation) error {
	return f.Check(in.Caller, in.Node.Current(), in.Command, in.Params)
}

func (f *Fleet) checkGrant(node *pairing.Node, command string) error {
	if glob, denied := f.policy.Load().Denied.Match(command); denied {
		return fault.Forbidden("%q is denied by the pattern %q: remove that from bridge.commands.deny to allow it", command, glob).Because("denied")
	}
	if !node.Declares(command) {
		return fault.Forbidden("%q does not declare %q: enable it on the node, or see what it offers with: %s",
			node.Label(), command, hint.Command("nodes describe", node.NodeID)).Because("undeclared")
	}
	if !node.IsGranted(command) {
		return fault.Forbidden("%q is not granted on %q: to grant it, run: %s",
			command, node.Label(), hint.Command("nodes grant", node.NodeID, command)).Because("ungranted")
	}
	return nil
}

// Invokable returns the node's commands that are declared, granted and not denied.
func (f *Fleet) Invokable(node *pairing.Node) []string {
	return slices.DeleteFunc(slices.Clone(node.Granted), func(command string) bool { return f.checkGrant(node, command) != nil })
}
