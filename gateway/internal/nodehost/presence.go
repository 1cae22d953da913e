package nodehost

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"

	"github.com/nodegate/nodegate/gateway/internal/statedir"
)

// DescribeNodeOnly returns a sentence about a state folder that a node host
// has used and no gateway has. For any other folder it returns "".
func DescribeNodeOnly(home statedir.Home) string {
	if _, err := os.Stat(home.Database()); err == nil {
		return ""
	}
	var id identity
	if readIdentityFile(home.Path("node.json"), &id) != nil {
		return ""
	}
	if id.Token == "" {
		return fmt.Sprintf("This machine is the node %.80q, which has not paired yet", id.NodeID)
	}
	return fmt.Sprintf("This machine is the node %.80q of the gateway at %.80q", id.NodeID, cmp.Or(id.Address, "an address that it discovers"))
}

// IsRunning reports whether a host listens on the local socket of a state folder.
func IsRunning(ctx context.Context, home statedir.Home) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", home.Path(localSocket))
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}
