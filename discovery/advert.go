// Package discovery lets nodes find a gateway: by mDNS on the LAN, and by
// wide-area DNS-SD in a tailnet. Nothing that is advertised can be trusted;
// only a pinned certificate says who a gateway is.
package discovery

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/miekg/dns"
)

// A brand is one of the names under which the apps have been released.
type brand struct{ service, title string }

var (
	clawdbot = brand{"_clawdbot-bridge._tcp", "Clawdbot"}
	clawdis  = brand{"_clawdis-bridge._tcp", "Clawdis"}
	openClaw = brand{"_openclaw-gw._tcp", "OpenClaw"}
)

const (
	maxLabel = 63
	maxText  = 255
)

// Advert is what a gateway says of itself.
type Advert struct {
	Name string
	// ID is short and random, and keeps the host names of gateways apart.
	ID          string
	Port        uint16
	Fingerprint string // empty without TLS
	TailnetDNS  string // empty outside a tailnet
	CanvasPort  uint16 // zero without a canvas host
	// OpenClaw is set if the port also takes OpenClaw's WebSocket protocol.
	OpenClaw bool
}

// brands returns those whose apps can connect.
func (a Advert) brands() []brand {
	if a.OpenClaw {
		return []brand{clawdbot, clawdis, openClaw}
	}
	return []brand{clawdbot, clawdis}
}

// instance returns the service's name as the original gateway formed it,
// because iOS connects by itself only to a name that it knows. A number above
// 1 tells it from a namesake.
func (a Advert) instance(b brand, number int) string {
	name, suffix := strings.Join(strings.Fields(a.Name), " "), ""
	if !strings.Contains(strings.ToLower(name), strings.ToLower(b.title)) {
		suffix = " (" + b.title + ")"
	}
	if number > 1 {
		suffix += fmt.Sprintf(" (%d)", number)
	}
	return strings.TrimRight(cut(name, maxLabel-len(suffix))+suffix, ".")
}

var notInHostName = regexp.MustCompile(`[^a-z0-9-]+`)

// machineLabel returns the machine's name as one label of a host name.
func machineLabel() string {
	machine, _ := os.Hostname()
	machine, _, _ = strings.Cut(strings.ToLower(machine), ".")
	return cmp.Or(strings.Trim(cut(notInHostName.ReplaceAllString(machine, "-"), 40), "-"), "nodegate")
}

// host returns the label that SRV points to. It is not the machine's own,
// which belongs to the system's responder and names all its addresses.
func (a Advert) host() string { return machineLabel() + "-" + a.ID }

// text returns a brand's TXT strings, escaped for miekg/dns.
func (a Advert) text(b brand, lan bool) []string {
	pairs := a.bridgePairs()
	if b == openClaw {
		pairs = a.openClawPairs()
	}
	pairs = append([]string{"role=gateway", "displayName=" + a.Name}, pairs...)
	if lan {
		pairs = append(pairs, "lanHost="+a.host()+".local")
	}
	if a.TailnetDNS != "" {
		pairs = append(pairs, "tailnetDns="+a.TailnetDNS)
	}
	for i, pair := range pairs {
		pairs[i] = strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(cut(pair, maxText))
	}
	return pairs
}

func (a Advert) bridgePairs() []string {
	// A Mac's SSH tunnel goes to the port after gatewayPort.
	pairs := []string{"transport=bridge", fmt.Sprint("bridgePort=", a.Port), fmt.Sprint("gatewayPort=", a.Port-1), "sshPort=22"}
	if a.CanvasPort != 0 {
		pairs = append(pairs, fmt.Sprint("canvasPort=", a.CanvasPort))
	}
	if a.Fingerprint != "" {
		pairs = append(pairs, "bridgeTls=1", "bridgeTlsSha256="+a.Fingerprint)
	}
	return pairs
}

func (a Advert) openClawPairs() []string {
	pairs := []string{"transport=gateway", fmt.Sprint("gatewayPort=", a.Port), "gatewayDirectReachable=1"}
	if a.Fingerprint != "" {
		pairs = append(pairs, "gatewayTls=1", "gatewayTlsSha256="+a.Fingerprint)
	}
	return pairs
}

// cut shortens text to a number of bytes, between characters.
func cut(text string, size int) string { return strings.ToValidUTF8(text[:min(len(text), size)], "") }

// escapeLabel spells a label as miekg/dns does when it reads one, which is what
// zeroconf compares names with.
func escapeLabel(label string) string {
	wire := append(append([]byte{byte(len(label))}, label...), 0) //nolint:gosec // At most maxLabel.
	escaped, _, _ := dns.UnpackDomainName(wire, 0)                // Any label that fits is valid.
	return strings.TrimSuffix(escaped, ".")
}

var escapeSequence = regexp.MustCompile(`(?s)\\(\d{3}|.)`)

// unescape undoes the escapes of miekg/dns in a label or a TXT string.
func unescape(text string) string {
	return escapeSequence.ReplaceAllStringFunc(text, func(sequence string) string {
		if code, err := strconv.ParseUint(sequence[1:], 10, 8); err == nil && len(sequence) == 4 {
			return string([]byte{byte(code)})
		}
		return sequence[1:]
	})
}
