package store

import (
	"database/sql"
	"errors"
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
)

func sessionIn(db querier, key string) (*transcript.Session, error) {
	sessions, err := queryAll(db, scanSession, "SELECT creator, record FROM sessions WHERE key = ?", key)
	if len(sessions) == 0 {
		return nil, err
	}
	return &sessions[0], err
}

func scanSession(rows *sql.Rows, s *transcript.Session) error {
	return rows.Scan(&s.Creator, asJSON{s})
}

// Session implements [transcript.Store].
func (s *Store) Session(key string) (*transcript.Session, error) { return sessionIn(s.reader, key) }

// Sessions implements [transcript.Store].
func (s *Store) Sessions(filter transcript.Filter, each func(*transcript.Session) bool) error {
	rows, err := s.reader.Query(sessionsQuery(filter), sql.Named("since", filter.Since), sql.Named("label", filter.Label),
		sql.Named("own", []byte(transcript.PrivateKey(filter.VisibleTo))))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		session := new(transcript.Session)
		if err := rows.Scan(&session.Creator, asJSON{session}, new(int64)); err != nil || !each(session) {
			return err
		}
	}
	return rows.Err()
}

// sessionsQuery reads an index in order, so that the newest few take no longer
// however many there are, or are private to others.
func sessionsQuery(filter transcript.Filter) string {
	const matching = "SELECT creator, record, updated_ms FROM sessions WHERE updated_ms >= @since AND "
	query := matching + "key NOT GLOB 'archived:*'"
	switch {
	case filter.Archived:
		query = matching + "audience = CAST('archived:' AS BLOB)"
	case filter.Label != "":
		query = matching + "label = @label AND label != ''"
	case filter.VisibleTo != "":
		query = matching + "audience = x'' UNION ALL " + matching + "audience = @own"
	}
	return query + " ORDER BY updated_ms DESC"
}

// CountSessions implements [transcript.Store].
func (s *Store) CountSessions(limit int) (count int, err error) {
	err = s.reader.QueryRow("SELECT min(count(*), ?) FROM sessions", limit).Scan(&count)
	return count, err
}

// newestMessages ends a query whose arguments are a session, a turn and a limit.
const newestMessages = " FROM messages WHERE session_id = ? AND turn <= ? ORDER BY turn DESC, id DESC LIMIT ?"

// Transcript implements [transcript.Store]. Its time depends on what it returns, not
// on how long the transcript is.
func (s *Store) Transcript(query transcript.Query) ([]jsontext.Value, error) {
	tx, err := s.reader.Begin()
	if err != nil {
		return nil, err
	}
	defer tx.Rollback() //nolint:errcheck // It only reads.
	rows, err := tx.Query("SELECT id, size, brief IS NOT NULL, coalesce(brief, body)"+newestMessages, query.SessionID, query.LastTurn, query.Limit)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var messages []jsontext.Value
	size := query.Size
	for rows.Next() {
		var id, bodySize int
		var isBrief bool
		var text []byte
		if err := rows.Scan(&id, &bodySize, &isBrief, &text); err != nil {
			return nil, err
		}
		if query.Modest > 0 && query.Size-size+bodySize > query.Modest {
			return nil, measure(tx, query)
		}
		if isBrief && bodySize > size {
			bodySize = peerjson.QuotedSize(text)
		} else if isBrief {
			if err := tx.QueryRow("SELECT body FROM messages WHERE id = ?", id).Scan(&text); err != nil {
				return nil, err
			}
		}
		size -= bodySize
		if size < 0 && messages != nil {
			break
		}
		messages = append(messages, text)
	}
	slices.Reverse(messages)
	return messages, rows.Err()
}

// measure returns the LargeError of a query.
func measure(tx *sql.Tx, query transcript.Query) error {
	var total int
	err := tx.QueryRow("SELECT sum(size) FROM (SELECT size"+newestMessages+")", query.SessionID, query.LastTurn, query.Limit).Scan(&total)
	if err != nil {
		return err
	}
	return &transcript.LargeError{Size: min(total, query.Size)}
}

// Outline implements [transcript.Store].
func (s *Store) Outline(sessionID string, limit int) ([]transcript.Place, error) {
	places, err := queryAll(s.reader, func(rows *sql.Rows, p *transcript.Place) error {
		return rows.Scan(&p.ID, &p.Turn, &p.Size)
	}, "SELECT id, turn, size"+newestMessages, sessionID, int64(math.MaxInt64), limit)
	slices.Reverse(places)
	return places, err
}

// Entry implements [transcript.Store].
func (s *Store) Entry(sessionID string, id int64) (*transcript.Entry, error) {
	entries, err := queryAll(s.reader, func(rows *sql.Rows, e *transcript.Entry) error {
		return rows.Scan(&e.Turn, &e.Size, &e.Body, &e.Author)
	}, "SELECT turn, size, body, coalesce(author, '') FROM messages WHERE id = ? AND session_id = ?", id, sessionID)
	if len(entries) == 0 {
		return nil, err
	}
	return &entries[0], err
}

// OpenRuns implements [transcript.Store].
func (s *Store) OpenRuns() ([]transcript.OpenRun, error) {
	return queryAll(s.writer, scanJSON[transcript.OpenRun], "SELECT record FROM open_runs")
}

// UpdateChat implements [transcript.Store].
func (s *Store) UpdateChat(change func(transcript.Tx) error) error {
	return s.write(func(tx *sql.Tx) error { return change(&chatTx{tx: tx}) })
}

// chatTx does nothing more after its first error. SQLite may have rolled back
// by then, and a further statement would be committed on its own.
type chatTx struct {
	tx     *sql.Tx
	failed error
}

func (tx *chatTx) do(step func() error) error {
	if tx.failed == nil {
		tx.failed = step()
	}
	return tx.failed
}

func (tx *chatTx) exec(statement string, args ...any) error {
	return tx.do(func() error {
		_, err := tx.tx.Exec(statement, args...)
		return err
	})
}

// one returns the single value that a query selects, or the zero value for no row.
func one[T any](tx *chatTx, query string, args ...any) (value T, err error) {
	err = tx.do(func() error {
		if err := tx.tx.QueryRow(query, args...).Scan(&value); !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		return nil
	})
	return value, err
}

func (tx *chatTx) Session(key string) (session *transcript.Session, err error) {
	err = tx.do(func() error {
		session, err = sessionIn(tx.tx, key)
		return err
	})
	return session, err
}

func (tx *chatTx) Save(s *transcript.Session) error {
	return tx.exec("REPLACE INTO sessions VALUES (?, ?, ?, ?, ?)", s.Key, s.UpdatedAt, s.Label, s.Creator, asJSON{s})
}

func (tx *chatTx) Remove(key string) error { return tx.exec("DELETE FROM sessions WHERE key = ?", key) }

func (tx *chatTx) sessionsWhere(condition string, args ...any) (sessions []transcript.Session, err error) {
	err = tx.do(func() error {
		sessions, err = queryAll(tx.tx, scanSession, "SELECT creator, record FROM sessions WHERE "+condition, args...)
		return err
	})
	return sessions, err
}

func (tx *chatTx) Labelled(label string) ([]transcript.Session, error) {
	return tx.sessionsWhere("label = ? AND label != ''", label)
}

func (tx *chatTx) PrivateTo(nodeID string) ([]transcript.Session, error) {
	return tx.sessionsWhere("audience = ?", []byte(transcript.PrivateKey(nodeID)))
}

func (tx *chatTx) Usage(author string) (stored, reusable int64, err error) {
	err = tx.do(func() error {
		return tx.tx.QueryRow(`SELECT coalesce((SELECT bytes FROM usage WHERE author = ?), 0), freelist_count * page_size
			FROM pragma_freelist_count, pragma_page_size`, author).Scan(&stored, &reusable)
	})
	return stored, reusable, err
}

func (tx *chatTx) ChangeCreator(from, to string) error {
	return tx.exec("UPDATE sessions SET creator = ? WHERE creator = ?", to, from)
}

func (tx *chatTx) CreatedBy(nodeID string) (int, error) {
	return one[int](tx, "SELECT count(*) FROM sessions WHERE creator = ?", nodeID)
}

func (tx *chatTx) LastTurn(sessionID string) (int64, error) {
	return one[int64](tx, "SELECT turn FROM messages WHERE session_id = ? ORDER BY turn DESC LIMIT 1", sessionID)
}

func (tx *chatTx) HasReceipt(sessionID, author, receipt string) (bool, error) {
	const searched = 500
	return one[bool](tx, `SELECT 1 FROM (SELECT id, CAST(coalesce(brief, body) AS TEXT) AS message`+newestMessages+`) AS newest
		WHERE iif(json_valid(message), message ->> 'idempotencyKey', NULL) = ? AND (SELECT author FROM messages WHERE id = newest.id) = ?`,
		sessionID, int64(math.MaxInt64), searched, receipt, author)
}

func (tx *chatTx) Append(sessionID string, entries ...transcript.Entry) error {
	return tx.do(func() error {
		return execEach(tx.tx, "INSERT INTO messages (session_id, turn, size, brief, body, author) VALUES (?, ?, ?, ?, ?, nullif(?, ''))", entries,
			func(e transcript.Entry) []any {
				return []any{sessionID, e.Turn, e.Size, sql.Null[[]byte]{V: e.Brief, Valid: e.Brief != nil}, e.Body, e.Author}
			})
	})
}

func (tx *chatTx) MoveOld(sessionID, to string, keep int) (moved, kept int, err error) {
	all, err := one[int](tx, "SELECT count(*) FROM messages WHERE session_id = ?", sessionID)
	if err != nil || all <= keep {
		return 0, all, err
	}
	return all - keep, keep, tx.exec(`UPDATE messages SET session_id = ? WHERE id IN
		(SELECT id FROM messages WHERE session_id = ? ORDER BY turn, id LIMIT ?)`, to, sessionID, all-keep)
}

func (tx *chatTx) Erase(sessionID string) error {
	return tx.exec("DELETE FROM messages WHERE session_id = ?", sessionID)
}

func (tx *chatTx) BeginRun(run transcript.OpenRun) error {
	return tx.exec("REPLACE INTO open_runs VALUES (?, ?, ?)", run.SessionID, run.Turn, asJSON{run})
}

func (tx *chatTx) EndRun(run transcript.OpenRun) error {
	return tx.exec("DELETE FROM open_runs WHERE session_id = ? AND turn = ?", run.SessionID, run.Turn)
}
