package discovery

import (
	"encoding/base64"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// maxSetupCode is what a QR code holds that, with its margin, fits a terminal of 80 columns.
const maxSetupCode = 425

// setupCode is an invite as OpenClaw's clients read it. It leaves out when the invite expires:
// from then on a host would refuse to start with it, even one that has long since paired.
type setupCode struct {
	URL string `json:"url"`
	// URLs start with URL, and are left out if there is no other.
	URLs   []string `json:"urls,omitempty"`
	Secret string   `json:"bootstrapToken"`

	Fingerprint string `json:"tlsFingerprint,omitempty"`
}

var tailnetRange = netip.MustParsePrefix("100.64.0.0/10")

// SetupCode returns the same invite in the form that OpenClaw's clients take. It has the
// first address, and as many others as leave its QR code easy to scan. Of those, a
// tailnet's comes first, since it also works away from home.
func (j JoinURL) SetupCode() string {
	code := setupCode{URL: j.socketURL(j.Addresses[0]), Secret: j.Secret, Fingerprint: j.Fingerprint}
	var inTailnet, others []string
	for _, address := range j.Addresses[1:] {
		if parsed, err := netip.ParseAddrPort(address); err == nil && tailnetRange.Contains(parsed.Addr()) {
			inTailnet = append(inTailnet, j.socketURL(address))
		} else {
			others = append(others, j.socketURL(address))
		}
	}
	urls := slices.Concat([]string{code.URL}, inTailnet, others)
	for count := len(urls); count > 1; count-- {
		code.URLs = urls[:count]
		if text := code.String(); len(text) <= maxSetupCode {
			return text
		}
	}
	code.URLs = nil
	return code.String()
}

func (c setupCode) String() string {
	text, _ := json.Marshal(c) // Its strings are ASCII.
	return base64.RawURLEncoding.EncodeToString(text)
}

// socketURL spells an address as a browser would, since a host refuses any other spelling.
func (j JoinURL) socketURL(address string) string {
	scheme, defaultPort := "wss://", ":443"
	if j.Fingerprint == "" {
		scheme, defaultPort = "ws://", ":80"
	}
	host, port, _ := net.SplitHostPort(address) // A JoinURL's addresses have both.
	if addr, err := netip.ParseAddr(host); err == nil {
		host = addr.WithZone("").String()
	}
	return scheme + strings.TrimSuffix(net.JoinHostPort(strings.ToLower(host), strings.TrimLeft(port, "0")), defaultPort)
}
