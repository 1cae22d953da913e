package store

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

const (
	// A topic is pruned each time it has grown by this fraction of what an actor
	// keeps, since pruning reads all of it.
	pruneFraction = 5
	// pruneBatch is how many events one transaction deletes. Other writes get
	// their turn in between.
	pruneBatch = 2000
)

// AppendEvents implements [audit.Store].
func (s *Store) AppendEvents(events []audit.Event, keep int) error {
	var before, after map[audit.Topic]int64
	err := s.write(func(tx *sql.Tx) error {
		seq, slots, err := newestEvents(tx)
		if err != nil {
			return err
		}
		before, after = maps.Clone(slots), slots
		return execEach(tx, "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", events, func(e audit.Event) []any {
			topic := e.Topic()
			seq++
			slots[topic]++
			return []any{
				string(topic), slots[topic], seq, e.TS, string(e.Kind), e.NodeID, e.Address, e.Reason, e.Message, e.Actor, e.Subject,
				e.Via, e.Program, e.ExitCode,
			}
		})
	})
	if err != nil {
		return err
	}

	// Slots count all that a topic ever got, so they tell when it is due, across restarts too.
	slack := int64(max(1, keep/pruneFraction))
	for _, topic := range audit.Topics() {
		if after[topic] <= int64(keep) || after[topic]/slack == before[topic]/slack {
			continue
		}
		if err := s.pruneEvents(topic, keep); err != nil {
			return fmt.Errorf("%w: %w", audit.ErrNotPruned, err)
		}
	}
	return nil
}

// newestEvents returns the highest seq, and the highest slot of each topic.
// Neither ever falls, since pruning spares a topic's newest event.
func newestEvents(tx *sql.Tx) (seq int64, slots map[audit.Topic]int64, _ error) {
	slots = map[audit.Topic]int64{}
	for _, topic := range audit.Topics() {
		var topicSeq, slot int64
		err := tx.QueryRow("SELECT seq, slot FROM events WHERE topic = ? ORDER BY slot DESC LIMIT 1", topic).Scan(&topicSeq, &slot)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return 0, nil, err
		}
		seq, slots[topic] = max(seq, topicSeq), slot
	}
	return seq, slots, nil
}

// pruneEvents deletes a topic's surplus. It finds that without the writer.
func (s *Store) pruneEvents(topic audit.Topic, keep int) error {
	var slots []int64
	sources, err := queryAll(s.reader, func(rows *sql.Rows, source *audit.Source) error {
		slots = append(slots, 0)
		return rows.Scan(&slots[len(slots)-1], &source.Actor, &source.NodeID, &source.Subject)
	}, "SELECT slot, actor, node_id, subject FROM events WHERE topic = ? ORDER BY slot", topic)
	if err != nil {
		return err
	}
	var doomed []int64
	for i, surplus := range audit.Surplus(sources, keep, audit.TopicShares*keep) {
		if surplus {
			doomed = append(doomed, slots[i])
		}
	}
	for batch := range slices.Chunk(doomed, pruneBatch) {
		err := s.write(func(tx *sql.Tx) error {
			_, err := tx.Exec("DELETE FROM events WHERE topic = ? AND slot IN (SELECT value FROM json_each(?))", topic, asJSON{batch})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Events implements [audit.Store]. It reads every format, for [Inspect].
func (s *Store) Events(filter audit.Filter) ([]audit.Event, error) {
	type numbered struct {
		audit.Event
		seq int64
	}
	var hasDetails bool
	if err := s.reader.QueryRow("SELECT count(*) FROM pragma_table_info('events') WHERE name = 'via'").Scan(&hasDetails); err != nil {
		return nil, err
	}
	details := "via, program, exit_code"
	if !hasDetails {
		details = "'', '', NULL"
	}
	query := `SELECT seq, at_ms, kind, node_id, address, reason, message, ` + details + ` FROM events
		WHERE topic = ?1 AND (?2 = '' OR node_id = ?2) AND at_ms >= ?3 AND (?4 OR kind IN (SELECT value FROM json_each(?5)))
		AND (?7 = 0 OR at_ms <= ?7) ORDER BY slot DESC LIMIT ?6`
	var newest []numbered
	for _, topic := range audit.Topics() {
		rows, err := queryAll(s.reader, func(rows *sql.Rows, e *numbered) error {
			return rows.Scan(&e.seq, &e.TS, &e.Kind, &e.NodeID, &e.Address, &e.Reason, &e.Message, &e.Via, &e.Program, &e.ExitCode)
		}, query, topic, filter.NodeID, filter.Since, len(filter.Kinds) == 0, asJSON{filter.Kinds}, filter.Limit, filter.Until)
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

// keyMinutes is the setting that holds the trail's counts of the last hour.
const keyMinutes = "auditMinutes"

// SaveMinutes implements [audit.Store].
func (s *Store) SaveMinutes(minutes []audit.Minute) error { return s.SetSetting(keyMinutes, minutes) }

// Minutes implements [audit.Store].
func (s *Store) Minutes() (minutes []audit.Minute, err error) {
	err = s.Setting(keyMinutes, &minutes)
	return minutes, err
}
