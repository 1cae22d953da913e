package fleet

import (
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
)

// lateEventTime is how long after its answer a program's events still count.
const lateEventTime = 5 * time.Second

// run is a system.run that was sent to a node. Its fields are guarded by the
// Link's mu.
type run struct {
	caller          access.Principal
	session         string // empty if the invoke named none
	agentGetsResult bool
	started, ended  bool
	answered        time.Time
}

func newRun(in Invocation, params []byte) *run {
	if in.Command != commands.Run {
		return nil
	}
	var named struct {
		SessionKey string `json:"sessionKey"`
	}
	_ = peerjson.Unmarshal(params, &named) // Then it names no session.
	return &run{caller: in.Caller, session: strings.TrimSpace(named.SessionKey), agentGetsResult: in.Caller.IsAgent()}
}

// Program is a system.run that an exec event belongs to.
type Program struct {
	Caller access.Principal
	// Tell is the session whose agent has yet to hear of the program's end, if any.
	Tell string
}

func (r *run) over() bool {
	return r.ended || !r.answered.IsZero() && time.Since(r.answered) > lateEventTime
}

// MatchExec reports whether an exec event belongs to a program that this
// gateway asked the node to run. Each has one start and one end.
func (l *Link) MatchExec(sessionKey string, ends bool) (program Program, matched bool) {
	sessionKey = strings.TrimSpace(sessionKey)
	if sessionKey == "" {
		return Program{}, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.runs = slices.DeleteFunc(l.runs, (*run).over)
	// Given no key, a node makes one up.
	for _, session := range []string{sessionKey, ""} {
		for _, r := range l.runs {
			if r.session != session || r.started && !ends {
				continue
			}
			r.started, r.ended = true, ends
			program.Caller = r.caller
			if ends && !r.agentGetsResult {
				program.Tell = r.session
			}
			return program, true
		}
	}
	return Program{}, false
}
