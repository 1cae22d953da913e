package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// Import makes changes of every kind in one transaction.
func (s *Store) Import(change pairing.Change, settings map[string]any, sessions func(transcript.Tx) error) error {
	return transact(s.writer, func(tx *sql.Tx) error {
		if err := savePairing(tx, change); err != nil {
			return err
		}
		if err := execEach(tx, setSetting, slices.Collect(maps.Keys(settings)), func(key string) []any { return []any{key, asJSON{settings[key]}} }); err != nil {
			return err
		}
		return sessions(&chatTx{tx: tx})
	})
}

// Inspect reads the pairing and the events of a database that no gateway has
// open. If there is none, there are none.
func Inspect(path string, filter audit.Filter) (pairing.Change, []audit.Event, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return pairing.Change{}, nil, nil
	}
	db := connect(path, readOnly)
	s := &Store{path: path, reader: db, writer: db}
	if err := db.QueryRow("PRAGMA user_version").Scan(&s.format); err != nil {
		return pairing.Change{}, nil, errors.Join(err, db.Close())
	}
	stored, err := s.LoadPairing()
	events, eventsErr := s.Events(filter)
	return stored, events, errors.Join(err, eventsErr, db.Close())
}

// SnapshotSize returns the bytes that are in use. What has been erased is not copied.
func (s *Store) SnapshotSize(ctx context.Context) (size int64, err error) {
	err = s.reader.QueryRowContext(ctx, `SELECT (page_count - freelist_count) * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`).Scan(&size)
	return size, err
}

// Snapshot writes the database, as of one moment, to a new file. Writes go on
// meanwhile.
func (s *Store) Snapshot(ctx context.Context, path string) error {
	_, err := s.reader.ExecContext(ctx, "VACUUM INTO ?", path)
	return err
}
