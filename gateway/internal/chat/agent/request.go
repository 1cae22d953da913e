package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
)

// request is a turn while the model is being asked.
type request struct {
	Turn
	shape
	system string
	tools  []tool

	past     []Message
	question Message
	// opening is the past as it is sent, and the question. It stays the same for
	// all steps of the turn, unless a refusal sets it to nil.
	opening []Message
	// exchanges are the turn's tool calls and results. The model has seen that many.
	exchanges []Message
	seen      int
	// messages are what the next attempt sends.
	messages []Message

	// guessed is set once the shape is a guess.
	guessed bool
	// toolRefusal is why the turn has given up its tools.
	toolRefusal error

	text func(delta string)
	// alive is called at each sign of life from the model, and calls onLife if that is set.
	alive, onLife func()
	tally         tally
	// callsRun and pictureBytes count what tools have done in the turn so far.
	callsRun, pictureBytes int
}

func (a *Agent) newRequest(turn Turn) *request {
	r := &request{
		Turn: turn, shape: shape{a.lessons.of(turn.SessionID), a.noTools.Load()},
		system: a.systemPrompt(turn), tools: toolsOf(turn.Tools), question: NewMessage(RoleUser, "(The message is empty.)"),
	}
	r.past = withPortableCalls(usable(turn.History))
	if last := len(r.past) - 1; last >= 0 && r.past[last].Role == RoleUser {
		r.past, r.question = r.past[:last], r.past[last]
	}
	return r
}

// begun reports whether the model has answered within this turn.
func (r *request) begun() bool { return r.exchanges != nil }

func (r *request) offered() []tool {
	if r.noTools {
		return nil
	}
	return r.tools
}

func (r *request) instructions() string {
	if r.noTools && r.tools != nil {
		return r.system + " You have no tools, so you cannot act on any node."
	}
	return r.system
}

// compose sets messages. A backend that keeps the history gets only what is new.
func (r *request) compose(ctx context.Context, onlyNew bool) {
	if r.opening == nil {
		var past []Message
		if !onlyNew {
			past = withoutSuspects(r.past, r.suspectUntil)
		}
		if r.noTools {
			past = withoutCalls(past)
		}
		r.opening = withImages(ctx, trim(append(past, r.question), r.budget))
	}
	r.messages = slices.Concat(r.opening, r.exchanges)
	if onlyNew && r.begun() {
		r.messages = r.exchanges[r.seen:]
	}
}

// turnsOf splits messages before each of the user's.
func turnsOf(messages []Message) (turns [][]Message) {
	for _, m := range messages {
		if m.Role == RoleUser || turns == nil {
			turns = append(turns, nil)
		}
		turns[len(turns)-1] = append(turns[len(turns)-1], m)
	}
	return turns
}

func hasFailed(turn []Message) bool {
	last := turn[len(turn)-1]
	return last.Role != RoleAssistant || last.wasCutShort()
}

func newest(messages []Message) (timestamp int64) {
	for _, m := range messages {
		timestamp = max(timestamp, m.Timestamp)
	}
	return timestamp
}

// withoutSuspects leaves out the failed turns and the pictures up to a time, unless that is 0.
func withoutSuspects(messages []Message, until int64) (kept []Message) {
	for _, turn := range turnsOf(messages) {
		switch {
		case until == 0 || turn[0].Timestamp > until:
			kept = append(kept, turn...)
		case !hasFailed(turn):
			for _, m := range turn {
				kept = append(kept, withoutImages(m, imageLeftOut))
			}
		}
	}
	return kept
}

// withoutCalls is for a model without tools, whose template may know no such messages.
func withoutCalls(messages []Message) (kept []Message) {
	for _, m := range messages {
		m.Content = slices.DeleteFunc(slices.Clone(m.Content), func(part Part) bool { return part.Type == PartToolCall })
		if m.Role != RoleTool && len(m.Content) > 0 {
			kept = append(kept, m)
		}
	}
	return kept
}

// withPortableCalls gives earlier calls ids and names that every server takes. They may
// be another server's, or one id for all. It changes the messages.
func withPortableCalls(messages []Message) []Message {
	ids, used := map[string]string{}, map[string]bool{}
	for i, m := range messages {
		if m.Role == RoleTool {
			messages[i].ToolCallID = ids[m.ToolCallID]
		}
		for j, call := range m.Content {
			if call.Type != PartToolCall || m.Role != RoleAssistant {
				continue
			}
			id := fmt.Sprint(m.Timestamp, call.ID) // So it is the same in each turn, which keeps a server's cache.
			for fresh := false; !fresh; fresh = !used[id] {
				id = fmt.Sprintf("%x", sha256.Sum256([]byte(id)))[:callIDSize]
			}
			ids[call.ID], used[id] = id, true
			m.Content[j].ID, m.Content[j].Name = id, fmt.Sprintf("%.64s", cmp.Or(notInToolName.ReplaceAllString(call.Name, "_"), "unnamed"))
		}
	}
	return messages
}
