package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nodegate/nodegate/gateway/control/api"
)

// remote is a gateway that its owner wants to size.
type remote struct{ address, control, tokenFile, pin string }

// loadRemote pairs nodes there, and removes them again. It leaves out the
// fan-out, which would change the gateway's wake words.
func (b *bench) loadRemote(ctx context.Context, gateway remote) (err error) {
	token, err := os.ReadFile(gateway.tokenFile)
	if err != nil {
		return fmt.Errorf("-gateway needs -control and -token-file: %w", err)
	}
	operator, err := api.Remote(gateway.control, strings.TrimSpace(string(token)), gateway.pin)
	if err != nil {
		return err
	}
	home := new(gatewayHome)
	defer func() {
		ctx := context.WithoutCancel(ctx)
		for node := range home.tokens {
			_, revokeErr := api.Revoke.Call(ctx, operator, api.NodeParams{Node: nodeID(node)})
			_, unblockErr := api.Unblock.Call(ctx, operator, api.NodeParams{Node: nodeID(node)})
			err = cmp.Or(err, errors.Join(revokeErr, unblockErr))
		}
	}()
	if err := home.pair(ctx, operator, b.nodes); err != nil {
		return err
	}
	for range b.rounds {
		nodes, took, err := storm(ctx, home.peer(), gateway.address, b.nodes, stormWidth)
		closeAll(nodes)
		b.report.addTime(ours, fmt.Sprintf("%d nodes reconnect", b.nodes), took)
		if err = cmp.Or(err, b.measureRoundTrips(ctx, home.peer(), gateway.address, "")); err != nil {
			return err
		}
	}
	return nil
}
