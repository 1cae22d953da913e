package nodehost

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"regexp"
	"syscall"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/nodehost/unsent"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
	"github.com/nodegate/nodegate/gateway/internal/statedir"
)

const (
	nudgeTime   = 200 * time.Millisecond
	recountTime = 5 * time.Second
)

// ErrNoNode is wrapped by the error of [NewEmitter] for a folder in which no host has run.
var ErrNoNode = errors.New("has no node")

// Emitter is "nodegate emit": it hands readings of one name to the node of a state
// folder, whether or not its host runs. The process may be killed at any moment.
type Emitter struct {
	home  statedir.Home
	name  string
	spool *unsent.Spool
	warn  func(format string, args ...any)
	// warnedOfText keeps a long pipe from repeating that warning.
	warnedOfText bool
}

// NewEmitter returns an Emitter that calls warn for what its user should know. In
// a process of root, it changes the whole process to the node's user for good, so that
// the host can read what it writes.
func NewEmitter(home statedir.Home, name string, warn func(format string, args ...any)) (*Emitter, error) {
	if err := report.CheckName(name); err != nil {
		return nil, err
	}
	identityFile, err := os.Lstat(home.Path("node.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s %w", home, ErrNoNode)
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
	value, err := e.valueOf([]byte(text))
	if err != nil {
		return err
	}
	return e.store(ctx, [][]byte{value})
}

var (
	// looseDecimal matches the numbers with a point that tools print, such as the .5 of bc,
	// the +21.5 of sensors and the 08.5 of printf. Its groups are the parts that JSON allows.
	looseDecimal = regexp.MustCompile(`^(?:\+|(-))?(?:0*(\d+)(?:(\.\d+)|\.)|(\.\d+))([eE][-+]?\d+)?$`)
	// nearlyJSON matches text that was probably meant as a number or an object. Yet 007 may
	// be a code, +4930 a telephone number, and the comma of 1,500 may mean two things.
	nearlyJSON = regexp.MustCompile(`^(?:[-+]?(?:\d+|[\d.]*,[\d.,]*\d)$|\{)`)
)

func (e *Emitter) valueOf(text []byte) ([]byte, error) {
	text = bytes.TrimSpace(text)
	if parts := looseDecimal.FindStringSubmatch(string(text)); parts != nil {
		minus, whole, fraction, exponent := parts[1], cmp.Or(parts[2], "0"), parts[3]+parts[4], parts[5]
		text = []byte(minus + whole + fraction + exponent)
	}
	value, err := report.Value(text)
	if value.Kind() == '"' && !e.warnedOfText && nearlyJSON.Match(text) {
		e.warnedOfText = true
		e.warn(`%.40q is stored as text: write a number like 21.5 or 7, an object like {"a": 1}, or text within double quotes`, text)
	}
	return value, err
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
