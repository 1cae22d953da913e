package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/audit"
	"github.com/nodegate/nodegate/gateway/commands"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/hint"
	"github.com/nodegate/nodegate/pairing"
)

const (
	tokenTime = time.Hour
	// refreshTime is how long one token can be swapped for the next.
	refreshTime = 30 * 24 * time.Hour
	// clockSlack is how far an outside issuer's clock may be ahead.
	clockSlack = time.Minute
)

// claims is a JWT's content.
type claims struct {
	jwt.RegisteredClaims
	DeviceID string         `json:"deviceId"`
	Scope    pairing.Scopes `json:"scope"`
	Allow    []string       `json:"allow,omitzero"`
	// Since is when the first token of a chain was issued, in microseconds: a
	// revocation and a new token often fall into one second.
	Since int64 `json:"since,omitzero"`
}

func (c *claims) issued() time.Time {
	if c.Since != 0 {
		return time.UnixMicro(c.Since)
	}
	return cmp.Or(c.IssuedAt, new(jwt.NumericDate)).Time
}

// Authenticate returns the Caller of a JWT. If deviceID is not empty, the token
// must be that device's. A valid token from an untrusted device asks the
// operator, and fails with DEVICE_NOT_TRUSTED. No error holds the token.
func (c *Control) Authenticate(token, deviceID string, origin pairing.Origin) (Caller, *frames.Error) {
	var content claims
	_, err := jwt.ParseWithClaims(token, &content, func(*jwt.Token) (any, error) { return []byte(c.Secret.Secret), nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithExpirationRequired(), jwt.WithAudience(c.Secret.Audience))
	claim := pairing.DeviceClaim{DeviceID: content.DeviceID, Subject: fmt.Sprintf("%.200s", content.Subject), IssuedAt: content.issued()}
	claim.Scopes = slices.DeleteFunc(content.Scope, func(scope pairing.Scope) bool { return !pairing.DeviceScopes().Has(scope) })
	switch {
	case token == "":
		err = errors.New(`there is none; "nodegate token" makes one`)
	case err != nil:
	case time.Until(claim.IssuedAt) > clockSlack:
		err = errors.New("it was issued in the future")
	case deviceID != "" && deviceID != content.DeviceID:
		err = errors.New("it belongs to another device")
	default:
		err = cmp.Or(pairing.CheckDeviceID(content.DeviceID), c.Registry.CheckDevice(claim))
	}

	if errors.Is(err, pairing.ErrDeviceUntrusted) {
		c.Registry.AskForDevice(claim, origin)
		return Caller{}, frames.Errorf(api.CodeDeviceNotTrusted, "this device is not trusted yet; on the gateway, run: %s", hint.Command("devices trust", claim.DeviceID))
	} else if err != nil {
		refusal := frames.Errorf(frames.CodeUnauthorized, "the token is refused: %.200s", err)
		if errors.Is(err, jwt.ErrTokenExpired) {
			refusal = frames.Errorf(api.CodeTokenExpired, "the token has expired")
		}
		c.Trail.Record(audit.Event{Kind: audit.KindRefused, Address: origin.Addr.String(), Reason: "bad-jwt",
			Message: fmt.Sprintf("refused %s on the control port: %q", origin.Addr, refusal.Message)})
		return Caller{}, refusal
	}
	content.Scope = claim.Scopes
	return Caller{
		Name: fmt.Sprintf("device %q", claim.DeviceID), Scopes: claim.Scopes, Allow: content.Allow,
		DeviceID: claim.DeviceID, Expires: content.ExpiresAt.Time, claims: &content,
		trusted: func() bool { return c.Registry.CheckDevice(claim) == nil },
	}, nil
}

func (c *Control) sign(content claims, lifetime time.Duration) (api.Token, error) {
	now := time.Now()
	content.Audience, content.Since = jwt.ClaimStrings{c.Secret.Audience}, cmp.Or(content.Since, now.UnixMicro())
	content.IssuedAt, content.ExpiresAt = jwt.NewNumericDate(now), jwt.NewNumericDate(now.Add(lifetime))
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, content).SignedString([]byte(c.Secret.Secret))
	return api.Token{
		Token: token, DeviceID: content.DeviceID, ExpiresAt: millis(content.ExpiresAt.Time), TTLMs: time.Until(content.ExpiresAt.Time).Milliseconds(),
		Trusted: c.Registry.CheckDevice(pairing.DeviceClaim{DeviceID: content.DeviceID, IssuedAt: content.issued()}) == nil,
	}, err
}

func lifetimeOf(ttlMs int64) (time.Duration, error) {
	const century = 100 * 365 * 24 * time.Hour
	if ttlMs != 0 && (ttlMs < 1000 || ttlMs > century.Milliseconds()) {
		return 0, invalid("a token must last from a second to a century")
	}
	return cmp.Or(time.Duration(ttlMs)*time.Millisecond, tokenTime), nil
}

func (c *Control) issueToken(ctx context.Context, caller Caller, params api.TokenParams) (api.Token, error) {
	lifetime, err := lifetimeOf(params.TTLMs)
	switch err = cmp.Or(err, pairing.CheckDeviceID(params.DeviceID), params.Scopes.Within(pairing.DeviceScopes()), commands.Rules(params.Allow).Check()); {
	case err != nil:
		return api.Token{}, invalid("%v", err)
	case len(params.Scopes) == 0:
		return api.Token{}, invalid("a token needs a scope")
	case params.Allow != nil && !params.Scopes.Has(pairing.ScopeExecute):
		return api.Token{}, invalid("--allow narrows the scope execute, which this token would not have")
	case params.Trust:
		if _, err := c.trustDevice(ctx, caller, api.DeviceParams{DeviceID: params.DeviceID}); err != nil {
			return api.Token{}, err
		}
	}
	c.record(audit.KindAdded, "", "%s issued a token with %v for the device %q, for %v", caller.Name, params.Scopes, params.DeviceID, lifetime)
	content := claims{DeviceID: params.DeviceID, Scope: params.Scopes, Allow: params.Allow}
	content.Subject = cmp.Or(params.Subject, params.DeviceID)
	return c.sign(content, lifetime)
}

// refreshToken gives the same rights for as long again.
func (c *Control) refreshToken(_ context.Context, caller Caller, _ api.None) (api.Token, error) {
	content := *caller.claims
	left := refreshTime - time.Since(content.issued())
	if content.IssuedAt == nil || left < time.Second {
		return api.Token{}, frames.Errorf(frames.CodeForbidden, "a token can be refreshed for 30 days from its iat; get a new one")
	}
	content.Since = content.issued().UnixMicro()
	return c.sign(content, min(content.ExpiresAt.Sub(content.IssuedAt.Time), left))
}

func (c *Control) tokenSecret(context.Context, Caller, api.None) (api.Secret, error) {
	return c.Secret, nil
}
