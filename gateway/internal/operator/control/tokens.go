package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/hint"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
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
	DeviceID string    `json:"deviceId"`
	Scope    scopeList `json:"scope"`
	Allow    []string  `json:"allow,omitzero"`
	// Since is when the first token of a chain was issued, in microseconds: a
	// revocation and a new token often fall into one second.
	Since int64 `json:"since,omitzero"`
	// Revocations is how often the device had been revoked by then.
	Revocations *int `json:"revocations,omitzero"`
}

// scopeList is an array, or as in OAuth a string of words.
type scopeList []string

func (s *scopeList) UnmarshalJSON(text []byte) error {
	var words string
	if json.Unmarshal(text, &words) == nil {
		*s = strings.Fields(words)
		return nil
	}
	return json.Unmarshal(text, (*[]string)(s))
}

func (c *claims) issued() time.Time {
	if c.Since != 0 {
		return time.UnixMicro(c.Since)
	}
	return cmp.Or(c.IssuedAt, new(jwt.NumericDate)).Time
}

func (c *claims) token(device pairing.Device) access.Token {
	token := access.Token{Allow: c.Allow, Expires: c.ExpiresAt.Time}
	token.DeviceID, token.Subject, token.IssuedAt = c.DeviceID, fmt.Sprintf("%.200s", c.Subject), c.issued()
	token.Revocations = c.Revocations
	if c.Revocations == nil && c.Since != 0 && device.Revocations > 0 { // It is ours, from before tokens had the count.
		token.Revocations = new(0)
	}
	for _, scope := range c.Scope {
		if pairing.DeviceScopes().Has(scope) {
			token.Scopes = append(token.Scopes, scope)
		}
	}
	if c.IssuedAt != nil {
		token.Lifetime = c.ExpiresAt.Sub(c.IssuedAt.Time)
	}
	return token
}

// Authenticate returns the Principal of a JWT. If deviceID is not empty, the token
// must be that device's. A valid token from an untrusted device asks the
// operator, and fails with DEVICE_NOT_TRUSTED. No error holds the token.
func (c *Control) Authenticate(text, deviceID string, origin pairing.Origin) (access.Principal, *fault.Error) {
	token, err := c.verify(text, deviceID)
	if err == nil {
		err = c.Registry.CheckDevice(token.DeviceClaim)
	}
	if err == nil {
		c.Registry.NoteIssue(token.DeviceClaim)
		return access.Bearer(c.Registry, token), nil
	}
	if errors.Is(err, pairing.ErrDeviceUntrusted) {
		c.Registry.AskForDevice(token.DeviceClaim, origin)
		return access.Principal{}, fault.New(fault.CodeDeviceNotTrusted,
			"this client is not trusted yet; on the gateway, run: %s", hint.Command("clients trust", token.DeviceID))
	}
	refusal := fault.New(fault.CodeUnauthorized, "the token is refused: %.200s", err)
	if errors.Is(err, jwt.ErrTokenExpired) {
		refusal = access.TokenExpired()
	}
	c.Trail.Record(audit.Event{
		Kind: audit.KindRefused, Address: origin.Addr.String(), Reason: "bad-jwt",
		Message: fmt.Sprintf("refused %s on the control port: %q", origin.Addr, refusal.Message),
	})
	return access.Principal{}, refusal
}

// verify checks all of a JWT but the trust in its device.
func (c *Control) verify(text, deviceID string) (access.Token, error) {
	if text == "" {
		return access.Token{}, errors.New(`there is none; "nodegate token" makes one`)
	}
	var content claims
	_, err := jwt.ParseWithClaims(text, &content, func(*jwt.Token) (any, error) { return []byte(c.Secret.Secret), nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithExpirationRequired(), jwt.WithAudience(c.Secret.Audience),
		jwt.WithLeeway(clockSlack))
	if err != nil {
		return access.Token{}, err
	}
	token := content.token(c.Registry.Device(content.DeviceID))
	switch {
	case !time.Now().Before(token.Expires): // The slack is for the start of a token's life only.
		return token, jwt.ErrTokenExpired
	case time.Until(token.IssuedAt) > clockSlack:
		return token, errors.New("it was issued in the future")
	case deviceID != "" && deviceID != token.DeviceID:
		return token, errors.New("it belongs to another client")
	}
	return token, pairing.CheckDeviceID(token.DeviceID)
}

// sign issues a token for its Lifetime from now.
func (c *Control) sign(token access.Token) (api.Token, error) {
	now := time.Now()
	content := claims{
		DeviceID: token.DeviceID, Scope: scopeList(token.Scopes), Allow: token.Allow,
		Since: token.IssuedAt.UnixMicro(), Revocations: token.Revocations,
	}
	content.RegisteredClaims = jwt.RegisteredClaims{
		Subject: token.Subject, Audience: jwt.ClaimStrings{c.Secret.Audience},
		IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(token.Lifetime)),
	}
	text, err := jwt.NewWithClaims(jwt.SigningMethodHS256, content).SignedString([]byte(c.Secret.Secret))
	return api.Token{
		Token: text, DeviceID: token.DeviceID, Trusted: c.Registry.CheckDevice(token.DeviceClaim) == nil,
		ExpiresAt: millis(content.ExpiresAt.Time), TTLMs: time.Until(content.ExpiresAt.Time).Milliseconds(),
	}, err
}

func lifetimeOf(ttlMs int64) (time.Duration, error) {
	const century = 100 * 365 * 24 * time.Hour
	if ttlMs != 0 && (ttlMs < 1000 || ttlMs > century.Milliseconds()) {
		return 0, fault.Invalid("a token must last from a second to a century")
	}
	return cmp.Or(time.Duration(ttlMs)*time.Millisecond, tokenTime), nil
}

func (c *Control) issueToken(ctx context.Context, caller access.Principal, params api.TokenParams) (api.Token, error) {
	lifetime, err := lifetimeOf(params.TTLMs)
	scopes := pairing.Scopes(params.Scopes)
	err = errors.Join(err, pairing.CheckDeviceID(params.DeviceID), scopes.Within(pairing.DeviceScopes()), pattern.Rules(params.Allow).Check())
	namesReadings := len(pattern.Rules(params.Allow).Readings())
	switch {
	case err != nil:
		return api.Token{}, fault.Invalid("%v", err)
	case len(params.Scopes) == 0:
		return api.Token{}, fault.Invalid("a token needs a scope")
	case namesReadings > 0 && !scopes.Has(pairing.ScopeRead):
		return api.Token{}, fault.Invalid("--allow names readings, which need the scope read: give --scope read, or --scope read,execute for commands too. " +
			"With read, a token can also list nodes and events, and read chat sessions")
	case len(params.Allow) > namesReadings && !scopes.Has(pairing.ScopeExecute):
		return api.Token{}, fault.Invalid("--allow narrows the scope execute, which this token would not have")
	case params.Trust:
		if _, err := c.trustDevice(ctx, caller, api.DeviceParams{DeviceID: params.DeviceID}); err != nil {
			return api.Token{}, err
		}
	}
	c.record(caller, audit.KindAdded, "", "issued a token with %v for the %s, for %v", params.Scopes, access.NameClient(params.DeviceID), lifetime)
	claim := pairing.DeviceClaim{DeviceID: params.DeviceID, Subject: cmp.Or(params.Subject, params.DeviceID), Scopes: scopes, IssuedAt: time.Now()}
	claim.Revocations = new(c.Registry.Device(params.DeviceID).Revocations)
	token, err := c.sign(access.Token{DeviceClaim: claim, Allow: params.Allow, Lifetime: lifetime})
	token.Warnings = access.Unmatched(c.Registry, params.Allow)
	if slices.ContainsFunc(params.Allow, func(rule string) bool { return strings.HasPrefix(rule, pattern.Self+":") }) {
		token.Warnings = append(token.Warnings, `"self" matches no node in a token: it is for agent.mayCall`)
	}
	return token, err
}

// refreshToken gives the same rights for as long again.
func (c *Control) refreshToken(_ context.Context, caller access.Principal, _ api.None) (api.Token, error) {
	token := caller.Token()
	token.Lifetime = min(token.Lifetime, refreshTime-time.Since(token.IssuedAt))
	if token.Lifetime < time.Second {
		return api.Token{}, fault.Forbidden("a token can be refreshed for 30 days from its iat; get a new one")
	}
	token.Revocations = new(c.Registry.Device(token.DeviceID).Revocations)
	if err := caller.Trusted(); err != nil { // Or that count could be from after a revocation.
		return api.Token{}, err
	}
	return c.sign(token)
}

func (c *Control) tokenSecret(context.Context, access.Principal, api.None) (api.Secret, error) {
	return c.Secret, nil
}
