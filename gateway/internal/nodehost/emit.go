package nodehost

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"regexp"
	"syscall"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/nodehost/unsent"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

const (
	nudgeTime   = 200 * time.Millisecond
	recountTime = 5 * time.Second
)

// Emitter is "nodegate emit": it hands readings of one name to the node of a state
// folder, whether or not its host runs. The process may be killed at any moment.
type Emitter struct {
	home  config.Home
	name  string
	spool *unsent.Spool
	warn  func(format string, args ...any)
}

// NewEmitter returns an Emitter that calls warn for what its user should know. In
// a process of root, it changes the whole process to the node's user for good, so that
// the host can read what it writes.
func NewEmitter(home config.Home, name string, warn func(format string, args ...any)) (*Emitter, error) {
	if err := report.CheckName(name); err != nil {
		return nil, err
	}
	identityFile, err := os.Lstat(home.Path("node.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf(`%s has no node: run "nodegate node" there first, or name the node's state folder with --home`, home)
	}
	if err != nil {
		return nil, explainDisk(err)
	}
	if err := becomeOwnerOf(identityFile); err != nil {
		return nil, fmt.Errorf("cannot act as the user of the node in %s: %w", home, err)
	}
	spool, err := readingSpool(home)
	return &Emitter{home: home, name: name, spool: spool, warn: warn}, err
}

// Emit returns nil once a reading is on the disk. Its text is JSON, plain text or empty.
func (e *Emitter) Emit(ctx context.Context, text string) error {
	value, err := valueOf([]byte(text))
	if err != nil {
		return err
	}
	return e.store(ctx, [][]byte{value})
}

// looseDecimal matches the numbers that JSON does not allow but tools print, such as
// the .5 of bc and the +21.5 of sensors.
var looseDecimal = regexp.MustCompile(`^\s*(?:\+(0|[1-9]\d*)|\+?|(-))(\.\d+)\s*$`)

func valueOf(text []byte) ([]byte, error) {
	if parts := looseDecimal.FindSubmatch(text); parts != nil {
		whole, minus, fraction := parts[1], parts[2], parts[3]
		if len(whole) == 0 {
			whole = []byte("0")
		}
		text = fmt.Appendf(nil, "%s%s%s", minus, whole, fraction)
	}
	return report.Value(text)
}

func (e *Emitter) store(ctx context.Context, values [][]byte) error {
	err := e.spool.Append(e.name, values, e.warn)
	if errors.Is(err, unsent.ErrTooManyNames) {
		e.recountNames(ctx)
		err = e.spool.Append(e.name, values, e.warn)
	}
	if errors.Is(err, unsent.ErrTooManyNames) {
		return fmt.Errorf("%w, and %q would be one more\n"+
			`Free one with "nodegate readings erase" on the gateway, and try again while the node is connected`, err, e.name)
	}
	if err != nil {
		return explainDisk(err)
	}
	e.nudge(ctx)
	return nil
}

func (e *Emitter) recountNames(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, recountTime)
	defer cancel()
	_ = Ask(ctx, e.home, readingsRecount, nil, func(any) error { return nil }) // Without a host, the count stands.
}

// nudge waits for no answer, so that a host that hangs delays no emit. One that
// misses it finds the readings by itself.
func (e *Emitter) nudge(ctx context.Context) {
	conn, err := (&net.Dialer{Timeout: nudgeTime}).DialContext(ctx, "unix", e.home.Path(localSocket))
	if err != nil {
		return
	}
	defer conn.Close()
	_ = writeLocal(conn, localRequest{Operation: readingsNudge, Params: []byte("null")})
}

func explainDisk(err error) error {
	advice := ""
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		advice = "\nThe disk is full: free some room on it"
	case errors.Is(err, fs.ErrPermission):
		advice = "\nRun this as the node's user, or with sudo and --home"
	}
	return fmt.Errorf("the reading was not stored: %w%s", err, advice)
}
