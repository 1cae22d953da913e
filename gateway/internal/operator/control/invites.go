package control

import (
	"cmp"
	"context"
	"time"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

func (c *Control) invite(_ context.Context, caller access.Principal, params api.InviteParams) (api.Invitation, error) {
	status := c.Status()
	join := discovery.JoinURL{Addresses: c.Network.BridgeAddresses(), Fingerprint: status.Fingerprint}
	if params.Address != "" {
		join.Addresses = []string{discovery.WithPort(params.Address, status.Port)}
	}
	secret, expires, err := c.Registry.Invite(choiceOf(params.Choice), cmp.Or(time.Duration(params.TTLMs)*time.Millisecond, pairing.InviteTime))
	if err != nil {
		return api.Invitation{}, err
	}
	join.Secret = secret
	if _, err := discovery.ParseJoinURL(join.String()); err != nil {
		return api.Invitation{}, fault.Invalid("%v", err)
	}
	c.record(caller, audit.KindAdded, "", "made an invite that lasts until %s", expires.Format(time.TimeOnly))
	return api.Invitation{URL: join.String(), ExpiresAt: millis(expires)}, nil
}

func (c *Control) wideArea(context.Context, access.Principal, api.None) (api.WideArea, error) {
	return c.Network.WideArea(), nil
}
