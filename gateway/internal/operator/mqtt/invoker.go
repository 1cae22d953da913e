package mqtt

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"golang.org/x/sync/semaphore"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/media"
	"github.com/nodegate/nodegate/gateway/internal/operator/control"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

const (
	// Commands in flight share callMemory by node. Each counts as its size and callOverhead.
	callMemory   = 32 << 20
	callOverhead = 16 << 10
	maxNodeCalls = 64
	// headStart is how long a command waits for the one before it on the same node, so that
	// "on" and "off" arrive in their order, and yet a slow command holds up no other.
	headStart = 50 * time.Millisecond
	// maxResult is the largest result that is published, and resultMemory is for all at once.
	maxResult    = 16 << 20
	resultMemory = 2 * maxResult
	// maxRefusals is how many answers to commands that never started may wait for the broker.
	maxRefusals = 64
)

// invoker runs the commands that come from the broker.
type invoker struct {
	link       *Link
	conn       *connection
	operations *control.Control
	calls      *share.Pool
	results    *semaphore.Weighted
	refusals   chan *message
	running    sync.WaitGroup

	mu    sync.Mutex
	lines map[string]*line // by the node's level
}

// line is the commands in flight for one node.
type line struct {
	length int
	// passed closes when the newest has ended or has had its headStart.
	passed chan struct{}
}

// request is a command as it came, with its levels still escaped.
type request struct {
	node, command string
	params        []byte
	correlation   []byte
}

func newInvoker(link *Link, conn *connection, operations *control.Control) *invoker {
	return &invoker{
		link: link, conn: conn, operations: operations,
		calls: share.NewPool(callMemory), results: semaphore.NewWeighted(resultMemory),
		refusals: make(chan *message, maxRefusals), lines: map[string]*line{},
	}
}

// commandSubscriptions keep the retain flag on a message, so that a retained command can be told.
func commandSubscriptions(t topics) []paho.SubscribeOptions {
	return []paho.SubscribeOptions{
		{Topic: t.under("+", levelInvoke, "+"), RetainAsPublished: true, RetainHandling: noReplay},
		{Topic: t.under("+", levelNotify), RetainAsPublished: true, RetainHandling: noReplay},
	}
}

// noReplay is the Retain Handling by which a new subscription gets no retained message.
const noReplay = 2

// receive reports whether a message is a command, and starts it if it may. It never waits.
func (v *invoker) receive(ctx context.Context, m *message) (isCommand bool) {
	r, isCommand := v.parse(m)
	switch {
	case !isCommand || len(m.Payload) == 0 || ctx.Err() != nil:
	case m.Retain:
		v.refuse(r, fault.Invalid("a retained message never runs: publish it without the retain flag").Because("retained"))
	case !v.conn.pulse.isPrompt():
		v.refuse(r, fault.Unavailable("the link to the broker has stalled, so the command may be old and was not run").Because("stale"))
	case !v.start(ctx, r):
		v.refuse(r, fault.Unavailable("too many commands are in flight: wait for their results").Because("busy"))
	}
	return isCommand
}

func (v *invoker) parse(m *message) (r request, isCommand bool) {
	rest, ours := strings.CutPrefix(m.Topic, v.conn.prefix+"/")
	switch levels := strings.Split(rest, "/"); {
	case ours && len(levels) == 3 && levels[1] == levelInvoke:
		r = request{node: levels[0], command: levels[2], params: m.Payload}
	case ours && len(levels) == 2 && levels[1] == levelNotify:
		text := map[string]string{"title": "", "body": strings.ToValidUTF8(string(m.Payload), "\uFFFD")}
		r = request{node: levels[0], command: commands.Notify, params: peerjson.MustMarshal(text)}
	default:
		return r, false
	}
	if m.Properties != nil {
		r.correlation = m.Properties.CorrelationData
	}
	return r, true
}

// start reports whether there was room for the command.
func (v *invoker) start(ctx context.Context, r request) bool {
	size := int64(callOverhead + len(r.node) + len(r.command) + len(r.params) + len(r.correlation))
	v.mu.Lock()
	defer v.mu.Unlock()
	l := v.lines[r.node]
	if l == nil {
		l = &line{}
	}
	if l.length >= maxNodeCalls || !v.calls.Take(r.node, size) {
		return false
	}
	before, passed := l.passed, make(chan struct{})
	l.length++
	l.passed = passed
	v.lines[r.node] = l
	v.running.Go(func() {
		defer v.leave(r.node, size)
		if before != nil {
			<-before
		}
		pass := sync.OnceFunc(func() { close(passed) })
		defer pass()
		defer time.AfterFunc(headStart, pass).Stop()
		if failure := v.invoke(ctx, r); failure != nil {
			_ = v.conn.send(ctx, v.failureOf(r, failure)) // Without a connection nobody can be told.
		}
	})
	return true
}

func (v *invoker) leave(node string, size int64) {
	v.calls.Return(node, size)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lines[node].length--
	if v.lines[node].length == 0 {
		delete(v.lines, node)
	}
}

// invoke publishes the result, or returns why there is none.
func (v *invoker) invoke(ctx context.Context, r request) *fault.Error {
	if ctx.Err() != nil {
		return fault.Unavailable("the link to the broker is closing, so the command was not run")
	}
	command, err := url.PathUnescape(r.command)
	if err != nil {
		return fault.Invalid("write a %% in a command's name as %%25")
	}
	if peerjson.Validate(r.params) != nil || !bytes.HasPrefix(bytes.TrimSpace(r.params), []byte("{")) {
		return fault.Invalid("the message must be the params as a JSON object, which is {} for none")
	}
	node, current := v.nodeAt(r.node), v.link.settings.Load()
	if node == nil {
		return current.notAllowed(nil, r.node, command)
	}
	caller := current.broker.Invoking(node, command).Through(audit.ViaMQTT)
	head := peerjson.MustMarshal(api.InvokeParams{Node: pairing.Query(node.NodeID), Command: strings.ToValidUTF8(command, "\uFFFD")})
	params := slices.Concat(head[:len(head)-1], []byte(`,"params":`), r.params, []byte("}"))
	failure := v.operations.Do(ctx, caller, string(api.Invoke), params, func(result any) error {
		return v.sendResult(ctx, r, commands.On(node, command), result)
	})
	if failure != nil && (failure.Reason() == reasonNotAllowed || !current.covers(node)) {
		return current.notAllowed(node, r.node, command)
	}
	return failure
}

const reasonNotAllowed = "not-allowed"

// notAllowed says why mqtt.mayCall does not cover a command. Node is nil if none has the
// level. One that the lists leave out gets the same answer, and so stays unknown.
func (s *settings) notAllowed(node *pairing.Node, level, command string) *fault.Error {
	switch {
	case node == nil || !s.covers(node):
		return fault.Forbidden("no node that mqtt.mayCall or mqtt.publish covers has the topic level %.80q: "+
			"write its name exactly, or its id if it has no name", level).Because(reasonNotAllowed)
	case s.mayCall.Cover(node.AnswersTo, strings.TrimSpace(command)):
		return fault.Forbidden("%.80q is dangerous, so a wildcard does not cover it: mqtt.mayCall must spell out its name", command).Because(reasonNotAllowed)
	}
	return fault.Forbidden("mqtt.mayCall does not cover %.80q on %.80q", command, level).Because(reasonNotAllowed)
}

// nodeAt returns the node that has exactly that level, or nil.
func (v *invoker) nodeAt(level string) *pairing.Node {
	name, err := url.PathUnescape(level)
	if err != nil {
		return nil
	}
	node := v.link.Registry.Node(name)
	if node == nil {
		node, _ = v.link.Registry.Find(name) // It is nil with an error.
	}
	if node == nil || levelOf(v.link.Registry, node) != level {
		return nil
	}
	return node
}

func (v *invoker) sendResult(ctx context.Context, r request, command commands.Command, result any) error {
	encoded, err := control.Encode(result)
	if err != nil {
		return err
	}
	size := encoded.Body.Size()
	tooLarge := fault.New(fault.CodeTooLarge, "the command has run, but its result of %d bytes is too large for MQTT", size)
	if size > maxResult {
		return tooLarge
	}
	if err := v.results.Acquire(ctx, size); err != nil {
		return err
	}
	defer v.results.Release(size)
	text := bytes.NewBuffer(make([]byte, 0, int(size)+len(encoded.Head)+bytes.MinRead))
	text.Write(encoded.Head)
	if _, err := text.ReadFrom(encoded.Body.Reader()); err != nil {
		return err
	}
	text.Write(encoded.Tail)
	err = v.conn.send(ctx, v.answer(r, text.Bytes()))
	if command.Result == commands.Image && v.link.settings.Load().homeAssistant {
		// The result has been published, and shows what is wrong with a photo that fails here.
		if photo, err := media.Take(text.Bytes()[len(encoded.Head):][:size], commands.Image); err == nil {
			_ = v.conn.send(ctx, &message{Topic: v.conn.under(r.node, levelImage, escape(command.Name)), Payload: photo.Data})
		}
	}
	if errors.Is(err, errTooLarge) {
		return tooLarge
	}
	return nil
}

func (v *invoker) answer(r request, text []byte) *message {
	return &message{
		Topic: v.conn.under(r.node, levelResult, r.command), Payload: text,
		Properties: &paho.PublishProperties{CorrelationData: r.correlation},
	}
}

func (v *invoker) failureOf(r request, failure *fault.Error) *message {
	detail := map[string]any{"code": failure.Code, "message": strings.ToValidUTF8(failure.Message, "\uFFFD")}
	if failure.Details != nil {
		detail["details"] = failure.Details
	}
	return v.answer(r, peerjson.MustMarshal(struct {
		OK    bool           `json:"ok"`
		Error map[string]any `json:"error"`
	}{Error: detail}))
}

// refuse answers a command that never started, unless a flood has left no room for that.
func (v *invoker) refuse(r request, failure *fault.Error) {
	r.correlation = bytes.Clone(r.correlation) // It would keep the whole packet in memory.
	select {
	case v.refusals <- v.failureOf(r, failure):
	default:
	}
}

func (v *invoker) sendRefusals(ctx context.Context) {
	for {
		select {
		case refusal := <-v.refusals:
			_ = v.conn.send(ctx, refusal) // Without a connection nobody can be told.
		case <-ctx.Done():
			return
		}
	}
}
