package store

import (
	"cmp"
	"database/sql"
	"errors"
	"slices"

	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

// AppendEvents implements [audit.Store].
func (s *Store) AppendEvents(events []audit.Event, keep int) error {
	return s.write(func(tx *sql.Tx) error {
		var seq int64
		last := map[audit.Topic]int64{}
		for _, topic := range audit.Topics() {
			var topicSeq, slot int64
			err := tx.QueryRow("SELECT seq, slot FROM events WHERE topic = ? ORDER BY slot DESC LIMIT 1", topic).Scan(&topicSeq, &slot)
			if err != nil && !errors.Is(err, sql.ErrNoRows) {
				return err
			}
			seq, last[topic] = max(seq, topicSeq), slot
		}
		if err := execEach(tx, "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", events, func(e audit.Event) []any {
			topic := e.Kind.Topic()
			seq++
			last[topic]++
			return []any{string(topic), last[topic], seq, e.TS, string(e.Kind), e.NodeID, e.Address, e.Reason, e.Message}
		}); err != nil {
			return err
		}
		return execEach(tx, "DELETE FROM events WHERE topic = ? AND slot <= ?", audit.Topics(), func(topic audit.Topic) []any {
			return []any{string(topic), last[topic] - int64(keep)}
		})
	})
}

// Events implements [audit.Store].
func (s *Store) Events(filter audit.Filter) ([]audit.Event, error) {
	type numbered struct {
		audit.Event
		seq int64
	}
	var newest []numbered
	for _, topic := range audit.Topics() {
		rows, err := queryAll(s.reader, func(rows *sql.Rows, e *numbered) error {
			return rows.Scan(&e.seq, &e.TS, &e.Kind, &e.NodeID, &e.Address, &e.Reason, &e.Message)
		}, `SELECT seq, at_ms, kind, node_id, address, reason, message FROM events
			WHERE topic = ?1 AND (?2 = '' OR node_id = ?2) ORDER BY slot DESC LIMIT ?3`, topic, filter.NodeID, filter.Limit)
		if err != nil {
			return nil, err
		}
		newest = append(newest, rows...)
	}
	slices.SortFunc(newest, func(a, b numbered) int { return cmp.Compare(a.seq, b.seq) })
	var events []audit.Event
	for _, row := range newest[max(0, len(newest)-filter.Limit):] {
		events = append(events, row.Event)
	}
	return events, nil
}
