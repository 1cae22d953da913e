package chat

import (
	"context"
	"slices"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
)

// View is a session at one moment, without the content of its stored messages.
type View struct {
	SessionID string // empty if there is no such session
	Places    []transcript.Place
	More      bool // there are older messages
	Runs      []RunView
}

// RunView is a run in flight, with what it has done that is not among the Places.
type RunView struct {
	ID      string
	Turn    int64
	Speaker string // a principal's Key
	Started bool
	Text    string
	Tools   []ToolUse

	sessionID string
	stored    int
}

// ToolUse is a call of a tool. Result is nil while that runs.
type ToolUse struct {
	Call   agent.Part
	Result *agent.Message
}

// note keeps what a View needs of an event. The caller holds the run's mu.
func (r *Run) note(event *Event) {
	switch {
	case event.Phase == Started:
		r.started = true
	case event.Phase == Tool && event.Result == nil:
		r.tools = append(r.tools, ToolUse{Call: event.Call})
	case event.Phase == Tool: // Tools run one at a time.
		r.tools[len(r.tools)-1].Result = event.Result
	}
}

func (r *Run) view() RunView {
	r.mu.Lock()
	defer r.mu.Unlock()
	return RunView{
		ID: r.ID(), Turn: r.record.Turn, Speaker: r.turn.Speaker.Key(), Started: r.started,
		Text: r.present(r.text.String()[r.kept:]), Tools: slices.Clone(r.tools), sessionID: r.record.SessionID, stored: r.stored,
	}
}

// View returns a session with the places of its newest messages.
func (c *Chat) View(who access.Principal, key string, limit int) (view View, err error) {
	if key, err = who.OpenSession(key, access.Read); err != nil {
		return view, err
	}
	// The runs come first, so that what they store meanwhile is in the transcript.
	for _, r := range c.InFlight(key) {
		view.Runs = append(view.Runs, r.view())
	}
	session, err := c.store.Session(key)
	if session == nil {
		return View{}, err
	}
	view.SessionID = session.ID
	view.Runs = slices.DeleteFunc(view.Runs, func(run RunView) bool { return run.sessionID != session.ID })
	if view.Places, err = c.store.Outline(session.ID, limit+1); err != nil {
		return View{}, err
	}
	stored := map[int64]int{}
	for _, place := range view.Places {
		stored[place.Turn]++
	}
	for i, run := range view.Runs {
		if stored[run.Turn] > run.stored {
			view.Runs[i].Text, view.Runs[i].Tools = "", nil
		}
	}
	if view.More = len(view.Places) > limit; view.More {
		view.Places = view.Places[1:]
	}
	return view, nil
}

// Entry returns a message of who's View, or nil if that has gone. A large one counts
// against who's share of memory until ctx ends.
func (c *Chat) Entry(ctx context.Context, who access.Principal, view View, place transcript.Place) (*transcript.Entry, error) {
	if place.Size > modestSize {
		if err := c.answers.Hold(ctx, who.Key(), copies*int64(place.Size)); err != nil {
			return nil, err
		}
	}
	return c.store.Entry(view.SessionID, place.ID)
}
