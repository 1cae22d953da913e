package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
)

// selection is the nodes that a command is for. Its zero value is the only node
// that is paired.
type selection struct {
	nodes    nodeList
	all      bool
	parallel positive // zero for the default
}

// addFlags adds --node, --all and --parallel.
func (s *selection) addFlags(cmd *cobra.Command) {
	cmd.Flags().Var(&s.nodes, "node", "the `node`: its id, its name, the start of its id, or @TAG; may be repeated")
	cmd.Flags().BoolVar(&s.all, "all", false, "every node that has the command")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if s.all && len(s.nodes) > 0 {
			return errors.New("give either --node or --all, not both")
		}
		return nil
	}
	s.addParallelFlag(cmd)
}

func (s *selection) addParallelFlag(cmd *cobra.Command) {
	s.parallel = api.DefaultParallel
	cmd.Flags().Var(&s.parallel, "parallel", "how many nodes may work at once")
}

// isMany reports whether the output has the form for many nodes. That follows from
// the command line alone, so a script sees one form however many members a tag has.
func (s *selection) isMany() bool {
	return s.all || len(s.nodes) > 1 || strings.HasPrefix(strings.TrimSpace(s.one()), "@")
}

// one returns the first node that is named, or "".
func (s *selection) one() string { return cmp.Or(s.nodes...) }

func (s *selection) params(command string) api.SelectParams {
	return api.SelectParams{Nodes: s.nodes, All: s.all, Command: command}
}

// nodeList is a --node flag that may be repeated.
type nodeList []string

func (*nodeList) Type() string     { return "string" }
func (l *nodeList) String() string { return list(*l...) }

func (l *nodeList) Set(node string) error {
	if !slices.Contains(*l, node) {
		*l = append(*l, node)
	}
	return nil
}

// positive is a flag that takes a number from 1 up.
type positive int

func (*positive) Type() string     { return "int" }
func (p *positive) String() string { return strconv.Itoa(int(*p)) }

func (p *positive) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return errors.New("give a whole number from 1 up")
	}
	*p = positive(n)
	return nil
}

// nodeWork is a command's work on one node. It prints only through the cli that it
// is given, and may run on several goroutines at once.
type nodeWork func(ctx context.Context, c *cli, target api.InvokeParams) error

// eachNode does work for the selected nodes. The target needs its Command, which
// decides what --all means, and each call of work gets a copy with its own Node.
//
// For one node, work gets c itself, and its error is returned. For many, it gets a cli
// whose member is set, and whose stdout and stderr take any bytes and prefix each
// line. With --json, that stdout takes one JSON value, which becomes the payload of the
// node's line. Failures are then summed up in the one error that is returned.
func (c *cli) eachNode(ctx context.Context, s selection, target api.InvokeParams, work nodeWork) error {
	if !s.isMany() {
		target.Node = s.one()
		return work(ctx, c, target)
	}
	selected, err := call(ctx, c, api.Select, s.params(target.Command))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	merged := c.merge(len(selected.Nodes), stop)
	readStdin := sync.OnceValues(func() ([]byte, error) { return c.readText("-") })
	var working errgroup.Group
	working.SetLimit(int(cmp.Or(s.parallel, api.DefaultParallel)))
	for _, node := range selected.Nodes {
		working.Go(func() error {
			own := target
			own.Node, own.FanOut = node.NodeID, true
			merged.ended(c.workAs(ctx, &member{Selected: node, readStdin: readStdin}, merged, own, work))
			return nil
		})
	}
	_ = working.Wait() // Failures are in merged.
	return merged.finish()
}

// member is the node that a cli works for, as one of many.
type member struct {
	api.Selected
	// readStdin gives every member the same text.
	readStdin func() ([]byte, error)
}

// workAs does work with a cli of the member's own, and returns how that ended.
func (c *cli) workAs(ctx context.Context, node *member, merged *merged, target api.InvokeParams, work nodeWork) api.EachResult {
	result := api.EachResult{Selected: node.Selected}
	if ctx.Err() != nil {
		result.Error = &api.Error{Code: api.CodeAborted, Message: "cancelled before it was started", Details: map[string]any{"reason": "not-started"}}
		return result
	}
	stdout, stderr := merged.linesOf(node.Name, c.Stdout), merged.linesOf(node.Name, c.Stderr)
	var payload bytes.Buffer
	own := *c
	own.output = output{Output: cmdline.Output{Stdin: c.Stdin, Stdout: stdout, Stderr: stderr, JSON: c.JSON}, member: node}
	if c.JSON {
		own.Stdout = &payload
	}
	err := work(ctx, &own, target)
	stdout.flush()
	stderr.flush()

	result.OK, result.Payload = err == nil, bytes.TrimSpace(payload.Bytes())
	if len(result.Payload) > 0 && peerjson.Validate(result.Payload) != nil {
		result.Payload = peerjson.AppendQuoted(nil, payload.Bytes())
	}
	if err != nil {
		result.Error = asWireError(err)
	}
	return result
}

// asWireError gives a failure of the command line's own the shape of the gateway's.
func asWireError(err error) *api.Error {
	failure := &api.Error{Code: api.CodeUnavailable, Message: err.Error()}
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		failure.Code, failure.Details = refusal.Code, refusal.Details
	} else if status, ok := errors.AsType[exitStatus](err); ok {
		failure.Details = map[string]any{"reason": "exit-status", "exitCode": int(status)}
	}
	return failure
}

// invokeMany runs one command on many nodes, which the gateway does by itself.
func (c *cli) invokeMany(ctx context.Context, s selection, target api.InvokeParams) error {
	params := api.EachParams{
		SelectParams: s.params(target.Command), Parallel: int(s.parallel),
		Params: target.Params, TimeoutMs: target.TimeoutMs, WaitMs: target.WaitMs,
	}
	var selected api.Selection
	if cmdline.IsTerminal(c.Stderr) { // Only the progress needs their number.
		selected, _ = call(ctx, c, api.Select, params.SelectParams) // The fan-out says what is wrong.
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	merged := c.merge(len(selected.Nodes), stop)
	client := c.client()
	defer client.Close()
	err := api.EachOrStop(ctx, client, params, func(result api.EachResult) error {
		merged.ended(result)
		return nil
	})
	failures := merged.finish()
	switch refusal, _ := errors.AsType[*api.Error](err); {
	case err == nil, refusal != nil && refusal.Code == api.CodeAborted: // Every node has had its line.
		return failures
	case refusal != nil && merged.done == 0, errors.Is(err, api.ErrNoGateway):
		return c.explain(err)
	default:
		return errors.Join(failures, fmt.Errorf("%w; the command may have run on more than the %d nodes that have answered", err, merged.done))
	}
}
