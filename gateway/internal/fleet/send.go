package fleet

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/pairing"
)

const (
	// settleTime is how old a connection must be for a command that has waited. An
	// iPhone opens one that it closes at once, and would take the command with it.
	settleTime = 500 * time.Millisecond
	// onlineInterval and roomInterval are how often a waiting command looks again.
	onlineInterval = 100 * time.Millisecond
	roomInterval   = 5 * time.Millisecond
	// confirmTime outlasts the 5 s after which a node host kills what it was asked to stop.
	confirmTime = 7 * time.Second
	forever     = time.Duration(math.MaxInt64)
)

// sentCall is an invoke that is on its way to a node.
type sentCall struct {
	*call
	id      string
	link    *Link
	node    *pairing.Node
	timeout time.Duration
	// waited is how much of the timeout has gone by before it was sent.
	waited time.Duration
}

// send queues a command for its node, as soon as that is online and has room for
// it. All the while, the caller's right to it is checked again.
func (f *Fleet) send(ctx context.Context, in Invocation) (sentCall, error) {
	giveUp := time.Now().Add(in.Wait)
	var own *place
	var wake <-chan struct{}
	if in.Wait > 0 {
		var leave func()
		own, leave = f.held.join(in.Node.Serial)
		defer leave()
		wake = own.first
	}
	var blocked time.Time // since when the node is there, but has no room
	for {
		node := in.Node.Current()
		if err := f.Check(in.Caller, node, in.Command, in.Params); err != nil {
			return sentCall{}, err
		}
		if ctx.Err() != nil {
			return sentCall{}, endedEarly(ctx, "the command was not sent")
		}
		link, late, pause := f.LinkOf(node), !time.Now().Before(giveUp), onlineInterval
		switch {
		case link == nil && late:
			return sentCall{}, offline(node)
		case link == nil, !late && time.Since(link.Since) <= settleTime:
		case own != nil && !f.held.isFirst(node.Serial, own):
		case link.HasRoom(len(in.Params)):
			return link.send(ctx, node, in, blocked)
		case blocked.IsZero():
			blocked, pause = time.Now(), roomInterval
		case time.Since(blocked) > cmp.Or(in.Timeout, commands.Over(link.Origin, in.Command).Deadline(nil, link.WorkTime())):
			return sentCall{}, fault.Unavailable("timeout: %q has not read what was sent to it before; the command was not sent, and %s",
				node.Label(), howToWaitLonger).Because("timeout")
		default:
			pause = roomInterval
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-time.After(pause):
		}
	}
}

const howToWaitLonger = "--invoke-timeout (timeoutMs) waits longer"

func (l *Link) send(ctx context.Context, node *pairing.Node, in Invocation, blocked time.Time) (sentCall, error) {
	streamConn, err := l.streamConn(node, in)
	if err != nil {
		return sentCall{}, err
	}
	command := commands.Over(l.Origin, in.Command)
	canvas := commands.Canvas{Pages: l.fleet.pages, URL: func() string { return l.CanvasURL(node) }, Platform: node.Platform}
	params, err := command.Prepare(in.Params, canvas)
	if err != nil {
		return sentCall{}, fault.Invalid("invalid params for %q: %v", in.Command, err).Because("params")
	}
	sent := sentCall{id: uuid.NewString(), link: l, node: node, timeout: in.Timeout}
	switch {
	case in.Timeout == 0 && streamConn != nil:
		sent.timeout = forever
	case in.Timeout == 0:
		sent.timeout = command.Deadline(params, l.WorkTime())
	case !blocked.IsZero():
		sent.waited = time.Since(blocked)
	}
	sent.call = &call{in: in, answer: make(chan answer, 1), program: newRun(in, params)}
	if streamConn != nil {
		sent.stream = l.fleet.newStream(ctx, streamConn, sent.id, in)
	}
	if !l.expect(sent.id, sent.call) {
		return sentCall{}, offline(node)
	}
	if streamConn != nil {
		err = streamConn.InvokeStream(sent.id, in.Command, params)
	} else {
		err = l.Invoke(sent.id, in.Command, params, sent.timeout-sent.waited)
	}
	if err != nil {
		l.deliver(sent.id, answer{})
		return sentCall{}, fault.Invalid("%v", err).Because("params")
	}
	return sent, nil
}

func (s sentCall) await(ctx context.Context, in Invocation) (*spool.Buffer, error) {
	deadline := time.NewTimer(s.timeout - s.waited)
	defer deadline.Stop()
	var err error
	select {
	case answer := <-s.answer:
		if confirmsCancel(answer.err) { // ReviewCalls may be why.
			return nil, cmp.Or(s.link.fleet.checkAgain(in), answer.err)
		}
		return answer.result, answer.err
	case <-deadline.C:
		err = fault.Unavailable("timeout: %q did not answer within %v; the command may have run, and %s",
			s.node.Label(), s.timeout, howToWaitLonger).Because("timeout")
	case <-ctx.Done():
		if fault.From(context.Cause(ctx)).Code == fault.CodeAborted {
			return s.cancel(in.Caller)
		}
		err = endedEarly(ctx, "the command may have run")
	}
	s.link.Abandon(s.id)
	s.link.abandon(s.id, s.call)
	return nil, err
}

// cancel asks the node to stop the command, and says what is known of the outcome.
// A result that was already on its way still counts.
func (s sentCall) cancel(caller access.Principal) (*spool.Buffer, error) {
	outcome := "was asked to stop the command, and has not confirmed it"
	switch {
	case !s.link.Cancel(s.id):
		outcome = "cannot stop a command, so that may go on"
	case s.link.Origin.Keyed: // Its host stops the program, and then sends nothing.
		outcome = "was asked to stop the command, which OpenClaw's nodes do not confirm"
	case caller.IsAgent(): // An aborted turn ends at once.
	default:
		select {
		case answer := <-s.answer:
			if !confirmsCancel(answer.err) {
				return answer.result, answer.err
			}
			return nil, cancelled(true, "cancelled: %q confirmed that the command has stopped", s.node.Label())
		case <-time.After(confirmTime):
		}
	}
	s.link.abandon(s.id, s.call)
	return nil, cancelled(false, "cancelled, but %q %s", s.node.Label(), outcome)
}

func cancelled(confirmed bool, format string, args ...any) error {
	return fault.New(fault.CodeAborted, format, args...).Because("cancelled").With("confirmed", confirmed)
}

func confirmsCancel(err error) bool {
	if err == nil {
		return false
	}
	said, _ := fault.From(err).Details["nodeError"].(map[string]string)
	return said["code"] == string(fault.CodeAborted)
}

func offline(node *pairing.Node) error {
	seen := "it has never connected"
	if !node.LastSeen.IsZero() {
		seen = fmt.Sprintf("last seen %v ago, at %s", time.Since(node.LastSeen).Round(time.Second), node.LastSeen.Format(time.RFC3339))
	}
	return fault.Unavailable("node not connected: %q is offline (%s)", node.Label(), seen).Because("offline")
}

// endedEarly keeps the code of what ended ctx, such as the expiry of a token.
func endedEarly(ctx context.Context, outcome string) error {
	cause := fault.From(context.Cause(ctx))
	return fault.New(cause.Code, "the wait ended early (%v); %s", cause, outcome).Because("cancelled")
}
