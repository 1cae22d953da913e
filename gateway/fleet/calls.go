package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodegate/nodegate/frames"
)

// owedTime is how long a result stays owed after its caller gave up. Phones
// read nothing while they work, and must not be taken for dead meanwhile.
const owedTime = 10 * time.Minute

// nodeSays separates our words from the node's in an error.
const nodeSays = ", saying: "

// call is an invoke that the node has not answered.
type call struct {
	answer chan answer // has room for the one answer
	// forget is set once the caller is gone. Guarded by the Link's mu.
	forget  *time.Timer
	program *run // nil unless the command runs one
}

type answer struct {
	result Result
	err    *frames.Error
}

// expect opens a call, unless the link has ended.
func (l *Link) expect(id string, program *run) *call {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended != nil {
		return nil
	}
	if l.calls == nil {
		l.calls = map[string]*call{}
	}
	c := &call{answer: make(chan answer, 1), program: program}
	if program != nil {
		l.runs = append(slices.DeleteFunc(l.runs, (*run).over), program)
	}
	l.calls[id] = c
	l.owed.Add(1)
	return c
}

// Answer takes an invoke-res. It calls release when the frame's line is no
// longer needed. An unknown or late id is ignored.
func (l *Link) Answer(f *frames.Frame, release func()) {
	a := answer{result: Result{Release: release}}
	if f.OK {
		a.result.Text = f.Payload.Take()
	} else {
		a.err = refusal(f.Error)
	}
	if !l.settle(string(f.ID), a) || a.err != nil {
		release()
	}
}

// settle closes a call, and reports whether its caller got the answer.
func (l *Link) settle(id string, a answer) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.calls[id]
	if c == nil {
		return false
	}
	if delete(l.calls, id); l.owed.Add(-1) == 0 {
		l.calls = nil
	}
	if c.program != nil {
		c.program.answered = time.Now()
	}
	if c.forget != nil {
		c.forget.Stop()
		return false
	}
	c.answer <- a
	return true
}

func (l *Link) abandon(id string, c *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case late := <-c.answer:
		if late.err == nil {
			late.result.Release()
		}
	default:
		if c.program != nil {
			c.program.agentGetsResult = false
		}
		c.forget = time.AfterFunc(owedTime, func() { l.settle(id, answer{}) })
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
		l.settle(id, answer{err: failure(frames.CodeUnavailable, "disconnected",
			"the connection ended before the node answered (%s); the command may have run", why.Text)})
	}
}

func refusal(cause *frames.Error) *frames.Error {
	const limit = 8 << 10
	said := frames.Error{Code: frames.CodeUnavailable, Message: "(no reason)"}
	if cause != nil {
		said = frames.Error{Code: frames.Code(fmt.Sprintf("%.*s", limit, cause.Code)), Message: fmt.Sprintf("%.*s", limit, cause.Message)}
	}
	err := failure(frames.CodeUnavailable, "node-error", "the node refused or failed%s%q", nodeSays, cmp.Or(said.Message, string(said.Code)))
	err.Details["nodeError"] = said
	return err
}
