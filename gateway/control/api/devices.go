package api

// DeviceParams names a client of the control plane by its exact id.
type DeviceParams struct {
	DeviceID string `json:"deviceId"`
}

// Device is a client of the control plane that is or was trusted.
type Device struct {
	DeviceID  string `json:"deviceId"`
	Trusted   bool   `json:"trusted"`
	Connected bool   `json:"connected"`
	TrustedAt int64  `json:"trustedAtMs,omitzero"`
	RevokedAt int64  `json:"revokedAtMs,omitzero"`
	// HeldUntil is set while a rejection keeps it from asking again.
	HeldUntil int64 `json:"heldUntilMs,omitzero"`
	// Warnings are set by a revocation that has taken effect and is not stored yet.
	Warnings []string `json:"warnings,omitempty"`
}

// Devices lists devices by id.
type Devices struct {
	Devices []Device `json:"devices"`
}

// TokenParams asks for a JWT.
type TokenParams struct {
	DeviceID string   `json:"deviceId"`
	Subject  string   `json:"subject,omitempty"`
	Scopes   []string `json:"scopes"`
	// Allow narrows the scope execute to node:command patterns.
	Allow []string `json:"allow,omitempty"`
	TTLMs int64    `json:"ttlMs,omitzero"` // an hour by default
	Trust bool     `json:"trust,omitzero"`
}

// Token is a JWT.
type Token struct {
	Token     string `json:"token"`
	DeviceID  string `json:"deviceId"`
	Trusted   bool   `json:"trusted"`
	ExpiresAt int64  `json:"expiresAtMs"`
	// TTLMs lets a client with a wrong clock renew in time.
	TTLMs int64 `json:"ttlMs"`
	// Warnings name the patterns of Allow that match no node.
	Warnings []string `json:"warnings,omitempty"`
}

// Secret is what an outside issuer needs to sign tokens.
type Secret struct {
	Secret   string `json:"secret"`
	Audience string `json:"audience"`
}

// LinkParams asks for a link that signs a browser in.
type LinkParams struct {
	// TTLMs is how long each of the browser's tokens lasts.
	TTLMs int64 `json:"ttlMs,omitzero"`
}
