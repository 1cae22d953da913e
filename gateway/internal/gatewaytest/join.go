package gatewaytest

import (
	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/control/api"
)

// Join pairs an OpenClaw device by an invite, grants it all of its commands, and returns its node socket.
func (g *Gateway) Join(d *Device) *Socket {
	g.T.Helper()
	join, err := discovery.ParseJoinURL(Do(g, api.Invite, api.InviteParams{}).URL)
	Check(g.T, err)
	socket, welcome := d.Enter(g.T, g.Address, "node", Object{"bootstrapToken": join.Secret})
	Equal(g.T, "the refusal", welcome["error"], nil)
	socket.Request("node.pending.pull", nil)
	if len(d.Commands) > 0 {
		Do(g, api.Grant, api.GrantParams{Node: d.ID, Commands: d.Commands})
	}
	return socket
}
