// Package store keeps the gateway's state in one SQLite database. It
// implements the stores that the other packages declare.
package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"modernc.org/sqlite"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// Store is the database, safe for concurrent use. Writes take turns, and each
// is on the disk when it returns. Reads never wait for them.
type Store struct {
	path string
	// format is older than this release's only for Inspect, which migrates nothing.
	format int
	writer *sql.DB
	reader *sql.DB
	// scanner is for reads that a caller can make long, so that they keep no others waiting.
	scanner *sql.DB
}

// Open opens the database at path, creating or migrating it as needed. It
// does not touch one that is damaged or from a newer release.
func Open(path string) (*Store, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path); err != nil {
			return nil, fmt.Errorf("cannot create the database %s: %w", path, err)
		}
	}
	version, err := check(path, false)
	if err != nil {
		return nil, err
	}
	s := &Store{path: path, format: len(migrations()), writer: connect(path, writable), reader: connect(path, readOnly)}
	s.writer.SetMaxOpenConns(1)
	s.scanner = connect(path, readOnly)
	for _, db := range []*sql.DB{s.reader, s.scanner} {
		db.SetMaxOpenConns(4)
		db.SetConnMaxIdleTime(time.Minute)
	}
	if err := migrate(s.writer, version); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot upgrade the database %s: %w", path, err), s.Close())
	}
	return s, nil
}

// Close closes the database. The writer goes last, as it folds the log back in.
// The emptied log and its index stay, so that the next start needs no new room
// on the disk.
func (s *Store) Close() error {
	conn, err := s.writer.Conn(context.Background())
	if err == nil {
		err = errors.Join(conn.Raw(func(driverConn any) error {
			_, err := driverConn.(sqlite.FileControl).FileControlPersistWAL("main", 1)
			return err
		}), conn.Close())
	}
	return errors.Join(err, s.scanner.Close(), s.reader.Close(), s.writer.Close())
}

const (
	readOnly = "mode=ro&_pragma=busy_timeout(5000)"
	writable = "mode=rw&_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)" +
		"&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)&_pragma=journal_size_limit(8388608)" +
		"&_pragma=fullfsync(1)" // On macOS, a plain fsync stops at the drive's cache.
)

func connect(path, options string) *sql.DB {
	uri := url.URL{Scheme: "file", Opaque: (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath(), RawQuery: options}
	db, _ := sql.Open("sqlite", uri.String()) // Fails only for an unknown driver.
	return db
}

// write runs change in a transaction.
func (s *Store) write(change func(*sql.Tx) error) error {
	if err := transact(s.writer, change); err != nil {
		return fmt.Errorf("cannot write the database: %w", err)
	}
	return nil
}

func transact(db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(context.Background(), nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It has nothing to do after Commit.
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// execEach runs one statement for each item.
func execEach[T any](tx *sql.Tx, statement string, items []T, args func(T) []any) error {
	if len(items) == 0 {
		return nil
	}
	prepared, err := tx.Prepare(statement)
	if err != nil {
		return err
	}
	defer prepared.Close()
	for _, item := range items {
		if _, err := prepared.Exec(args(item)...); err != nil {
			return err
		}
	}
	return nil
}

type querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
}

// queryAll returns what scan makes of each row.
func queryAll[T any](db querier, scan func(*sql.Rows, *T) error, query string, args ...any) ([]T, error) {
	rows, err := db.Query(query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var item T
		if err := scan(rows, &item); err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, rows.Err()
}

// asJSON is a column that holds a Go value as JSON. To be scanned into, the
// value must be a pointer. It takes all that the bridge takes from a peer.
type asJSON struct{ value any }

func (c asJSON) Value() (driver.Value, error) {
	text, err := json.Marshal(c.value, peerjson.Lenient)
	return string(text), err
}

func (c asJSON) Scan(column any) error {
	text, _ := column.(string)
	return json.Unmarshal([]byte(text), c.value, peerjson.Lenient)
}
