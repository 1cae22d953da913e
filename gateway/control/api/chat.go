package api

import (
	"github.com/go-json-experiment/json/jsontext"
)

// SessionParams names a session. An empty key means "main".
type SessionParams struct {
	Key string `json:"sessionKey,omitempty"`
}

// SendParams asks the agent. Of Messages, only the trailing ones of the user are
// new; earlier ones seed a session that is still empty.
type SendParams struct {
	SessionParams
	// Message is a shorthand for one message of the user.
	Message     string    `json:"message,omitempty"`
	Messages    []Message `json:"messages,omitempty"`
	Temperature *float64  `json:"temperature,omitempty"`
	// Voice asks for a reply to be spoken: short, without Markdown, and in one piece.
	Voice bool `json:"voice,omitzero"`
	// IdempotencyKey makes sending again harmless. If the session has a recent message of
	// this caller with that key, nothing is added, and the only result has the state "repeated".
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
}

// Message is a message of a client's own history.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// RunEvent is a step of a run. State is "queued", "started", "delta" or "tool",
// and at last "final", "error" or "aborted".
type RunEvent struct {
	State      string `json:"state"`
	RunID      string `json:"runId"`
	SessionKey string `json:"sessionKey,omitempty"`
	// Delta is new text of the reply. Joined, a run's deltas are all of it.
	Delta string `json:"delta,omitempty"`
	// Text is the question when queued, and the whole reply when final.
	Text        string `json:"text,omitempty"`
	Tool        string `json:"tool,omitempty"`
	TotalTokens int    `json:"totalTokens,omitzero"`
	Error       string `json:"errorMessage,omitempty"`
}

// AbortParams stops one run of a session, or all.
type AbortParams struct {
	SessionParams
	RunID string `json:"runId,omitempty"`
}

// Aborted lists the runs that were stopped.
type Aborted struct {
	RunIDs []string `json:"runIds"`
}

// HistoryParams selects a session's newest messages.
type HistoryParams struct {
	SessionParams
	Limit int `json:"limit,omitzero"` // 200 by default
}

// History is a part of a transcript, oldest first, as phones get it.
type History struct {
	SessionKey string           `json:"sessionKey"`
	SessionID  string           `json:"sessionId,omitempty"`
	Messages   []jsontext.Value `json:"messages"`
}

// SessionsParams selects the newest sessions.
type SessionsParams struct {
	Limit int `json:"limit,omitzero"` // all by default
	// Archived lists the transcripts that were put aside instead.
	Archived bool `json:"archived,omitzero"`
}

// Sessions lists sessions, newest first.
type Sessions struct {
	Sessions []Session `json:"sessions"`
}

// Session is a conversation.
type Session struct {
	Key         string `json:"key"`
	SessionID   string `json:"sessionId"`
	DisplayName string `json:"displayName,omitempty"`
	Label       string `json:"label,omitempty"`
	UpdatedAt   int64  `json:"updatedAt"`
	TotalTokens int    `json:"totalTokens"`
}

// DeleteParams removes a session. Its transcript is archived unless Erase is set.
type DeleteParams struct {
	SessionParams
	Erase bool `json:"erase,omitzero"`
}

// Deleted holds the key of the archive, if one was made.
type Deleted struct {
	Archived []string `json:"archived"`
}
