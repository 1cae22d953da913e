package fleet

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

// record tells the trail how an invocation ended: with a result, or with err.
func (f *Fleet) record(_ context.Context, in Invocation, start time.Time, result *spool.Buffer, err error) {
	var reason, outcome string
	if err == nil {
		reason, outcome = "ok", fmt.Sprintf("%d bytes in %v", result.Size(), time.Since(start).Round(100*time.Microsecond))
	} else {
		reason, outcome = fault.From(err).Reason(), err.Error()
	}
	if reason == reasonNodeError { // What a node says of a failure may repeat the params.
		outcome = "the node refused or failed"
	}
	subject := ""
	if in.Node.IsGranted(in.Command) {
		subject = in.Command
	}
	f.trail.Record(audit.Event{
		Kind: audit.KindInvoked, Actor: in.Caller.Key(), NodeID: in.Node.NodeID, Reason: reason, Subject: subject,
		Message: fmt.Sprintf("%s invoked %.80q on %.80q: %s", in.Caller, in.Command, in.Node.NodeID, outcome),
	})
}

// RefuseUnseen returns the error of a caller who has named no node that it may
// know of. If that is for lack of a right, the trail hears of it as of any invoke.
func (f *Fleet) RefuseUnseen(caller access.Principal, query, command string, err error) error {
	if refusal := fault.From(err); refusal.Code == fault.CodeForbidden {
		event := audit.Event{Kind: audit.KindInvoked, Actor: caller.Key(), Reason: refusal.Reason()}
		if node, err := f.registry.Find(query); err == nil {
			event.NodeID = node.NodeID
		}
		event.Message = fmt.Sprintf("%s invoked %.80q on %.80q: %v", caller, command, cmp.Or(event.NodeID, query), refusal)
		f.trail.Record(event)
	}
	return err
}
