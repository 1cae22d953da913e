package fleet

import (
	"fmt"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// checkParams refuses params that contradict the command's schema. Nil asks about
// the command as such, and passes.
func (f *Fleet) checkParams(node *pairing.Node, command string, params []byte) error {
	if params == nil {
		return nil
	}
	err := f.params.Check(commands.Over(node, command), node.CommandInfo[command], params, func(why error) {
		f.trail.Record(audit.Event{
			Kind: audit.KindWarning, Actor: access.Node(node).Key(), NodeID: node.NodeID, Reason: "bad-schema",
			Message: fmt.Sprintf("the params of %.80q on %.80q are not checked, because its schema is unusable: %.300q", command, node.Name(), why),
		})
	})
	if err != nil {
		return fault.Invalid("%v", err).Because("params")
	}
	return nil
}
