package unsent

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/go-json-experiment/json"
	"tailscale.com/atomicfile"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

const stateFile = "state.json"

// state is what a Spool knows besides its records. It is a stored format. Losing it loses
// no reading: the gateway knows those that are sent again.
type state struct {
	// Names are those that may count against report.MaxNames.
	Names []string `json:"names,omitempty"`
	// Sent may lag behind the truth, to spare the disk.
	Sent  position `json:"sent,omitzero"`
	Total Losses   `json:"total,omitzero"`
	// Unshown is what no Append has returned yet.
	Unshown Losses `json:"unshown,omitzero"`
	// Unreported is what the gateway may not have heard of.
	Unreported report.Loss `json:"unreported,omitzero"`
}

// position is the last record of a segment that the gateway has.
type position struct {
	Segment string `json:"segment"`
	Seq     int64  `json:"seq"`
}

func (p position) seqIn(seg segment) int64 {
	if p.Segment != seg.name {
		return 0
	}
	return p.Seq
}

// Losses count the readings that the gateway will never store.
type Losses struct {
	// Dropped were the oldest of a full spool.
	Dropped int64 `json:"dropped"`
	// Damaged are lines that could not be read back.
	Damaged int64 `json:"damaged"`
	Refused int64 `json:"refused"`
	// Reason is the gateway's for its last refusal.
	Reason string `json:"lastRefusal,omitempty"`
}

func (l *Losses) add(more Losses) {
	l.Dropped += more.Dropped
	l.Damaged += more.Damaged
	l.Refused += more.Refused
	if more.Refused > 0 {
		l.Reason = more.Reason
	}
}

func (l Losses) since(before Losses) Losses {
	return Losses{l.Dropped - before.Dropped, l.Damaged - before.Damaged, l.Refused - before.Refused, l.Reason}
}

// tell calls warn with a sentence for each kind of loss that there is.
func (l Losses) tell(warn func(format string, args ...any)) {
	if l.Dropped > 0 {
		warn("the spool was full, so its %d oldest readings were dropped: check that the node host runs and reaches the gateway", l.Dropped)
	}
	if l.Damaged > 0 {
		warn("%d damaged records in the spool were skipped; a power cut or a failing disk can cause that", l.Damaged)
	}
	if l.Refused > 0 {
		warn("the gateway refused %d readings, the last because: %.300q", l.Refused, l.Reason)
	}
}

func (st *state) lose(losses Losses) {
	st.Total.add(losses)
	st.Unshown.add(losses)
	if count := losses.Dropped + losses.Damaged; count > 0 {
		if st.Unreported.ID == "" {
			st.Unreported.ID = rand.Text()
		}
		st.Unreported.Count += count
	}
}

// loadState starts afresh if the file is missing or damaged.
func (s *Spool) loadState() (state, error) {
	var st state
	text, err := os.ReadFile(s.path(stateFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EIO) {
		return st, err
	}
	if json.Unmarshal(text, &st) != nil {
		st = state{}
	}
	return st, nil
}

func (s *Spool) saveState(st state) error {
	return atomicfile.WriteFile(s.path(stateFile), peerjson.MustMarshal(st), 0o600)
}
