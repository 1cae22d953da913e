package control

import (
	"context"
	"crypto/rand"
	"maps"
	"sync"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// linkTime is how long a console link can be used.
const linkTime = 10 * time.Minute

// devices is what is known of control clients beyond their trust.
type devices struct {
	mu sync.Mutex
	// open holds what ends each connection, by device.
	open  map[string]map[*context.CancelCauseFunc]struct{}
	links map[pairing.TokenHash]consoleLink
}

type consoleLink struct {
	maker   access.Principal
	expires time.Time
	ttlMs   int64
}

// WhileTrusted returns a context that ends, with a [fault.Error] as its cause,
// as soon as the caller's device is revoked.
func (c *Control) WhileTrusted(ctx context.Context, caller access.Principal) (context.Context, context.CancelCauseFunc) {
	ctx, end := context.WithCancelCause(ctx)
	d := &c.devices
	d.mu.Lock()
	defer d.mu.Unlock()
	id := caller.Token().DeviceID
	if d.open[id] == nil {
		d.open[id] = map[*context.CancelCauseFunc]struct{}{}
	}
	d.open[id][&end] = struct{}{}
	if err := caller.Trusted(); err != nil {
		end(err)
	}
	return ctx, func(cause error) {
		end(cause)
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.open[id], &end)
		if len(d.open[id]) == 0 {
			delete(d.open, id)
		}
	}
}

func (c *Control) deviceView(device pairing.Device) api.Device {
	c.devices.mu.Lock()
	defer c.devices.mu.Unlock()
	trusted := !device.TrustedAt.IsZero()
	view := api.Device{
		DeviceID: device.ID, Trusted: trusted, Connected: trusted && c.devices.open[device.ID] != nil,
		TrustedAt: millis(device.TrustedAt), RevokedAt: millis(device.RevokedAt),
	}
	if time.Now().Before(device.HeldUntil) {
		view.HeldUntil = millis(device.HeldUntil)
	}
	return view
}

func (c *Control) listDevices(context.Context, access.Principal, api.None) (result api.Devices, _ error) {
	for _, device := range c.Registry.Devices() {
		result.Devices = append(result.Devices, c.deviceView(device))
	}
	return result, nil
}

func (c *Control) trustDevice(_ context.Context, caller access.Principal, params api.DeviceParams) (api.Device, error) {
	device, err := c.Registry.TrustDevice(params.DeviceID)
	if err == nil {
		c.record(caller, audit.KindApproved, "", "trusted the %s", access.NameClient(device.ID))
	}
	return c.deviceView(device), err
}

func (c *Control) revokeDevice(_ context.Context, caller access.Principal, params api.DeviceParams) (api.Device, error) {
	device, err := c.Registry.RevokeDevice(params.DeviceID)
	warnings, err := asWarning(err)
	if err != nil {
		return api.Device{}, err
	}
	c.devices.mu.Lock()
	for end := range c.devices.open[device.ID] {
		(*end)(access.DeviceRevoked())
	}
	c.devices.mu.Unlock()
	c.record(caller, audit.KindRevoked, "", "revoked the %s", access.NameClient(device.ID))
	view := c.deviceView(device)
	view.Warnings = warnings
	return view, nil
}

// consoleLink puts its secret into the fragment, which no server or log sees.
func (c *Control) consoleLink(_ context.Context, caller access.Principal, params api.LinkParams) (api.Invitation, error) {
	if _, err := lifetimeOf(params.TTLMs); err != nil {
		return api.Invitation{}, err
	}
	secret, now := rand.Text(), time.Now()
	c.devices.mu.Lock()
	defer c.devices.mu.Unlock()
	maps.DeleteFunc(c.devices.links, func(_ pairing.TokenHash, old consoleLink) bool { return now.After(old.expires) })
	c.devices.links[pairing.HashToken(secret)] = consoleLink{caller, now.Add(linkTime), params.TTLMs}
	return api.Invitation{URL: c.Network.ConsoleURL() + "/#signin=" + secret, ExpiresAt: millis(now.Add(linkTime))}, nil
}

// SignIn swaps a console link's secret for a token with every scope, and trusts
// the browser. One that has been here before keeps its device id.
func (c *Control) SignIn(ctx context.Context, secret, deviceID string) (api.Token, error) {
	c.devices.mu.Lock()
	link := c.devices.links[pairing.HashToken(secret)]
	delete(c.devices.links, pairing.HashToken(secret))
	c.devices.mu.Unlock()
	if time.Now().After(link.expires) {
		return api.Token{}, fault.New(fault.CodeUnauthorized, "this link has expired or was already used")
	}
	if !access.IsBrowserID(deviceID) {
		deviceID = access.NewBrowserID()
	}
	return c.issueToken(ctx, link.maker, api.TokenParams{DeviceID: deviceID, Scopes: pairing.DeviceScopes(), TTLMs: link.ttlMs, Trust: true})
}
