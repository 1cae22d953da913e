package nodehost

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/internal/process"
)

// scriptTime is how long a script may run. The gateway is told, and its callers wait as long.
const scriptTime = 10 * time.Minute

// runScript gives a script the params on stdin, and makes a result of its stdout.
// It gets only declared commands, so a name is never a path.
func (h *host) runScript(ctx context.Context, invocation client.Invocation) (client.Result, error) {
	if invocation.Stream != nil {
		return nil, frames.Errorf(frames.CodeInvalidRequest, "%q is a script on this node, and a script cannot stream", invocation.Command)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, scriptTime, fmt.Errorf("it ran for more than %v", scriptTime))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	params := invocation.Params
	if len(params) == 0 {
		params = []byte("{}")
	}
	output := &spool{space: h.spoolSpace}
	var complaints process.Tail
	cmd := process.Command(ctx, filepath.Join(h.dir, invocation.Command))
	cmd.Env = h.scriptEnvironment()
	cmd.Stdin = io.MultiReader(bytes.NewReader(params), strings.NewReader("\n"))
	cmd.Stdout = &scriptOutput{spool: output, stop: stop}
	cmd.Stderr = &complaints
	err := process.Start(cmd)
	invocation.Started()
	if err == nil {
		err = process.Wait(cmd)
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = output.Close() // Nothing of it is needed.
		return nil, complaints.Explain(fmt.Errorf("%s: %w", invocation.Command, err))
	}
	return resultOf(output)
}

// scriptOutput stops a script whose output cannot be kept. From then on it
// discards, because a closed pipe would kill the script's trap with SIGPIPE.
type scriptOutput struct {
	spool  *spool
	stop   context.CancelCauseFunc
	failed bool
}

func (o *scriptOutput) Write(p []byte) (int, error) {
	if o.failed {
		return len(p), nil
	}
	if _, err := o.spool.Write(p); err != nil {
		o.failed = true
		o.stop(err)
		_ = o.spool.Close() // Other scripts can use its room while this one ends.
	}
	return len(p), nil
}

// childEnvironment keeps the node's token from the programs that it runs.
func childEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, TokenVariable+"=") })
}
