package api

import "github.com/go-json-experiment/json/jsontext"

// FollowChatParams selects the newest messages of a session.
type FollowChatParams struct {
	SessionParams
	Limit int `json:"limit,omitzero"` // 50 by default, and at most 10,000
	// Have lists messages that need not be sent again, if the session still has SessionID.
	Have      []int64 `json:"have,omitempty"`
	SessionID string  `json:"sessionId,omitempty"`
}

// ChatUpdate has one of its members. A message comes before the first view that lists it.
type ChatUpdate struct {
	Message *ChatMessage `json:"message,omitempty"`
	View    *ChatView    `json:"view,omitempty"`
}

// ChatView is a session as it is now.
type ChatView struct {
	// SessionID changes at a reset, and is empty if there is no such session.
	SessionID string `json:"sessionId"`
	// IDs are those of the newest messages, oldest first. More says that there are older ones.
	IDs  []int64 `json:"ids"`
	More bool    `json:"more,omitzero"`
	// Runs are those that have not ended, oldest first.
	Runs []ChatRun `json:"runs"`
}

// ChatMessage is a message with what it takes to show it.
type ChatMessage struct {
	ID int64 `json:"id,omitzero"`
	// Turn is the same for a question and all that answers it.
	Turn int64 `json:"turn"`
	// Speaker has asked for that turn.
	Speaker Speaker `json:"speaker"`
	// Body is the message as in a History.
	Body jsontext.Value `json:"body"`
	// Markdown is the parsed text of an assistant's message.
	Markdown []Element `json:"markdown,omitempty"`
}

// Speaker is who has asked the agent.
type Speaker struct {
	// Kind is "node", "device", "rule" or "operator". It is empty for an imported message.
	Kind string `json:"kind,omitempty"`
	// ID is empty for the operator, and for a node that is no longer paired.
	ID string `json:"id,omitempty"`
}

// ChatRun is a turn that has not ended.
type ChatRun struct {
	RunID   string  `json:"runId"`
	Turn    int64   `json:"turn"`
	Speaker Speaker `json:"speaker"`
	// Started is false while it waits for earlier turns.
	Started bool `json:"started"`
	// Messages are what it has said and called that is not stored yet. They have no pictures.
	Messages []ChatMessage `json:"messages"`
}

// Element is a piece of parsed Markdown: text if it has no Tag, or else one of p, h3 to h6,
// blockquote, ul, ol, li, pre, code, em, strong, del, a, br, hr, table, tr, th and td.
type Element struct {
	Tag  string `json:"tag,omitempty"`
	Text string `json:"text,omitempty"`
	// Href is that of an a, and always an http, https or mailto URL.
	Href string `json:"href,omitempty"`
	// Start is that of an ol, and Align that of a th or td.
	Start    *int      `json:"start,omitempty"`
	Align    string    `json:"align,omitempty"`
	Children []Element `json:"children,omitempty"`
}
