package store

import (
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// applicationID marks a database as ours. It spells "ndgt".
const applicationID = 0x6e646774

// The files' order is their number, which is the schema's version. A released
// migration never changes.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

func migrations() []string {
	names, _ := fs.Glob(migrationFiles, "migrations/*.sql") // The pattern is valid.
	return names
}

// create builds the database aside and moves it into place, so that an empty
// file at path is always damage and never an interrupted start.
func create(path string) error {
	if log, err := os.Stat(path + "-wal"); err == nil && log.Size() > 0 {
		return fmt.Errorf("it is missing, but its log %s-wal is there: put the database back, or remove the log to start anew", path)
	}
	draft := path + ".new"
	for _, leftover := range []string{draft + "-wal", draft + "-shm", draft + "-journal"} {
		_ = os.Remove(leftover)
	}
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return err
	}
	db := connect(draft, writable)
	if err := errors.Join(migrate(db, 0), db.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func migrate(db *sql.DB, from int) error {
	for i, name := range migrations()[from:] {
		script, err := migrationFiles.ReadFile(name)
		if err != nil {
			return err
		}
		stamp := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d;", applicationID, from+i+1)
		if err := transact(db, func(tx *sql.Tx) error {
			_, err := tx.Exec(string(script) + stamp)
			return err
		}); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// wholeCheckSize is the largest database whose transcripts are checked at each
// start. Beyond it, that would keep nodes waiting.
const wholeCheckSize = 8 << 20

// diskTrouble are the errors that say nothing against the file itself.
var diskTrouble = []int{sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN}

// CheckWhole returns why this release must not use the database at path.
func CheckWhole(path string) error {
	_, err := check(path, true)
	return err
}

// check returns the database's schema version. It writes nothing to it.
func check(path string, whole bool) (version int, err error) {
	damaged := func(cause any) error {
		if failure, ok := cause.(*sqlite.Error); ok && slices.Contains(diskTrouble, failure.Code()&0xFF) {
			return fmt.Errorf("cannot open the database %s (%w): check that its disk has room and can be written", path, failure)
		}
		return fmt.Errorf("the database %s is damaged (%v) and was left untouched: restore a backup, or move it away to start with no nodes", path, cause)
	}
	file, err := os.Open(path)
	if err != nil {
		return 0, fmt.Errorf("cannot read the database: %w", err)
	}
	size, _ := file.Seek(0, io.SeekEnd)
	if _ = file.Close(); size == 0 { // SQLite would take it for new, and delete its log.
		return 0, damaged("it is empty")
	}

	db := connect(path, readOnly)
	defer db.Close()
	var application int
	if err := db.QueryRow("SELECT * FROM pragma_application_id, pragma_user_version").Scan(&application, &version); err != nil {
		return 0, damaged(err)
	}
	if application != applicationID || version < 1 {
		return 0, damaged("it is not a nodegate database")
	}
	if known := len(migrations()); version > known {
		return 0, fmt.Errorf("the database %s is from a newer nodegate (format %d, this one reads up to %d) and was left untouched: upgrade nodegate", path, version, known)
	}
	parts := []string{"1"} // That is all tables, up to the first fault.
	if !whole && size > wholeCheckSize {
		parts = []string{"nodes", "blocks", "devices", "adoptions", "settings", "sessions", "open_runs"}
		if version >= 5 {
			parts = append(parts, "invites")
		}
	}
	for _, part := range parts {
		var verdict string
		if err := db.QueryRow("PRAGMA quick_check(" + part + ")").Scan(&verdict); err != nil {
			return 0, damaged(err)
		}
		if verdict != "ok" {
			return 0, damaged(fmt.Sprintf("%q", verdict))
		}
	}
	return version, nil
}
