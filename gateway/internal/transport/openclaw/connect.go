package openclaw

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/pairing"
)

// The roles of a socket.
const (
	roleNode     = "node"
	roleOperator = "operator"
)

// connect is the params of the first request. Only what the signature covers is verified.
type connect struct {
	MinProtocol int      `json:"minProtocol"`
	MaxProtocol int      `json:"maxProtocol"`
	Role        string   `json:"role"`
	Scopes      []string `json:"scopes"`
	Client      struct {
		ID              string `json:"id"`
		Mode            string `json:"mode"`
		DisplayName     string `json:"displayName"`
		Version         string `json:"version"`
		Platform        string `json:"platform"`
		DeviceFamily    string `json:"deviceFamily"`
		ModelIdentifier string `json:"modelIdentifier"`
	} `json:"client"`
	Caps        []string        `json:"caps"`
	Commands    []string        `json:"commands"`
	Permissions map[string]bool `json:"permissions"`
	Auth        struct {
		// Token is where phones put their stored token, and DeviceToken where hosts do.
		Token          string `json:"token"`
		DeviceToken    string `json:"deviceToken"`
		BootstrapToken string `json:"bootstrapToken"`
	} `json:"auth"`
	Device *device `json:"device"`
}

type device struct {
	ID        string `json:"id"`
	PublicKey string `json:"publicKey"`
	Signature string `json:"signature"`
	SignedAt  int64  `json:"signedAt"`
	Nonce     string `json:"nonce"`
}

// readConnect returns a connect that the holder of its key has made for this very socket.
// The nonce is new for each socket, so the time of the signature need not be checked, and
// a gateway whose clock is wrong still lets its nodes in.
func readConnect(params []byte, nonce string) (*connect, *refusal) {
	c := new(connect)
	if err := peerjson.Unmarshal(params, c); err != nil {
		return nil, invalidConnect("invalid connect params: %v", err)
	}
	c.Role = cmp.Or(c.Role, roleOperator)
	switch {
	case c.MaxProtocol < oldestProtocol || c.MinProtocol > min(c.MaxProtocol, newestProtocol):
		return nil, protocolMismatch(c)
	case c.Role != roleNode && c.Role != roleOperator:
		return nil, invalidConnect("there is no role %.40q", c.Role)
	case c.Device == nil:
		return nil, badIdentity("DEVICE_IDENTITY_REQUIRED", "device identity required")
	case c.Device.Nonce == "":
		return nil, badIdentity("DEVICE_AUTH_NONCE_REQUIRED", "device nonce required")
	case c.Device.Nonce != nonce:
		return nil, badIdentity("DEVICE_AUTH_NONCE_MISMATCH", "device nonce mismatch")
	}
	return c, c.checkSignature()
}

func (c *connect) checkSignature() *refusal {
	key := decodeBase64(c.Device.PublicKey)
	if len(key) != ed25519.PublicKeySize {
		return badIdentity("DEVICE_AUTH_PUBLIC_KEY_INVALID", "device public key invalid")
	}
	if hash := sha256.Sum256(key); hex.EncodeToString(hash[:]) != c.Device.ID {
		return badIdentity("DEVICE_AUTH_DEVICE_ID_MISMATCH", "device identity mismatch")
	}
	signed := strings.Join([]string{
		c.Device.ID, c.Client.ID, c.Client.Mode, c.Role, strings.Join(c.Scopes, ","), strconv.FormatInt(c.Device.SignedAt, 10),
		cmp.Or(c.Auth.Token, c.Auth.DeviceToken, c.Auth.BootstrapToken), c.Device.Nonce,
	}, "|")
	// Nothing says which of the two forms a client has signed.
	forms := []string{"v3|" + signed + "|" + lowerASCII(c.Client.Platform) + "|" + lowerASCII(c.Client.DeviceFamily), "v2|" + signed}
	signature := decodeBase64(c.Device.Signature)
	if !slices.ContainsFunc(forms, func(text string) bool { return ed25519.Verify(key, []byte(text), signature) }) {
		return badIdentity("DEVICE_AUTH_SIGNATURE_INVALID", "device signature invalid")
	}
	return nil
}

// decodeBase64 returns nothing for text that is not base64url.
func decodeBase64(text string) []byte {
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return nil
	}
	return decoded
}

func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, strings.TrimSpace(text))
}

func (c *connect) protocol() int { return min(c.MaxProtocol, newestProtocol) }

// token returns what the device takes for its stored token.
func (c *connect) token() string { return cmp.Or(c.Auth.DeviceToken, c.Auth.Token) }

// givesUpOnRefusal reports whether this is a host from before protocol 4. Told to wait for
// an approval it stops for good, but it tries again if it gets no answer.
func (c *connect) givesUpOnRefusal() bool { return c.Client.ID == "node-host" && c.MaxProtocol < 4 }

func (c *connect) claim() pairing.Declaration {
	return pairing.Declaration{
		NodeID: c.Device.ID, DisplayName: c.Client.DisplayName, Platform: c.Client.Platform, Version: c.Client.Version,
		DeviceFamily: c.Client.DeviceFamily, ModelIdentifier: c.Client.ModelIdentifier,
		Caps: c.Caps, Commands: c.Commands, Permissions: c.Permissions,
	}
}
