package fleet

import (
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/commands"
)

// lateEventTime is how long after its answer a program's events still count.
const lateEventTime = 5 * time.Second

// run is a system.run that was sent to a node. Its fields are guarded by the
// Link's mu.
type run struct {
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
	_ = frames.Unmarshal(params, &named) // Then it names no session.
	if in.Quiet {
		return &run{}
	}
	return &run{session: strings.TrimSpace(named.SessionKey), agentGetsResult: in.byAgent}
}

func (r *run) over() bool {
	return r.ended || !r.answered.IsZero() && time.Since(r.answered) > lateEventTime
}

// MatchExec reports whether an exec event belongs to a program that this
// gateway asked the node to run. Each has one start and one end. For an end,
// tell is the session whose agent has yet to hear of it, if any.
func (l *Link) MatchExec(sessionKey string, ends bool) (tell string, matched bool) {
	if sessionKey = strings.TrimSpace(sessionKey); sessionKey == "" {
		return "", false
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
			if r.started, r.ended = true, ends; ends && !r.agentGetsResult {
				tell = r.session
			}
			return tell, true
		}
	}
	return "", false
}
