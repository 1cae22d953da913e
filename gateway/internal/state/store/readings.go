package store

import (
	"database/sql"
	"errors"

	"github.com/nodegate/nodegate/gateway/internal/readings"
)

// ChangeReadings implements [readings.Store].
func (s *Store) ChangeReadings(change func(readings.Tx) error) error {
	return s.write(func(tx *sql.Tx) error { return change(newReadingsTx(tx)) })
}

// ViewReadings implements [readings.Store].
func (s *Store) ViewReadings(view func(readings.View) error) error {
	return transact(s.scanner, func(tx *sql.Tx) error { return view(newReadingsTx(tx)) })
}

// readingsTx prepares each statement once, since a commit runs a few of them for every series.
type readingsTx struct {
	tx       *sql.Tx
	prepared map[string]*sql.Stmt // closed with tx
}

func newReadingsTx(tx *sql.Tx) *readingsTx {
	return &readingsTx{tx: tx, prepared: map[string]*sql.Stmt{}}
}

func (t *readingsTx) prepare(text string) (statement *sql.Stmt, err error) {
	if statement = t.prepared[text]; statement == nil {
		statement, err = t.tx.Prepare(text)
		t.prepared[text] = statement
	}
	return statement, err
}

func (t *readingsTx) exec(text string, args ...any) (sql.Result, error) {
	statement, err := t.prepare(text)
	if err != nil {
		return nil, err
	}
	return statement.Exec(args...)
}

// each scans every row into columns, and then calls found.
func (t *readingsTx) each(text string, args, columns []any, found func() error) error {
	statement, err := t.prepare(text)
	if err != nil {
		return err
	}
	rows, err := statement.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		if err := found(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// one is each for a query of at most one row.
func (t *readingsTx) one(text string, args, columns []any) error {
	return t.each(text, args, columns, func() error { return nil })
}

const ownerID = "(SELECT id FROM reading_owners WHERE serial = ?1)"

func (t *readingsTx) Series(owner, name string) (readings.Series, error) {
	s := readings.Series{Owner: owner, Name: name}
	err := t.one("SELECT id, latest_at, latest_value, tail FROM reading_series WHERE owner = "+ownerID+" AND name = ?2",
		[]any{owner, name}, []any{&s.ID, &s.Latest.At, (*[]byte)(&s.Latest.Value), &s.Tail})
	return s, err
}

func (t *readingsTx) EachName(each func(owner, name string)) error {
	var owner, name string
	return t.each("SELECT serial, name FROM reading_series JOIN reading_owners ON reading_owners.id = owner",
		nil, []any{&owner, &name}, func() error {
			each(owner, name)
			return nil
		})
}

func (t *readingsTx) EachSeries(owner string, each func(readings.Series) error) error {
	query := "SELECT s.id, serial, name, latest_at, latest_value FROM reading_series s JOIN reading_owners o ON o.id = owner"
	var args []any
	if owner != "" {
		query, args = query+" WHERE serial = ?", []any{owner}
	}
	var s readings.Series
	return t.each(query, args, []any{&s.ID, &s.Owner, &s.Name, &s.Latest.At, (*[]byte)(&s.Latest.Value)}, func() error { return each(s) })
}

func (t *readingsTx) EachBlock(series int64, span readings.Span, each func(readings.Block) error) error {
	var b readings.Block
	return t.each(`SELECT id, first_at, last_at, summary, data FROM reading_blocks
		WHERE series = ? AND first_at >= ? AND first_at < ? AND last_at >= ? ORDER BY first_at, last_at, id`,
		[]any{series, span.Since - readings.MaxBlockSpan, span.Until, span.Since},
		[]any{&b.ID, &b.First, &b.Last, (*sql.RawBytes)(&b.Summary), (*sql.RawBytes)(&b.Data)},
		func() error { return each(b) })
}

func (t *readingsTx) Owner(serial string) (readings.Owner, error) {
	o := readings.Owner{Serial: serial}
	err := t.one("SELECT node_id, cursor, cost FROM reading_owners WHERE serial = ?", []any{serial}, []any{&o.NodeID, asJSON{&o.Cursor}, &o.Cost})
	return o, err
}

func (t *readingsTx) Owners() ([]readings.Owner, error) { return t.owners("ORDER BY id") }

func (t *readingsTx) Largest() (owners []readings.Owner, total int64, err error) {
	owners, err = t.owners("ORDER BY cost DESC LIMIT 2")
	err = errors.Join(err, t.one("SELECT coalesce(sum(cost), 0) FROM reading_owners", nil, []any{&total}))
	return owners, total, err
}

func (t *readingsTx) owners(order string) (owners []readings.Owner, _ error) {
	var o readings.Owner
	err := t.each("SELECT serial, node_id, cost FROM reading_owners WHERE cost > 0 "+order, nil, []any{&o.Serial, &o.NodeID, &o.Cost}, func() error {
		owners = append(owners, o)
		return nil
	})
	return owners, err
}

func (t *readingsTx) PutOwner(o readings.Owner) error {
	_, err := t.exec(`INSERT INTO reading_owners (serial, node_id, cursor) VALUES (?1, ?2, ?3)
		ON CONFLICT (serial) DO UPDATE SET node_id = ?2, cursor = ?3`, o.Serial, o.NodeID, asJSON{o.Cursor})
	return err
}

func (t *readingsTx) PutSeries(s readings.Series) (int64, error) {
	if s.ID != 0 {
		_, err := t.exec("UPDATE reading_series SET cost = ?, latest_at = ?, latest_value = ?, tail = coalesce(?, x'') WHERE id = ?",
			s.Cost(), s.Latest.At, []byte(s.Latest.Value), s.Tail, s.ID)
		return s.ID, err
	}
	result, err := t.exec(`INSERT INTO reading_series (owner, name, cost, latest_at, latest_value, tail)
		VALUES (`+ownerID+`, ?2, ?3, ?4, ?5, coalesce(?6, x''))`, s.Owner, s.Name, s.Cost(), s.Latest.At, []byte(s.Latest.Value), s.Tail)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

func (t *readingsTx) DeleteSeries(id int64) error {
	_, err := t.exec("DELETE FROM reading_series WHERE id = ?", id)
	return err
}

func (t *readingsTx) AddBlock(s readings.Series, b readings.Block) error {
	_, err := t.exec(`INSERT INTO reading_blocks (owner, series, first_at, last_at, cost, summary, data)
		VALUES (`+ownerID+`, ?2, ?3, ?4, ?5, coalesce(?6, x''), ?7)`, s.Owner, s.ID, b.First, b.Last, b.Cost(), b.Summary, b.Data)
	return err
}

func (t *readingsTx) DeleteBlock(id int64) error {
	_, err := t.exec("DELETE FROM reading_blocks WHERE id = ?", id)
	return err
}

func (t *readingsTx) DropOldest(owner string, before int64, limit int) (int, error) {
	result, err := t.exec(`DELETE FROM reading_blocks WHERE id IN
		(SELECT id FROM reading_blocks WHERE owner = `+ownerID+` AND last_at < ?2 ORDER BY last_at LIMIT ?3)`, owner, before, limit)
	if err != nil {
		return 0, err
	}
	dropped, err := result.RowsAffected()
	return int(dropped), err
}
