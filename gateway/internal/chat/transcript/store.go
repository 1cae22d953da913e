// Package transcript is the stored side of chat: sessions, their keys, and the
// Store that keeps their messages.
package transcript

import (
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
)

// Session is a conversation, in the shape that phones read. Its JSON is a
// stored format.
type Session struct {
	Key string `json:"key"`
	// ID names its transcript, and changes at a reset.
	ID        string `json:"sessionId"`
	Kind      string `json:"kind"`
	UpdatedAt int64  `json:"updatedAt"`
	Label     string `json:"label,omitempty"`
	// DisplayName is what phones show. Of an archive it is the former key.
	DisplayName    string `json:"displayName,omitempty"`
	AbortedLastRun bool   `json:"abortedLastRun"`
	InputTokens    int    `json:"inputTokens"`
	OutputTokens   int    `json:"outputTokens"`
	TotalTokens    int    `json:"totalTokens"`
	// Options are what sessions.patch has set, such as thinkingLevel.
	Options map[string]string `json:",inline"`

	// Creator is the node that made it, if one did.
	Creator string `json:"-"`
}

// Entry is a message as it is stored.
type Entry struct {
	// Turn orders a transcript: a reply follows its own question, even if the
	// next question came first.
	Turn int64
	Body []byte
	// Brief stands in for a large Body where that does not fit, and is else nil.
	Brief []byte
	// Size is how many bytes Body takes in a frame.
	Size int
	// Author is the Key of the principal against whose stored size it counts, if any.
	Author string
}

// Place is where a stored message is in its transcript.
type Place struct {
	ID, Turn int64
	Size     int
}

// Query selects the newest messages of a transcript up to a turn: at most Limit,
// and as many as fit Size, but at least one.
type Query struct {
	SessionID   string
	LastTurn    int64
	Limit, Size int
	// Modest, unless 0, makes a query for more bytes than that fail with a LargeError.
	Modest int
}

// LargeError says how many bytes a Query would give at most.
type LargeError struct{ Size int }

func (e *LargeError) Error() string { return fmt.Sprintf("the messages take %d bytes", e.Size) }

// OpenRun is a run that has been acknowledged and has not ended.
type OpenRun struct {
	SessionID string `json:"sessionId"`
	Turn      int64  `json:"turn"`
	RunID     string `json:"runId"`
	// Key is as its starter spelled it.
	Key string `json:"key"`
	// StoredKey is the session's own. If it is empty, that is the Canonical form of Key.
	StoredKey string `json:"storedKey,omitempty"`
	NodeID    string `json:"nodeId,omitempty"`
}

// Filter selects sessions.
type Filter struct {
	// Since is the oldest UpdatedAt to take.
	Since    int64
	Label    string
	Archived bool
	// VisibleTo, unless empty, leaves out what is private to other ids than this.
	VisibleTo string
}

// Store keeps sessions and transcripts. Reads never wait for a write.
type Store interface {
	// Session returns nil if there is none.
	Session(key string) (*Session, error)
	// Sessions calls each, newest first, until it returns false.
	Sessions(filter Filter, each func(*Session) bool) error
	// CountSessions counts sessions and archives, up to a limit.
	CountSessions(limit int) (int, error)
	// Transcript returns messages, oldest first.
	Transcript(Query) ([]jsontext.Value, error)
	// Outline returns the places of the newest messages, oldest first.
	Outline(sessionID string, limit int) ([]Place, error)
	// Entry returns a message without its Brief, or nil if the transcript no longer has it.
	Entry(sessionID string, id int64) (*Entry, error)
	OpenRuns() ([]OpenRun, error)
	// UpdateChat runs change as one transaction.
	UpdateChat(change func(Tx) error) error
}

// Tx is a transaction of a Store. After one call has failed, all do.
type Tx interface {
	Session(key string) (*Session, error)
	Save(*Session) error
	Remove(key string) error
	// Labelled returns the sessions that have a label.
	Labelled(label string) ([]Session, error)
	// PrivateTo returns the sessions whose Owner is a node's id.
	PrivateTo(nodeID string) ([]Session, error)
	CreatedBy(nodeID string) (int, error)
	// ChangeCreator counts one id's sessions against another, or against nobody.
	ChangeCreator(from, to string) error

	// LastTurn is 0 for an empty transcript.
	LastTurn(sessionID string) (int64, error)
	// HasReceipt reports whether one of the newest 500 messages is an author's with that idempotency key.
	HasReceipt(sessionID, author, receipt string) (bool, error)
	Append(sessionID string, entries ...Entry) error
	// MoveOld gives all but the newest keep messages to another transcript, and
	// returns how many that were and how many stay.
	MoveOld(sessionID, to string, keep int) (moved, kept int, err error)
	Erase(sessionID string) error
	// Usage returns the bytes of an author's messages, and those that the Store has
	// freed and can fill again.
	Usage(author string) (stored, reusable int64, err error)

	BeginRun(OpenRun) error
	EndRun(OpenRun) error
}

// NewSession returns a session that has no transcript yet.
func NewSession(key string) *Session {
	s := &Session{Key: key, ID: uuid.NewString(), Kind: "direct", UpdatedAt: time.Now().UnixMilli()}
	if key == "global" || key == "unknown" {
		s.Kind = key
	} else if strings.Contains(key, ":group:") {
		s.Kind = "group"
	}
	return s
}
