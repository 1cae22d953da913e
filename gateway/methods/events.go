package methods

import (
	"fmt"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/audit"
	"github.com/nodegate/nodegate/gateway/fleet"
)

// Greet tells a node that has just come in what it needs to know.
func (t *Table) Greet(link *fleet.Link) { t.wakeWords.greet(link) }

// Gone forgets a link.
func (t *Table) Gone(*fleet.Link) {}

// Event shows an event to live watchers and stores nothing, which is how a
// sensor reports.
func (t *Table) Event(link *fleet.Link, name string, payload frames.Payload) Task {
	if name == "" || !t.Trail.Watched() {
		return nil
	}
	text := payload.Take()
	if len(text) > 0 && frames.Validate(text) != nil {
		text = frames.AppendQuoted(nil, text)
	}
	t.Trail.Publish(audit.Event{
		Kind: audit.KindNodeEvent, NodeID: link.NodeID, Name: name, Payload: text,
		Message: fmt.Sprintf("%.80q reported %.80q", link.NodeID, name),
	})
	return nil
}
