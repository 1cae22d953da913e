package fleet

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

const (
	// maxRunResult is how far a result is searched for its exit status. Nodes cut
	// their output well short of that.
	maxRunResult = 4 << 20
	// exitNotFound is what a shell gives for a program that does not exist.
	exitNotFound = 127
)

// record tells the trail how an invocation ended: with a result, or with err.
func (f *Fleet) record(in Invocation, start time.Time, result *spool.Buffer, err error) {
	event := audit.Event{
		Kind: audit.KindInvoked, Actor: in.Caller.Key(), NodeID: in.Node.NodeID, Reason: "ok",
		Via: viaOf(in.Caller), FanOut: in.FanOut,
	}
	if in.Node.IsGranted(in.Command) {
		event.Subject = in.Command
	}
	var outcome string
	if err == nil {
		outcome = fmt.Sprintf("%d bytes in %v", result.Size(), time.Since(start).Round(100*time.Microsecond))
	} else {
		event.Reason, outcome = fault.From(err).Reason(), err.Error()
	}
	if event.Reason == reasonNodeError { // What a node says of a failure may repeat the params.
		outcome = "the node refused or failed"
	}
	if in.Command == commands.Run {
		var end runEnd
		if err == nil {
			// What was read before a fault or the limit stays, and the rest is unknown.
			_ = json.UnmarshalRead(io.LimitReader(result.Reader(), maxRunResult), &end, peerjson.Lenient)
		}
		event.Program, event.ExitCode = programOf(in.Params, end), end.ExitCode
		outcome = end.describe(event.Program) + outcome
	}
	event.Message = fmt.Sprintf("%s invoked %.80q on %.80q: %s", in.Caller, in.Command, in.Node.Label(), outcome)
	f.trail.Record(event)
}

func viaOf(caller access.Principal) audit.Via {
	if caller.IsAgent() {
		return audit.ViaAgent
	}
	return caller.Via()
}

// runEnd is what the trail takes from the result of a system.run.
type runEnd struct {
	ExitCode *int `json:"exitCode"`
	TimedOut bool `json:"timedOut"`
}

// describe returns the start of a run's outcome.
func (e runEnd) describe(program string) string {
	switch {
	case e.TimedOut:
		return fmt.Sprintf("%.200q timed out, ", program)
	case e.ExitCode != nil:
		return fmt.Sprintf("%.200q exited with %d, ", program, *e.ExitCode)
	case program != "":
		return fmt.Sprintf("for %.200q, ", program)
	}
	return ""
}

// programOf returns the program of a system.run, without its arguments. A program that
// did not run may be a whole command line given as one word, so only its start is kept.
func programOf(params []byte, end runEnd) string {
	var run struct {
		Command []string `json:"command"`
	}
	if peerjson.Unmarshal(params, &run) != nil || len(run.Command) == 0 {
		return ""
	}
	program := run.Command[0]
	ran := end.ExitCode != nil && *end.ExitCode >= 0 && *end.ExitCode != exitNotFound
	if cut := strings.IndexFunc(program, func(r rune) bool { return r == '=' || unicode.IsSpace(r) }); cut >= 0 && !ran {
		return program[:cut] + "…"
	}
	return program
}

// RefuseUnseen returns the error of a caller who has named no node that it may
// know of. If that is for lack of a right, the trail hears of it as of any invoke.
func (f *Fleet) RefuseUnseen(caller access.Principal, query, command string, err error) error {
	if refusal := fault.From(err); refusal.Code == fault.CodeForbidden {
		event := audit.Event{Kind: audit.KindInvoked, Actor: caller.Key(), Reason: refusal.Reason(), Via: viaOf(caller)}
		name := query
		if node, err := f.registry.Find(query); err == nil {
			event.NodeID, name = node.NodeID, node.Label()
		}
		event.Message = fmt.Sprintf("%s invoked %.80q on %.80q: %v", caller, command, name, refusal)
		f.trail.Record(event)
	}
	return err
}
