package access

import (
	"crypto/rand"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/pairing"
)

// Token is what a JWT with a valid signature says.
type Token struct {
	pairing.DeviceClaim
	// Allow, unless nil, narrows the scope execute, and which readings the scope read shows.
	Allow   pattern.Rules
	Expires time.Time
	// Lifetime is how long it was issued for, or 0 if it does not say.
	Lifetime time.Duration
}

var browserID = regexp.MustCompile(`^console-[a-z0-9]{8}$`)

// NewBrowserID returns an id for a browser that signs in to the console.
func NewBrowserID() string { return "console-" + strings.ToLower(rand.Text()[:8]) }

// IsBrowserID reports whether a client's id has the form that NewBrowserID gives.
func IsBrowserID(id string) bool { return browserID.MatchString(id) }

// NameClient returns what the audit trail calls a client: `client "laptop"`, or `browser "console-…"`.
func NameClient(id string) string {
	if IsBrowserID(id) {
		return fmt.Sprintf("browser %q", id)
	}
	return fmt.Sprintf("client %q", id)
}

// bearer is a client of the control plane.
type bearer struct {
	registry *pairing.Registry
	token    atomic.Pointer[Token]
}

// Bearer returns the Principal of whoever has shown a token.
func Bearer(registry *pairing.Registry, token Token) Principal {
	holder := &bearer{registry: registry}
	holder.token.Store(&token)
	p := Principal{holder: holder}
	if token.Allow != nil {
		p.limits = &limits{allow: []pattern.Rules{token.Allow}}
	}
	return p
}

func (b *bearer) name() string { return NameClient(b.token.Load().DeviceID) }
func (b *bearer) key() string  { return "device:" + b.token.Load().DeviceID }

func (b *bearer) scopes() (pairing.Scopes, error) {
	token := b.token.Load()
	if b.registry.CheckDevice(token.DeviceClaim) != nil {
		return nil, DeviceRevoked()
	}
	if !time.Now().Before(token.Expires) {
		return nil, TokenExpired()
	}
	return token.Scopes, nil
}

// DeviceRevoked returns the refusal of a bearer whose device is trusted no longer.
func DeviceRevoked() *fault.Error {
	return fault.New(fault.CodeDeviceRevoked, "this client has been revoked").Because("revoked")
}

// TokenExpired returns the refusal of a bearer whose token is too old.
func TokenExpired() *fault.Error {
	return fault.New(fault.CodeTokenExpired, "the token has expired").Because("expired")
}

// Token returns a bearer's token, and for other Principals the zero Token.
func (p Principal) Token() Token {
	if holder, ok := p.holder.(*bearer); ok {
		return *holder.token.Load()
	}
	return Token{}
}

// Renew lets all that a bearer has begun go on under the token of next. It does
// nothing, and reports false, unless that has the same device and rights.
func (p Principal) Renew(next Principal) bool {
	holder, ok := p.holder.(*bearer)
	old, fresh := p.Token(), next.Token()
	sameRights := slices.Equal(old.Scopes, fresh.Scopes) && reflect.DeepEqual(old.Allow, fresh.Allow)
	if !ok || old.DeviceID != fresh.DeviceID || !sameRights {
		return false
	}
	holder.token.Store(&fresh)
	return true
}
