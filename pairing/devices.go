package pairing

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
)

// Why a control client is not let in.
var (
	ErrDeviceUntrusted = errors.New("the client is not trusted")
	ErrDeviceRevoked   = errors.New("the token is from before its client was revoked")
)

// Device is a client of the control plane, such as a browser. Its JSON is a
// stored format.
type Device struct {
	ID        string    `json:"id"`
	TrustedAt time.Time `json:"trustedAt,omitzero"` // zero unless it is trusted
	// Revocations counts how often it was revoked. The gateway's own tokens carry
	// that number and die when it changes, whatever the clock says.
	Revocations int `json:"revocations,omitzero"`
	// RevokedAt kills the tokens of outside issuers until then. It is no earlier
	// than any time that the gateway has seen pass for this device.
	RevokedAt time.Time `json:"revokedAt,omitzero"`
	// LatestIssue is when the newest token that it has shown was issued.
	LatestIssue time.Time `json:"latestIssue,omitzero"`
	// HeldUntil keeps a rejected device from asking again.
	HeldUntil time.Time `json:"heldUntil,omitzero"`
}

// DeviceClaim is what a valid token says of its bearer.
type DeviceClaim struct {
	DeviceID string
	Subject  string
	Scopes   Scopes
	IssuedAt time.Time
	// Revocations is the device's count when the token was issued, and nil for an
	// outside issuer's.
	Revocations *int
}

// outlives reports whether a token is from after its device's last revocation.
func (c DeviceClaim) outlives(device Device) bool {
	if c.Revocations != nil {
		return *c.Revocations == device.Revocations
	}
	return device.RevokedAt.IsZero() || c.IssuedAt.After(device.RevokedAt)
}

// Device returns what is known of a device, which may be nothing.
func (r *Registry) Device(id string) Device {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.devices[id]
}

// CheckDevice returns why a claim is not to be honoured, or nil.
func (r *Registry) CheckDevice(claim DeviceClaim) error {
	switch device := r.Device(claim.DeviceID); {
	case !claim.outlives(device):
		return ErrDeviceRevoked
	case device.TrustedAt.IsZero():
		return ErrDeviceUntrusted
	}
	return nil
}

// NoteIssue remembers when a trusted device's token was issued, so that a
// revocation covers it even if the clock has gone back by then.
func (r *Registry) NoteIssue(claim DeviceClaim) {
	if !claim.IssuedAt.After(r.Device(claim.DeviceID).LatestIssue) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	device := r.devices[claim.DeviceID]
	device.LatestIssue = latest(device.LatestIssue, claim.IssuedAt)
	r.devices[claim.DeviceID] = device
	r.unsavedDevices[claim.DeviceID] = struct{}{}
}

// latest goes by the wall clock.
func latest(times ...time.Time) time.Time {
	return slices.MaxFunc(times, func(a, b time.Time) int { return a.Round(0).Compare(b.Round(0)) })
}

// AskForDevice asks the operator to trust a device, unless that was refused.
func (r *Registry) AskForDevice(claim DeviceClaim, origin Origin) {
	announce := func() {}
	defer func() { announce() }()
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(r.devices[claim.DeviceID].HeldUntil) {
		return
	}
	if q := r.deviceRequest(claim.DeviceID); q != nil {
		q.Device, q.Origin, q.Expires = &claim, origin, time.Now().Add(RequestTime)
		return
	}
	announce = r.file(&request{Request: Request{Kind: KindDevice, Device: &claim, Origin: origin}}, RequestTime)
}

func (r *Registry) deviceRequest(id string) *request {
	for _, q := range r.requests {
		if q.Kind == KindDevice && q.Device.DeviceID == id && q.open() {
			return q
		}
	}
	return nil
}

// Devices returns the devices that are or were trusted, by id.
func (r *Registry) Devices() []Device {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.devices), func(a, b Device) int { return strings.Compare(a.ID, b.ID) })
}

// CheckDeviceID returns why text cannot be a device's id, or nil.
func CheckDeviceID(id string) error {
	if blank(id) || len(id) > 200 {
		return invalid("a client's id must have 1 to 200 bytes")
	}
	return nil
}

// TrustDevice trusts a device, which need not have asked.
func (r *Registry) TrustDevice(id string) (Device, error) {
	if err := CheckDeviceID(id); err != nil {
		return Device{}, err
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	return r.editDevice(id, "was approved", trust)
}

func trust(device *Device) { device.TrustedAt, device.HeldUntil = time.Now(), time.Time{} }

// RevokeDevice ends the trust in a device, and kills all its tokens so far.
func (r *Registry) RevokeDevice(id string) (Device, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.RLock()
	_, known := r.devices[id]
	known = known || r.deviceRequest(id) != nil
	r.mu.RUnlock()
	if !known {
		return Device{}, invalid(`unknown client %q: "nodegate clients list" shows the known ones`, id)
	}
	return r.editDevice(id, "was rejected", func(device *Device) {
		bySteadyClock := r.opened.Round(0).Add(time.Since(r.opened))
		device.RevokedAt = latest(time.Now(), bySteadyClock, device.RevokedAt, device.TrustedAt, device.LatestIssue)
		device.TrustedAt = time.Time{}
		device.Revocations++
	})
}

// editDevice commits a change, which also answers the device's request. The
// caller holds writing.
func (r *Registry) editDevice(id, outcome string, change func(*Device)) (Device, error) {
	device := r.Device(id)
	before := device.Revocations
	device.ID = id
	change(&device)
	err := r.commit(Change{Devices: []Device{device}, withdraws: device.Revocations > before})
	if _, applied := errors.AsType[*UnstoredError](err); err != nil && !applied {
		return Device{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if q := r.deviceRequest(id); q != nil {
		r.end(q, outcome)
	}
	return device, err
}
