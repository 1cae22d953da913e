package chat

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/pairing"
)

// historySize leaves room for the rest of a line that nodes can read.
const historySize = 7 << 20

// sessionFor returns the session of a key, or a new one for the caller to save.
func sessionFor(tx transcript.Tx, key string, who access.Principal) (*transcript.Session, error) {
	session, err := tx.Session(key)
	if session != nil || err != nil {
		return session, err
	}
	session = transcript.NewSession(key)
	session.Creator = who.NodeID()
	if session.Creator == "" {
		return session, nil
	}
	created, err := tx.CreatedBy(session.Creator)
	if created >= maxSessionsPerNode {
		return nil, fault.Unavailable("this node has created %d sessions: use one of those, or delete some", created)
	}
	return session, err
}

// Session returns the session of a key, or nil.
func (c *Chat) Session(who access.Principal, key string) (*transcript.Session, error) {
	key, err := who.OpenSession(key, access.Read)
	if err != nil {
		return nil, err
	}
	return c.store.Session(key)
}

// Exists reports whether there is a session that who may manage under a key.
func (c *Chat) Exists(who access.Principal, key string) (bool, error) {
	key, err := who.OpenSession(key, access.Manage)
	if err != nil {
		return false, err
	}
	session, err := c.store.Session(key)
	return session != nil, err
}

// Sessions returns the newest sessions that who sees and wanted accepts. A long
// list counts against who's share of memory until ctx ends.
func (c *Chat) Sessions(
	ctx context.Context, who access.Principal, filter transcript.Filter, limit int, wanted func(*transcript.Session) bool,
) ([]*transcript.Session, error) {
	const modestList, sessionSize = 2000, 1 << 10
	if err := who.Need(pairing.ScopeRead, "listing sessions"); err != nil {
		return nil, err
	}
	filter.VisibleTo = who.NodeID()
	if who.NodeID() != "" { // More would not fit a line that nodes can read.
		limit = min(limit, historySize/128)
	}
	if limit > modestList {
		count, err := c.store.CountSessions(limit)
		if err == nil && count > modestList {
			err = c.answers.Hold(ctx, who.Key(), int64(count)*sessionSize)
		}
		if err != nil {
			return nil, err
		}
	}
	var sessions []*transcript.Session
	err := c.store.Sessions(filter, func(s *transcript.Session) bool {
		if who.SeesSession(s.Key) && (wanted == nil || wanted(s)) {
			sessions = append(sessions, s)
		}
		return len(sessions) < limit
	})
	return sessions, err
}

// History returns a session with its newest messages, oldest first. The session
// is nil if there is none. An image that does not fit comes without content. A
// long history counts against who's share of memory until ctx ends.
func (c *Chat) History(ctx context.Context, who access.Principal, key string, limit int) (*transcript.Session, []jsontext.Value, error) {
	session, err := c.Session(who, key)
	if session == nil {
		return nil, nil, err
	}
	size := historySize
	if who.NodeID() == "" {
		size = 64 << 20
	}
	messages, err := c.read(ctx, c.answers, who, transcript.Query{SessionID: session.ID, LastTurn: math.MaxInt64, Limit: limit, Size: size})
	return session, messages, err
}

// sessionChange gets the session of a canonical key, which is nil if there is none.
type sessionChange func(tx transcript.Tx, key string, session *transcript.Session) error

// update changes a session, if who may manage it once the database is ready.
func (c *Chat) update(who access.Principal, key string, change sessionChange) error {
	return c.store.UpdateChat(func(tx transcript.Tx) error {
		key, err := who.OpenSession(key, access.Manage)
		if err != nil {
			return err
		}
		session, err := tx.Session(key)
		if err != nil {
			return err
		}
		return change(tx, key, session)
	})
}

// Patch changes a session's label and options, and creates it if need be.
func (c *Chat) Patch(who access.Principal, key string, change func(*transcript.Session) error) (patched *transcript.Session, err error) {
	err = c.update(who, key, func(tx transcript.Tx, key string, _ *transcript.Session) error {
		if patched, err = sessionFor(tx, key, who); err != nil {
			return err
		}
		oldLabel := patched.Label
		if err := change(patched); err != nil {
			return err
		}
		if patched.Label != oldLabel {
			if err := checkLabel(tx, who, patched.Label); err != nil {
				return err
			}
		}
		patched.UpdatedAt = time.Now().UnixMilli()
		return tx.Save(patched)
	})
	return patched, err
}

// checkLabel refuses a label that is in use. Only the sessions that who sees
// count, or the refusal would tell of the others.
func checkLabel(tx transcript.Tx, who access.Principal, label string) error {
	holders, err := tx.Labelled(label)
	for _, holder := range holders {
		if who.SeesSession(holder.Key) {
			return fault.Invalid("label already in use: %s", label)
		}
	}
	return err
}

// Inject adds an assistant's message without asking the agent, and returns its id.
func (c *Chat) Inject(who access.Principal, key, text string) (string, error) {
	if len(text) > agent.MaxText {
		return "", fault.Invalid("a message may have %d bytes of text", agent.MaxText)
	}
	id, message := uuid.NewString()[:8], agent.NewMessage(agent.RoleAssistant, text)
	message.StopReason, message.Usage = agent.StopInjected, &agent.Usage{}
	event := &Event{Phase: Final, RunID: "inject-" + id, At: time.Now(), Text: text, StopReason: agent.StopInjected}
	err := c.update(who, key, func(tx transcript.Tx, key string, session *transcript.Session) error {
		if session == nil {
			return fault.Invalid("session not found")
		}
		event.Key, event.SessionID, session.UpdatedAt = key, session.ID, message.Timestamp
		last, err := tx.LastTurn(session.ID)
		if err != nil {
			return err
		}
		if err := c.appendWithinShare(tx, who, session.ID, newEntries(who, last+1, message)); err != nil {
			return err
		}
		return tx.Save(session)
	})
	if err == nil {
		c.publish(event, nil)
	}
	return id, err
}

// Reset gives a session an empty transcript, and archives the old one.
func (c *Chat) Reset(ctx context.Context, who access.Principal, key string) (fresh *transcript.Session, err error) {
	err = c.updateAtRest(ctx, who, key, func(tx transcript.Tx, key string, old *transcript.Session) error {
		if old == nil {
			if fresh, err = sessionFor(tx, key, who); err != nil {
				return err
			}
			return tx.Save(fresh)
		}
		if transcript.IsArchive(key) {
			return fault.Invalid("an archived transcript can only be deleted")
		}
		fresh = transcript.NewSession(key)
		fresh.Label, fresh.DisplayName, fresh.Options, fresh.Creator = old.Label, old.DisplayName, old.Options, old.Creator
		_, err := transcript.Archive(tx, old, old.ID)
		return cmp.Or(err, tx.Save(fresh))
	})
	return fresh, err
}

// Delete removes a session. It archives the transcript and returns the
// archive's key, unless erase is set or it is an archive already.
func (c *Chat) Delete(ctx context.Context, who access.Principal, key string, erase bool) (deleted bool, archived []string, err error) {
	if _, err := who.OpenSession(key, access.Manage); err != nil {
		return false, nil, err
	}
	if transcript.Canonical(key) == transcript.MainKey {
		return false, nil, fault.Invalid("Cannot delete the main session (%s).", transcript.MainKey)
	}
	err = c.updateAtRest(ctx, who, key, func(tx transcript.Tx, key string, session *transcript.Session) error {
		if deleted = session != nil; !deleted {
			return nil
		}
		if erase || transcript.IsArchive(key) {
			return errors.Join(tx.Erase(session.ID), tx.Remove(key))
		}
		archive, err := transcript.Archive(tx, session, session.ID)
		if err != nil {
			return err
		}
		if archive != "" {
			archived = []string{archive}
		}
		return tx.Remove(key)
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
func (c *Chat) Compact(who access.Principal, key string, keep int) (result Compaction, err error) {
	err = c.update(who, key, func(tx transcript.Tx, _ string, session *transcript.Session) error {
		if result.Found = session != nil; !result.Found {
			return nil
		}
		older := uuid.NewString()
		moved, kept, err := tx.MoveOld(session.ID, older, keep)
		if result.Kept = kept; err != nil || moved == 0 {
			return err
		}
		result.Archived = transcript.ArchivePrefix + older
		session.InputTokens, session.OutputTokens, session.TotalTokens = 0, 0, 0
		_, err = transcript.Archive(tx, session, older)
		return cmp.Or(err, tx.Save(session))
	})
	return result, err
}

// updateAtRest is update for a change that no run may outlast. It aborts the session's
// runs, and waits until they have stored their last message. That includes those
// which someone has aborted before, and any that begin meanwhile.
func (c *Chat) updateAtRest(ctx context.Context, who access.Principal, key string, change sessionChange) error {
	canonical, err := who.OpenSession(key, access.Manage)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for {
		c.submitting.Lock()
		runs := c.abortAll(canonical)
		if len(runs) == 0 {
			defer c.submitting.Unlock()
			return c.update(who, key, change)
		}
		c.submitting.Unlock()
		for _, r := range runs {
			select {
			case <-r.done:
			case <-ctx.Done():
				return fault.Unavailable("the session is still running a turn: try again")
			}
		}
	}
}

// abortAll also drops the session's notes, which would start another run.
func (c *Chat) abortAll(key string) []*Run {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.notes, key)
	for _, r := range c.queues[key] {
		r.abort("rpc")
	}
	return slices.Clone(c.queues[key])
}
