package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
)

// owedTime is how long a result stays owed after its caller gave up. Phones
// read nothing while they work, and must not be taken for dead meanwhile.
const owedTime = 10 * time.Minute

// maxAbandoned bounds the results that one node owes to callers who have gone.
const maxAbandoned = 1024

// reasonNodeError is the cause of an invoke that the node itself has failed.
const reasonNodeError = "node-error"

// call is an invoke that the node has not answered.
type call struct {
	in     Invocation
	answer chan answer // has room for the one answer
	// forget is set once the caller is gone. Guarded by the Link's mu.
	forget  *time.Timer
	program *run    // nil unless the command runs one
	stream  *Stream // nil unless it is streamed, and once the caller is gone
}

type answer struct {
	result *spool.Buffer
	err    error
}

// expect opens a call, unless the link has ended.
func (l *Link) expect(id string, c *call) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended != nil {
		return false
	}
	if l.calls == nil {
		l.calls = map[string]*call{}
	}
	if c.program != nil {
		l.runs = append(slices.DeleteFunc(l.runs, (*run).over), c.program)
	}
	l.calls[id] = c
	l.owed.Add(1)
	return true
}

// Answer takes a node's result, and sees to it that it is closed. It reports
// whether a caller was waiting for it.
func (l *Link) Answer(id string, result *spool.Buffer) bool {
	if err := result.Err(); err != nil {
		result.Close()
		return l.deliver(id, answer{err: fault.Unavailable("the command has run, but its result is lost: %v", err).Because("no-room")})
	}
	delivered := l.deliver(id, answer{result: result})
	if !delivered {
		result.Close()
	}
	return delivered
}

// Fail takes a node's word that a command has failed. Both texts may be empty.
func (l *Link) Fail(id, code, message string) {
	const limit = 8 << 10
	code, message = fmt.Sprintf("%.*s", limit, code), fmt.Sprintf("%.*s", limit, message)
	failure := fault.Unavailable("the node refused or failed, saying: %q", cmp.Or(message, code, "(no reason)")).
		Because(reasonNodeError).
		With("nodeError", map[string]string{"code": code, "message": message})
	l.deliver(id, answer{err: failure})
}

// FailMalformed ends a call whose answer cannot be read, and reports whether a caller waited for it.
func (l *Link) FailMalformed(id string, cause error) bool {
	failure := fault.Unavailable("the node sent a malformed answer, so the command may have run: %q", cause).Because("malformed")
	return l.deliver(id, answer{err: failure})
}

// deliver closes a call, and reports whether its caller got the answer.
func (l *Link) deliver(id string, a answer) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.calls[id]
	if c == nil {
		return false
	}
	delete(l.calls, id)
	if l.owed.Add(-1) == 0 {
		l.calls = nil
	}
	if c.program != nil {
		c.program.answered = time.Now()
	}
	if c.forget != nil {
		c.forget.Stop()
		l.abandoned--
		return false
	}
	c.answer <- a
	return true
}

// abandon notes that a call's caller has gone.
func (l *Link) abandon(id string, c *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case late := <-c.answer:
		if late.result != nil {
			late.result.Close()
		}
		return
	default:
	}
	if c.program != nil {
		c.program.agentGetsResult = false
	}
	wait := owedTime
	if l.abandoned >= maxAbandoned {
		wait = 0
	}
	c.in, c.stream = Invocation{}, nil // Each may hold megabytes.
	l.abandoned++
	c.forget = time.AfterFunc(wait, func() { l.deliver(id, answer{}) })
}

// ReviewCalls follows a change of rights. It tells a node that queues commands not
// to start those which are no longer allowed, and cuts their streams.
func (l *Link) ReviewCalls() {
	awaited := map[string]Invocation{}
	l.mu.Lock()
	for id, c := range l.calls {
		if c.forget == nil {
			awaited[id] = c.in
		}
	}
	l.mu.Unlock()
	for id, in := range awaited {
		refusal := l.fleet.checkAgain(in)
		if refusal == nil {
			continue
		}
		if stream := l.stream(id); stream != nil {
			stream.stop(refusal)
		} else {
			l.Abandon(id)
		}
	}
}

// end fails all calls, now and later.
func (l *Link) end(why Ending) {
	l.mu.Lock()
	if l.ended == nil {
		l.ended = &why
	}
	open := slices.Collect(maps.Keys(l.calls))
	l.mu.Unlock()
	for _, id := range open {
		failure := fault.Unavailable("the connection ended before the node answered (%s); the command may have run", why.Text)
		l.deliver(id, answer{err: failure.Because("disconnected")})
	}
}
