// Package statedir finds, lays out and locks the state folder.
package statedir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Home is the state folder.
type Home string

// Find returns the folder that dir names, or else $NODEGATE_HOME, or else
// ~/.nodegate.
func Find(dir string) (Home, error) {
	path, err := Resolve(cmp.Or(dir, os.Getenv("NODEGATE_HOME"), "~/.nodegate"), ".")
	if err != nil {
		return "", fmt.Errorf("set NODEGATE_HOME to the state folder: %w", err)
	}
	absolute, err := filepath.Abs(path)
	return Home(absolute), err
}

// Resolve expands a leading ~ in a path, and joins a relative one to the folder base.
func Resolve(path, base string) (string, error) {
	if rest, ok := strings.CutPrefix(path, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	if path != "" && !filepath.IsAbs(path) {
		return filepath.Join(base, path), nil
	}
	return path, nil
}

// Path returns the path of something in the folder.
func (h Home) Path(names ...string) string { return filepath.Join(string(h), filepath.Join(names...)) }

// ConfigFile returns the path of the optional settings file.
func (h Home) ConfigFile() string { return h.Path("config.json") }

// Database returns the path of the database.
func (h Home) Database() string { return h.Path("nodegate.db") }

// Socket returns the path of the control socket.
func (h Home) Socket() string { return h.Path("control.sock") }

// Certificate returns the path of a port's generated certificate and key.
func (h Home) Certificate(port string) string { return h.Path("tls", port+".pem") }

// Lock creates the folder, closes it to other users, and holds it for one
// role ("gateway" or "node") until unlock is called or the process ends.
func (h Home) Lock(role string) (unlock func(), err error) {
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the state folder: %w", err)
	}
	if info, err := os.Stat(string(h)); err == nil && info.Mode().Perm() != 0o700 {
		if err := os.Chmod(string(h), 0o700); err != nil { //nolint:gosec // It is a folder.
			return nil, fmt.Errorf("cannot close the state folder to other users: %w", err)
		}
	}
	lock := flock.New(h.Path(role + ".lock"))
	// A child that a killed holder was just starting keeps the lock for a moment.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	switch _, err := lock.TryLockContext(ctx, 10*time.Millisecond); {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("another %s is already using %s: stop it, or set NODEGATE_HOME to another folder", role, h)
	case err != nil:
		return nil, fmt.Errorf("cannot lock the state folder: %w", err)
	}
	return func() { _ = lock.Close() }, nil
}
