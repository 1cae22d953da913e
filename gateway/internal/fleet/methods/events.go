package methods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/nodegate/nodegate/gateway/internal/chat"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// none is the result of an event, which is never acknowledged.
type none struct{}

// Event takes a node's event. One that is refused goes to the audit trail,
// since the node cannot be told. One that the protocol does not define is a reading.
func (t *Table) Event(link *fleet.Link, name string, payload []byte) Task {
	link.Spend(fleet.CostOf(len(payload)))
	if !t.TakesEvent(link, name, len(payload)) {
		return nil
	}
	row, known := t.events[name]
	if !known {
		return t.takeReading(link, name, payload)
	}
	_, later, err := row.start(link, name, payload)
	if err != nil {
		t.refuse(link, "bad-event", name, err.Error())
	}
	if later == nil {
		return nil
	}
	return t.checkedAgain(link, name, row, later)
}

// TakesEvent reports whether the node may send an event with a payload of that size,
// and records why not.
func (t *Table) TakesEvent(link *fleet.Link, name string, size int) bool {
	switch row, known := t.events[name]; {
	case known:
		return t.allow(link, name, row) == nil
	case name == "":
	case !link.Who.Has(pairing.ScopeWrite):
		t.refuseReading(link, "forbidden", name, "reporting needs the scope write")
	case size > report.MaxValue:
		t.refuseReading(link, "bad-event", name, fmt.Sprintf("its payload has %d bytes, and may have 16 KiB", size))
	default:
		return true
	}
	return false
}

type transcriptParams struct {
	lenient
	Text       string `json:"text" check:"required,max=20000"`
	SessionKey string `json:"sessionKey"`
}

func (t *Table) transcript(_ context.Context, link *fleet.Link, p transcriptParams) (none, error) {
	turn := t.turn(link, cmp.Or(strings.TrimSpace(p.SessionKey), "main"), strings.TrimSpace(p.Text))
	if isStopWord(turn.Text) {
		if stopped, err := t.abortRuns(link, turn.Key, "", "stop"); err == nil && stopped.Aborted {
			return none{}, nil
		}
	}
	turn.RunID, turn.Voice = "voice-"+uuid.NewString(), true
	t.submit(turn)
	return none{}, nil
}

type agentRequestParams struct {
	lenient
	Message    string `json:"message" check:"required,max=20000"`
	SessionKey string `json:"sessionKey"`
}

func (t *Table) agentRequest(_ context.Context, link *fleet.Link, p agentRequestParams) (none, error) {
	turn := t.turn(link, cmp.Or(strings.TrimSpace(p.SessionKey), transcript.PrivateKey(link.NodeID)), strings.TrimSpace(p.Message))
	turn.RunID = uuid.NewString()
	t.submit(turn)
	return none{}, nil
}

func (t *Table) submit(turn chat.Turn) {
	if turn.Text != "" {
		t.Chat.Report(turn)
	}
}

type execParams struct {
	lenient
	SessionKey string `json:"sessionKey"`
	RunID      string `json:"runId"`
	ExitCode   *int   `json:"exitCode"`
	TimedOut   bool   `json:"timedOut"`
	Output     string `json:"output"`
	Reason     string `json:"reason"`
}

func (t *Table) execEvent(kind audit.Kind) func(*fleet.Link, execParams) (none, error) {
	return func(link *fleet.Link, p execParams) (none, error) {
		program, matched := link.MatchExec(p.SessionKey, kind != audit.KindExecStarted)
		if !matched {
			return none{}, errors.New("it matches no system.run that was sent to the node on this connection")
		}
		run := fmt.Sprintf("node=%.80q id=%.40q", link.NodeID, p.RunID)
		var what string
		switch {
		case kind == audit.KindExecStarted:
			what = fmt.Sprintf("Exec started (%s)", run)
		case kind == audit.KindExecDenied:
			what = fmt.Sprintf("Exec denied (%s, %.80q)", run, p.Reason)
		case p.TimedOut:
			what = fmt.Sprintf("Exec finished (%s, timeout)", run)
		case p.ExitCode == nil:
			what = fmt.Sprintf("Exec finished (%s, code ?)", run)
		default:
			what = fmt.Sprintf("Exec finished (%s, code %d)", run, *p.ExitCode)
		}
		t.Trail.Record(audit.Event{Kind: kind, Actor: link.Who.Key(), NodeID: link.NodeID, Message: what})
		if kind == audit.KindExecFinished && program.Tell != "" {
			t.Chat.Note(program.Caller, program.Tell, what, p.Output[max(0, len(p.Output)-20_000):])
		}
		return none{}, nil
	}
}
