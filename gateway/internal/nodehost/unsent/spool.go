// Package unsent keeps a node's readings on its disk until the gateway has them.
//
// Any number of processes append to a [Spool], and the node host's [Sender] empties it.
// They take turns under a file lock. A reading is known by its boot and the nanosecond
// of that boot, so the gateway recognises a repeat whatever has happened to the disk.
package unsent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/gofrs/flock"

	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

const (
	// DefaultLimit holds about a million small readings.
	DefaultLimit = 64 << 20
	// segmentsInLimit makes a full spool lose a small part of itself at a time.
	segmentsInLimit = 128

	lockFile = "lock"
)

// ErrTooManyNames is the error of an Append that would need one more than report.MaxNames.
var ErrTooManyNames = fmt.Errorf("a node may have %d names of readings", report.MaxNames)

// Spool is a folder of readings. It holds nothing open, and is safe for concurrent use.
type Spool struct {
	Dir   string
	Clock Clock
	// Limit is about the most bytes that it holds. Beyond that it drops its oldest readings.
	Limit int64
}

// Append returns once readings of one name are on the disk, or else adds none. The name and
// the values must have passed the checks of package report. It calls warn for the
// losses that no Append has told of.
func (s *Spool) Append(name string, values [][]byte, warn func(format string, args ...any)) error {
	losses, err := s.append(name, values)
	losses.tell(warn) // The lock is free by now, so a stderr that blocks holds up nobody else.
	return err
}

func (s *Spool) append(name string, values [][]byte) (Losses, error) {
	if err := os.Mkdir(s.Dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return Losses{}, err
	}
	lock := flock.New(s.path(lockFile))
	if err := lock.Lock(); err != nil {
		return Losses{}, err
	}
	defer lock.Close()
	st, err := s.loadState()
	if err != nil {
		return Losses{}, err
	}
	if err := s.claimName(&st, name); err != nil {
		return Losses{}, err
	}
	var text []byte
	firstSeq, wallMs := s.Clock.reserve(len(values)), s.Clock.Wall().UnixMilli()
	for i, value := range values {
		text = record{firstSeq + int64(i), wallMs, name, value}.appendTo(text)
	}
	seg, err := s.segmentFor(&st, firstSeq, int64(len(text)))
	if err != nil {
		return Losses{}, err
	}
	if err := s.write(seg, text); err != nil {
		return Losses{}, err
	}
	losses := st.Unshown
	if losses != (Losses{}) {
		st.Unshown = Losses{}
		_ = s.saveState(st) // If this fails, they are shown again.
	}
	return losses, nil
}

func (s *Spool) claimName(st *state, name string) error {
	if slices.Contains(st.Names, name) {
		return nil
	}
	if len(st.Names) >= report.MaxNames {
		return ErrTooManyNames
	}
	st.Names = append(st.Names, name)
	return s.saveState(*st)
}

// segmentFor returns the last segment if that is of this boot and has room. Otherwise
// it makes room for a new one.
func (s *Spool) segmentFor(st *state, firstSeq, adding int64) (segment, error) {
	segments, err := s.segments()
	if err != nil || len(segments) == 0 {
		return newSegment(1, s.Clock.Boot, firstSeq), err
	}
	last, segmentLimit := segments[len(segments)-1], s.Limit/segmentsInLimit
	size, err := s.sizeOf(last)
	if err != nil || last.boot == s.Clock.Boot && size+adding <= segmentLimit {
		return last, err
	}
	return newSegment(last.number+1, s.Clock.Boot, firstSeq), s.keepNewest(st, segments, s.Limit-max(segmentLimit, adding))
}

// keepNewest drops the segments that do not fit in room bytes.
func (s *Spool) keepNewest(st *state, segments []segment, room int64) error {
	for len(segments) > 0 {
		size, err := s.sizeOf(segments[len(segments)-1])
		if err != nil {
			return err
		}
		room -= max(size, pageSize)
		if room < 0 {
			break
		}
		segments = segments[:len(segments)-1]
	}
	for _, seg := range segments {
		if err := s.drop(st, seg); err != nil {
			return err
		}
	}
	return nil
}

func (s *Spool) drop(st *state, seg segment) error {
	text, err := s.read(seg, 0)
	if err != nil {
		return err
	}
	var losses Losses
	for next := range recordsAfter(text, st.Sent.seqIn(seg)) {
		losses.Damaged += next.damaged
		if next.record != nil {
			losses.Dropped++
		}
	}
	if err := os.Remove(s.path(seg.name)); err != nil {
		return err
	}
	st.lose(losses)
	return s.saveState(*st)
}
