package nodehost

import (
	"context"
	"fmt"

	"github.com/nodegate/nodegate/gateway/internal/nodehost/unsent"
	"github.com/nodegate/nodegate/gateway/internal/statedir"
)

// HomeVariable tells the programs that a host runs where its state folder is, for
// "nodegate emit". NODEGATE_HOME would also turn their other commands away from a gateway.
const HomeVariable = "NODEGATE_NODE_HOME"

// The operations of the local socket for readings.
const (
	readingsNudge   = "readings.nudge"
	readingsRecount = "readings.recount"
)

func readingSpool(home statedir.Home) (*unsent.Spool, error) {
	clock, err := unsent.SystemClock()
	return &unsent.Spool{Dir: home.Path("spool"), Clock: clock, Limit: unsent.DefaultLimit}, err
}

// newSender returns nil on a system that cannot have readings.
func (h *host) newSender() *unsent.Sender {
	spool, err := readingSpool(h.home)
	if err != nil {
		h.log.Warn(fmt.Sprintf(`"%s emit" cannot use this node: %v`, h.program, err))
		return nil
	}
	return unsent.NewSender(spool, h.node, h.log.Sugar())
}

func (h *host) nudgeSender(context.Context, []byte, func(any) error) error {
	h.sender.Nudge()
	return nil
}

func (h *host) recountNames(ctx context.Context, _ []byte, _ func(any) error) error {
	h.sender.RecountNames(ctx)
	return nil
}

// programEnvironment lets a program report readings as this node.
func (h *host) programEnvironment() []string {
	return append(childEnvironment(), HomeVariable+"="+string(h.home))
}
