package control

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/hint"
	"github.com/nodegate/nodegate/gateway/internal/media/qrcode"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

func (c *Control) invite(_ context.Context, caller access.Principal, params api.InviteParams) (api.Invitation, error) {
	if err := c.checkSetupCode(params); err != nil {
		return api.Invitation{}, err
	}
	status := c.Status()
	join := discovery.JoinURL{Addresses: c.Network.BridgeAddresses(), Fingerprint: status.Fingerprint}
	if params.Address != "" {
		join.Addresses = []string{discovery.WithPort(params.Address, status.Port)}
	}
	join.Secret = strings.Repeat("0", 32) // A stand-in, so that a bad address leaves no invite behind.
	if _, err := discovery.ParseJoinURL(join.String()); err != nil {
		return api.Invitation{}, fault.Invalid("the address %.300q is not host:port or a host alone, such as 192.168.1.5:18790 or gateway.example.com",
			cmp.Or(params.Address, strings.Join(join.Addresses, ",")))
	}
	if params.Uses > 1 && status.Fingerprint == "" {
		return api.Invitation{}, fault.Invalid("an invite of more than one use needs TLS, which is off: remove bridge.tls.enabled from the settings")
	}
	ttlMs := min(max(params.TTLMs, -1), pairing.MaxInviteTime.Milliseconds()+1) // Out of range stays so, and cannot overflow.
	terms := pairing.Terms{Commands: params.Commands, Scopes: params.Scopes, Tags: params.Tags, Uses: cmp.Or(params.Uses, 1)}
	invite, secret, err := c.Registry.Invite(terms, cmp.Or(time.Duration(ttlMs)*time.Millisecond, pairing.InviteTime))
	if err != nil {
		return api.Invitation{}, err
	}
	join.Secret = secret
	c.record(caller, audit.KindAdded, "", "made an invite, %s, that lasts until %s (uses: %d, scopes: %v, tags: %v)",
		invite.ID, invite.Expires.Format(time.DateTime), invite.Uses, invite.Scopes, invite.Tags)
	invitation := api.Invitation{URL: join.String(), ExpiresAt: millis(invite.Expires), ID: invite.ID, Uses: invite.Uses}
	if params.OpenClaw {
		invitation.SetupCode = join.SetupCode()
	}
	if params.QRFormat != "" {
		invitation.QRCode, err = qrcode.DataURL(invitation.SetupCode, params.QRFormat)
	}
	return invitation, err
}

// checkSetupCode refuses to make a setup code, or its image, that would be of no use.
func (c *Control) checkSetupCode(params api.InviteParams) error {
	switch {
	case params.OpenClaw && !c.Status().OpenClaw:
		return fault.Invalid("no device could use a setup code, since openclaw.enabled is false: remove that from the settings, and restart the gateway")
	case params.OpenClaw && strings.Contains(params.Address, ","):
		return fault.Invalid("a setup code takes one address, not a list")
	case params.QRFormat == "":
		return nil
	case !params.OpenClaw:
		return fault.Invalid("only a setup code has a QR code: set openclaw too")
	}
	if err := qrcode.CheckFormat(params.QRFormat); err != nil {
		return fault.Invalid("%v", err)
	}
	return nil
}

func inviteView(invite pairing.Invite) api.InviteInfo {
	return api.InviteInfo{
		ID: invite.ID, Choice: api.Choice{Commands: invite.Commands, Scopes: invite.Scopes}, Tags: invite.Tags,
		Uses: invite.Uses, Used: invite.Used, CreatedAt: millis(invite.CreatedAt), ExpiresAt: millis(invite.Expires),
	}
}

func (c *Control) listInvites(context.Context, access.Principal, api.None) (open api.Invites, _ error) {
	for _, invite := range c.Registry.Invites() {
		open.Invites = append(open.Invites, inviteView(invite))
	}
	return open, nil
}

func (c *Control) uninvite(_ context.Context, caller access.Principal, params api.UninviteParams) (api.Uninvited, error) {
	invite, err := c.Registry.Uninvite(strings.TrimSpace(params.ID))
	warnings, err := asWarning(err)
	if err != nil {
		return api.Uninvited{}, err
	}
	c.record(caller, audit.KindChanged, "", "ended the invite %s after %d of its %d uses", invite.ID, invite.Used, invite.Uses)
	return api.Uninvited{InviteInfo: inviteView(invite), Warnings: warnings}, nil
}

// warnOfOpenInvite says so if the invite of a revoked node could let its device in again.
func (c *Control) warnOfOpenInvite(id string) (warnings []string) {
	for _, invite := range c.Registry.Invites() {
		if invite.ID == id {
			warnings = append(warnings, fmt.Sprintf("it joined by the invite %s, which is still open, so whoever has the device can join "+
				"again under another id. To end the invite, run: %s", id, hint.Command("nodes uninvite", id)))
		}
	}
	return warnings
}

func (c *Control) wideArea(context.Context, access.Principal, api.None) (api.WideArea, error) {
	return c.Network.WideArea(), nil
}
