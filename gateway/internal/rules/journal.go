package rules

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames/peerjson"
)

const (
	journalName = "rules.journal"
	// gatherTime lets changes that no firing waits for share one write, and syncInterval one fsync.
	gatherTime   = 20 * time.Millisecond
	syncInterval = time.Second
	// journalSlack is how far the file may outgrow twice its size when it was last rewritten.
	journalSlack = 4 << 20
)

// markKey names a rule's markKey, or presenceKey, and a node's Serial.
type markKey struct {
	Rule   string `json:"rule"`
	Serial string `json:"serial"`
}

// mark is what outlives a restart, for one rule and node. Its JSON is a stored format.
type mark struct {
	// Since is when the condition turned true, or the node went offline.
	Since time.Time `json:"since,omitzero"`
	// Held is the trigger that waits until "for" is over.
	Held    *trigger  `json:"held,omitzero"`
	FiredAt time.Time `json:"firedAt,omitzero"`
	// Unfired is set while the condition holds and the cooldown has kept its edge from firing.
	Unfired bool `json:"unfired,omitzero"`
	// NodeID is set under presenceKey.
	NodeID string `json:"nodeId,omitzero"`
}

// entry is a line of the file. The last for a key counts, and one without a mark removes it.
type entry struct {
	Key  markKey `json:"key"`
	Mark *mark   `json:"mark,omitzero"`
}

// journal keeps marks in a file that is appended to. It is not in the database, where a
// firing would wait for other writers and for an fsync. A write that the kernel has taken
// outlives a SIGKILL, and the fsync against a power cut follows within a second.
type journal struct {
	path string
	wake chan struct{}

	// writing is taken before mu, and guards the fields below it.
	writing         sync.Mutex
	file            *os.File // nil while the file is to be rewritten
	size, rewriteAt int
	unsynced        bool

	mu      sync.Mutex
	marks   map[markKey]mark
	changed map[markKey]struct{}
	failure error // of the last write
}

// openJournal skips a line that it cannot read, such as one that a power cut has torn.
func openJournal(path string) *journal {
	j := &journal{path: path, wake: make(chan struct{}, 1), marks: map[markKey]mark{}, changed: map[markKey]struct{}{}}
	text, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		j.failure = err
	}
	for line := range bytes.Lines(text) {
		var stored entry
		switch {
		case json.Unmarshal(line, &stored, peerjson.Lenient) != nil:
		case stored.Mark == nil:
			delete(j.marks, stored.Key)
		default:
			j.marks[stored.Key] = *stored.Mark
		}
	}
	if len(j.marks) > 0 { // The first firing should not have to wait for this.
		j.write(true)
	}
	return j
}

// marksByRule returns all marks, by the key of their rule and then by Serial.
func (j *journal) marksByRule() map[string]map[string]mark {
	j.mu.Lock()
	defer j.mu.Unlock()
	marks := map[string]map[string]mark{}
	for key, m := range j.marks {
		if marks[key.Rule] == nil {
			marks[key.Rule] = map[string]mark{}
		}
		marks[key.Rule][key.Serial] = m
	}
	return marks
}

// put, remove and forget never wait for the disk.
func (j *journal) put(key markKey, m mark) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.marks[key] = m
	j.noteChange(key)
}

func (j *journal) remove(key markKey) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if _, known := j.marks[key]; known {
		delete(j.marks, key)
		j.noteChange(key)
	}
}

func (j *journal) forget(outdated func(markKey) bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for key := range j.marks {
		if outdated(key) {
			delete(j.marks, key)
			j.noteChange(key)
		}
	}
}

func (j *journal) noteChange(key markKey) {
	j.changed[key] = struct{}{}
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

// status returns why marks are not being written, or nil.
func (j *journal) status() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failure != nil {
		return fmt.Errorf("rules go on, but a restart would forget their edges and cooldowns: %w", j.failure)
	}
	return nil
}

// writeAhead returns once all changes so far would outlive the process. While the disk
// fails it returns at once, since an alarm twice is better than none.
func (j *journal) writeAhead() {
	if j.status() == nil {
		j.write(false)
	}
}

// run writes the changes that no firing waits for, and tries again after a failure.
func (j *journal) run(ctx context.Context) {
	syncs := time.NewTicker(syncInterval)
	defer syncs.Stop()
	for {
		select {
		case <-j.wake:
			j.writeAhead()
			select {
			case <-time.After(gatherTime):
			case <-ctx.Done():
			}
		case <-syncs.C:
			j.sync()
		case <-ctx.Done():
			return
		}
	}
}

// sync makes all changes safe from a power cut. No firing waits for its fsync.
func (j *journal) sync() {
	j.writing.Lock()
	overgrown := j.file != nil && j.size > j.rewriteAt
	j.writing.Unlock()
	j.write(overgrown || j.status() != nil)

	j.writing.Lock()
	file, unsynced := j.file, j.unsynced
	j.unsynced = false
	j.writing.Unlock()
	if file == nil || !unsynced {
		return
	}
	if err := file.Sync(); err != nil {
		j.noteOutcome(err)
	}
}

func (j *journal) close() {
	j.sync()
	j.writing.Lock()
	defer j.writing.Unlock()
	j.closeFile()
}

func (j *journal) closeFile() {
	if j.file != nil {
		_ = j.file.Close() // It is synced, or about to be replaced.
		j.file = nil
	}
}

// write appends the changes, or replaces the file with all marks.
func (j *journal) write(whole bool) {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.mu.Lock()
	if len(j.changed) == 0 && !whole {
		j.mu.Unlock()
		return
	}
	whole = whole || j.file == nil
	keys := maps.Keys(j.changed)
	if whole {
		keys = maps.Keys(j.marks)
	}
	var entries []entry
	for key := range keys {
		next := entry{Key: key}
		if m, known := j.marks[key]; known {
			next.Mark = &m
		}
		entries = append(entries, next)
	}
	j.changed = map[markKey]struct{}{}
	j.mu.Unlock()

	var lines []byte
	for _, next := range entries {
		lines = append(append(lines, peerjson.MustMarshal(next)...), '\n')
	}
	if whole {
		j.noteOutcome(j.replace(lines))
	} else if err := j.append(lines); err != nil {
		j.closeFile() // Its last line may be torn.
		j.noteOutcome(err)
	}
}

func (j *journal) noteOutcome(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.failure = err
}

func (j *journal) append(lines []byte) error {
	j.size, j.unsynced = j.size+len(lines), true
	_, err := j.file.Write(lines)
	return err
}

func (j *journal) replace(lines []byte) error {
	j.closeFile()
	draft, err := os.OpenFile(j.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(lines)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	if err := os.Rename(draft.Name(), j.path); err != nil {
		return err
	}
	j.size, j.rewriteAt = len(lines), 2*len(lines)+journalSlack
	j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	return err
}
