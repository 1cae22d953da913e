package control

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/pairing"
)

const (
	// fanOutMemory is for the workers of all fan-outs. One caller can have half.
	fanOutMemory = 128 << 20
	// workerMemory is a worker's stack, and a result that is too short for the spool.
	workerMemory = 16<<10 + shortResult
)

// each runs a command on many nodes, and replies once for each as it ends.
func (c *Control) each(ctx context.Context, caller access.Principal, params api.EachParams, reply func(Encoded) error) error {
	timeout, wait, err := durations(params.TimeoutMs, params.WaitMs)
	if err != nil {
		return err
	}
	if params.Parallel < 0 {
		return fault.Invalid("parallel must be at least 1")
	}
	caller = narrowed(caller, params.Allow)
	nodes, err := c.reach(caller, params.SelectParams)
	if err != nil {
		return err
	}
	ctx, forget, err := c.cancellable.add(ctx, caller, params.CallID)
	if err != nil {
		return err
	}
	defer forget()
	f := &fanOut{
		control: c, nodes: nodes, outcomes: make(chan Encoded),
		parallel: int64(min(cmp.Or(params.Parallel, api.DefaultParallel), len(nodes))),
		invocation: fleet.Invocation{
			Caller: caller, Command: params.Command, Params: params.Params, Timeout: timeout, Wait: wait, FanOut: true,
		},
	}
	return f.run(ctx, reply)
}

// fanOut is one nodes.each. A worker takes the next node only once its last result
// has been taken, so the caller's pace bounds what is held.
type fanOut struct {
	control    *Control
	invocation fleet.Invocation // lacks the node
	nodes      []*pairing.Node
	parallel   int64
	outcomes   chan Encoded

	taken   atomic.Int64 // nodes
	workers atomic.Int64
	working sync.WaitGroup
}

func (f *fanOut) run(ctx context.Context, reply func(Encoded) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	f.workers.Store(1) // The first needs no share, since the call itself is counted.
	f.working.Go(func() { f.work(ctx) })
	go func() {
		f.working.Wait()
		close(f.outcomes)
	}()

	var failed error
	outcome, open := <-f.outcomes
	for open {
		next, ready := f.poll()
		outcome.More = ready
		if failed == nil {
			failed = reply(outcome)
		}
		if failed != nil {
			stop(failed)
		}
		if outcome.Body != nil {
			outcome.Body.Close()
		}
		if !ready {
			next, open = <-f.outcomes
		}
		outcome = next
	}
	return context.Cause(ctx)
}

// poll returns an outcome if one is ready. It first lets busy workers finish, so
// that results which end together share a write.
func (f *fanOut) poll() (outcome Encoded, ready bool) {
	for range 2 {
		select {
		case outcome, ready = <-f.outcomes:
			return outcome, ready
		default:
			runtime.Gosched()
		}
	}
	return Encoded{}, false
}

func (f *fanOut) work(ctx context.Context) {
	for {
		index := int(f.taken.Add(1)) - 1
		if index >= len(f.nodes) {
			return
		}
		switch node := f.nodes[index]; {
		case ctx.Err() == nil:
			f.addWorker(ctx)
			f.outcomes <- f.invoke(ctx, node)
		case fault.From(context.Cause(ctx)).Code == fault.CodeAborted:
			f.outcomes <- failedOn(node, fault.New(fault.CodeAborted, "cancelled before it was started").Because("not-started"))
		default: // The caller has gone, or is trusted no longer.
			return
		}
	}
}

// addWorker starts one more worker, if that is wanted and fits the caller's share.
func (f *fanOut) addWorker(ctx context.Context) {
	if f.workers.Load() >= f.parallel {
		return
	}
	pool, peer := f.control.fanOuts, f.invocation.Caller.Key()
	memory := int64(workerMemory + decodedSize*len(f.invocation.Params))
	if f.workers.Add(1) > f.parallel || !pool.Take(peer, memory) {
		f.workers.Add(-1)
		return
	}
	f.working.Go(func() {
		defer pool.Return(peer, memory)
		f.work(ctx)
	})
}

// invoke returns a node's api.EachResult. Its Body, if any, must be closed.
func (f *fanOut) invoke(ctx context.Context, node *pairing.Node) Encoded {
	in := f.invocation
	in.Node = node
	payload, err := f.control.payloadOf(ctx, in)
	if err != nil {
		return failedOn(node, err)
	}
	if payload, err = f.control.onOneLine(in.Caller, payload); err != nil {
		return failedOn(node, resultLost(err))
	}
	who := selected(node)
	head := make([]byte, 0, 64+len(who.NodeID)+len(who.Name))
	head = peerjson.AppendQuoted(append(head, `{"nodeId":`...), who.NodeID)
	head = peerjson.AppendQuoted(append(head, `,"name":`...), who.Name)
	return Encoded{Head: append(head, `,"ok":true,"payload":`...), Body: payload, Tail: []byte("}")}
}

// onOneLine returns JSON with spaces for its line feeds, which can only be white
// space there. It takes over text.
func (c *Control) onOneLine(caller access.Principal, text *spool.Buffer) (*spool.Buffer, error) {
	if text.Size() <= shortResult {
		defer text.Close()
		short, err := text.Bytes()
		return spool.Of(joinLines(short)), err
	}
	if _, err := io.Copy(lineFinder{}, text.Reader()); err == nil {
		return text, nil
	}
	defer text.Close()
	joined := c.Spool.Buffer(caller.Key())
	if _, err := io.Copy(lineJoiner{joined}, text.Reader()); err != nil {
		joined.Close()
		return nil, err
	}
	return joined, nil
}

func joinLines(text []byte) []byte {
	if bytes.IndexByte(text, '\n') < 0 {
		return text
	}
	return bytes.ReplaceAll(text, []byte("\n"), []byte(" "))
}

// lineJoiner writes spaces for line feeds.
type lineJoiner struct{ io.Writer }

func (w lineJoiner) Write(text []byte) (int, error) { return w.Writer.Write(joinLines(text)) }

// lineFinder fails at the first line feed.
type lineFinder struct{}

func (lineFinder) Write(text []byte) (int, error) {
	if i := bytes.IndexByte(text, '\n'); i >= 0 {
		return i, io.ErrShortWrite
	}
	return len(text), nil
}

func failedOn(node *pairing.Node, err error) Encoded {
	return Encoded{Head: peerjson.MustMarshal(api.EachResult{Selected: selected(node), Error: WireError(fault.From(err))})}
}
