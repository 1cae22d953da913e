package chat

import (
	"cmp"
	"context"
	"math"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/agent"
)

// historySize leaves room for the rest of a line that nodes can read.
const historySize = 7 << 20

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

// sessionFor returns the session of a key, or a new one for the caller to save.
func sessionFor(tx Tx, key string, viewer Viewer) (*Session, error) {
	session, err := tx.Session(key)
	if session != nil || err != nil {
		return session, err
	}
	session = NewSession(key)
	if session.Creator = string(viewer); viewer == Operator {
		return session, nil
	}
	created, err := tx.CreatedBy(session.Creator)
	if created >= maxSessionsPerNode {
		return nil, frames.Errorf(frames.CodeUnavailable, "this node has created %d sessions: use one of those, or delete some", created)
	}
	return session, err
}

// Session returns the session of a key, or nil.
func (c *Chat) Session(viewer Viewer, key string) (*Session, error) {
	key, err := viewer.Open(key)
	if err != nil {
		return nil, err
	}
	return c.store.Session(key)
}

// Sessions returns the newest sessions that the viewer sees and wanted accepts.
func (c *Chat) Sessions(viewer Viewer, filter Filter, limit int, wanted func(*Session) bool) (sessions []*Session, err error) {
	err = c.store.Sessions(filter, func(s *Session) bool {
		if viewer.Sees(s.Key) && (wanted == nil || wanted(s)) {
			sessions = append(sessions, s)
		}
		return len(sessions) < limit
	})
	return sessions, err
}

// History returns a session with its newest messages, oldest first. The session
// is nil if there is none. An image that does not fit comes without content.
func (c *Chat) History(viewer Viewer, key string, limit int) (*Session, []jsontext.Value, error) {
	session, err := c.Session(viewer, key)
	if session == nil {
		return nil, nil, err
	}
	size := historySize
	if viewer == Operator {
		size = 64 << 20
	}
	messages, err := c.store.Transcript(session.ID, math.MaxInt64, limit, size)
	return session, messages, err
}

// update changes the session of a key, which is nil if there is none.
func (c *Chat) update(viewer Viewer, key string, change func(tx Tx, key string, session *Session) error) error {
	key, err := viewer.Open(key)
	if err != nil {
		return err
	}
	return c.store.UpdateChat(func(tx Tx) error {
		session, err := tx.Session(key)
		if err != nil {
			return err
		}
		return change(tx, key, session)
	})
}

// Patch changes a session's label and options, and creates it if need be.
func (c *Chat) Patch(viewer Viewer, key string, change func(*Session) error) (patched *Session, err error) {
	err = c.update(viewer, key, func(tx Tx, key string, _ *Session) error {
		if patched, err = sessionFor(tx, key, viewer); err != nil {
			return err
		}
		if err := change(patched); err != nil {
			return err
		}
		holder, err := tx.LabelHolder(patched.Label)
		if holder != "" && holder != key {
			return invalid("label already in use: %s", patched.Label)
		}
		patched.UpdatedAt = time.Now().UnixMilli()
		return cmp.Or(err, tx.Save(patched))
	})
	return patched, err
}

// Inject adds an assistant's message without asking the agent, and returns its id.
func (c *Chat) Inject(viewer Viewer, key, text string) (string, error) {
	if len(text) > agent.MaxText {
		return "", invalid("a message may have %d bytes of text", agent.MaxText)
	}
	id, message := uuid.NewString()[:8], agent.NewMessage(agent.RoleAssistant, text)
	message.StopReason, message.Usage = agent.StopInjected, &agent.Usage{}
	event := &Event{Phase: Final, RunID: "inject-" + id, At: time.Now(), Text: text, StopReason: agent.StopInjected}
	err := c.update(viewer, key, func(tx Tx, key string, session *Session) error {
		if session == nil {
			return invalid("session not found")
		}
		event.Key, event.SessionID, session.UpdatedAt = key, session.ID, message.Timestamp
		last, err := tx.LastTurn(session.ID)
		return cmp.Or(err, appendMessages(tx, session.ID, last+1, message), tx.Save(session))
	})
	if err == nil {
		c.publish(event, nil)
	}
	return id, err
}

// Reset gives a session an empty transcript, and archives the old one.
func (c *Chat) Reset(ctx context.Context, viewer Viewer, key string) (fresh *Session, err error) {
	if err := c.settle(ctx, viewer, key); err != nil {
		return nil, err
	}
	err = c.update(viewer, key, func(tx Tx, key string, old *Session) error {
		if old == nil {
			if fresh, err = sessionFor(tx, key, viewer); err != nil {
				return err
			}
			return tx.Save(fresh)
		}
		if strings.HasPrefix(key, ArchivePrefix) {
			return invalid("an archived transcript can only be deleted")
		}
		fresh = NewSession(key)
		fresh.Label, fresh.DisplayName, fresh.Options, fresh.Creator = old.Label, old.DisplayName, old.Options, old.Creator
		_, err := archive(tx, old, old.ID)
		return cmp.Or(err, tx.Save(fresh))
	})
	return fresh, err
}

// Delete removes a session. It archives the transcript and returns the
// archive's key, unless erase is set or it is an archive already.
func (c *Chat) Delete(ctx context.Context, viewer Viewer, key string, erase bool) (deleted bool, archived []string, err error) {
	if Canonical(key) == MainKey {
		return false, nil, invalid("Cannot delete the main session (%s).", MainKey)
	}
	if err := c.settle(ctx, viewer, key); err != nil {
		return false, nil, err
	}
	err = c.update(viewer, key, func(tx Tx, key string, session *Session) error {
		if deleted = session != nil; !deleted {
			return nil
		}
		if erase || strings.HasPrefix(key, ArchivePrefix) {
			err = tx.Erase(session.ID)
		} else {
			archived, err = archive(tx, session, session.ID)
		}
		return cmp.Or(err, tx.Remove(key))
	})
	return deleted, archived, err
}

// Compaction is what Compact did.
type Compaction struct {
	Found bool
	Kept  int
	// Archived is the key of the older messages, if there were any.
	Archived string
}

// Compact archives all but a session's newest messages.
func (c *Chat) Compact(viewer Viewer, key string, keep int) (result Compaction, err error) {
	err = c.update(viewer, key, func(tx Tx, _ string, session *Session) error {
		if result.Found = session != nil; !result.Found {
			return nil
		}
		older := uuid.NewString()
		moved, kept, err := tx.MoveOld(session.ID, older, keep)
		if result.Kept = kept; err != nil || moved == 0 {
			return err
		}
		result.Archived = ArchivePrefix + older
		session.InputTokens, session.OutputTokens, session.TotalTokens = 0, 0, 0
		_, err = archive(tx, session, older)
		return cmp.Or(err, tx.Save(session))
	})
	return result, err
}

// archive keeps a transcript within the operator's reach, unless it is empty.
func archive(tx Tx, from *Session, transcript string) ([]string, error) {
	if last, err := tx.LastTurn(transcript); last == 0 {
		return nil, err
	}
	kept := NewSession(ArchivePrefix + transcript)
	kept.ID, kept.DisplayName = transcript, from.Key
	return []string{kept.Key}, tx.Save(kept)
}

// settle aborts a session's runs, and waits until they have ended.
func (c *Chat) settle(ctx context.Context, viewer Viewer, key string) error {
	stopped, err := c.Abort(viewer, key, "", "rpc")
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for _, r := range stopped {
		select {
		case <-r.done:
		case <-ctx.Done():
			return frames.Errorf(frames.CodeUnavailable, "the session is still running a turn: try again")
		}
	}
	return err
}
