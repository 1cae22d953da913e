// Package config reads the gateway's settings. Flags beat variables, which
// beat config.json, which beats the defaults.
package config

import (
	"cmp"
	"math"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/internal/statedir"
)

// Config is all settings. A field's key is the path of its JSON names.
type Config struct {
	Home Home `json:"-"`

	Bridge     Bridge     `json:"bridge"`
	OpenClaw   Switch     `json:"openclaw"`
	Discovery  Discovery  `json:"discovery"`
	Tailnet    Tailnet    `json:"tailnet"`
	Control    Control    `json:"control"`
	CanvasHost CanvasHost `json:"canvasHost"`
	Agent      Agent      `json:"agent"`
	UI         UI         `json:"ui"`
	Talk       Talk       `json:"talk"`
	Skills     Skills     `json:"skills"`
	Limits     Limits     `json:"limits"`
	Readings   Readings   `json:"readings"`
	MQTT       MQTT       `json:"mqtt"`
	// Rules are checked when the gateway starts or reloads.
	Rules JSON `json:"rules"`

	source *source // nil unless it comes from Load
}

// Limits keep one node or client from taking what others need. The defaults are
// well above real use.
type Limits struct {
	// NodeRate is the requests and events that a node may send in a second.
	NodeRate Count `json:"nodeRate"`
	// StoredMiB is the messages that a node or a device may have stored.
	StoredMiB Count `json:"storedMiB"`
	// ReserveMiB is the disk that transcripts and results leave free.
	ReserveMiB Count `json:"reserveMiB"`
}

// Readings says what is stored of what nodes report.
type Readings struct {
	KeepDays Count `json:"keepDays"`
	MaxMiB   Count `json:"maxMiB"`
	// Ignore has node:reading patterns of those that are shown live but never stored.
	Ignore Rules `json:"ignore"`
	// Keep has the patterns of those that are stored although an OpenClaw node has sent them.
	Keep Rules `json:"keep"`
}

// Bridge is the port that nodes connect to.
type Bridge struct {
	Port     Port     `json:"port"`
	Bind     Bind     `json:"bind"`
	Name     string   `json:"name"`
	TLS      TLS      `json:"tls"`
	Methods  DenyList `json:"methods"`
	Commands DenyList `json:"commands"`
}

// Control is the port of the control plane and the console.
type Control struct {
	Port Port `json:"port"`
	Bind Bind `json:"bind"`
	TLS  TLS  `json:"tls"`
	// GroupSocket is a second control socket, open to its folder's group.
	GroupSocket    Path     `json:"groupSocket"`
	JWTSecret      string   `json:"jwtSecret"`
	Audience       string   `json:"audience"`
	AllowedOrigins []string `json:"allowedOrigins"`
	AllowedHosts   []string `json:"allowedHosts"`
}

// CanvasHost serves pages to nodes, wherever the bridge listens.
type CanvasHost struct {
	Enabled bool `json:"enabled"`
	Port    Port `json:"port"`
	Root    Path `json:"root"`
}

// TLS is a port's encryption.
type TLS struct {
	Enabled  *bool `json:"enabled"`
	CertPath Path  `json:"certPath"`
	KeyPath  Path  `json:"keyPath"`
}

// TLSMode says who may connect to the bridge.
type TLSMode string

// The modes of bridge.tls.enabled: unset, true and false.
const (
	TLSOptional TLSMode = "optional"
	TLSRequired TLSMode = "required"
	TLSOff      TLSMode = "off"
)

// Mode returns what Enabled means.
func (t TLS) Mode() TLSMode {
	switch {
	case t.Enabled == nil:
		return TLSOptional
	case *t.Enabled:
		return TLSRequired
	default:
		return TLSOff
	}
}

// DenyList holds patterns that no grant overrides.
type DenyList struct {
	Deny []string `json:"deny"`
}

// Discovery is how nodes find the gateway.
type Discovery struct {
	MDNS     Switch   `json:"mdns"`
	WideArea WideArea `json:"wideArea"`
}

// WideArea is the DNS responder on the tailnet addresses.
type WideArea struct {
	Enabled bool `json:"enabled"`
	Port    Port `json:"port"`
}

// Tailnet is how the gateway joins a tailnet.
type Tailnet struct {
	Hostname   string `json:"hostname"`
	AuthKey    string `json:"authKey"`
	ControlURL string `json:"controlUrl"`
	// Socket is that of the host's tailscaled, if it is not the usual one.
	Socket Path `json:"socket"`
}

// Agent is the model behind chat and voice.
type Agent struct {
	Provider Provider `json:"provider"`
	BaseURL  string   `json:"baseUrl"`
	Model    string   `json:"model"`
	APIKey   string   `json:"apiKey"`
	// Command is a program and its arguments. One string is the program alone.
	Command        Argv   `json:"command"`
	SystemPrompt   string `json:"systemPrompt"`
	MayCall        Rules  `json:"mayCall"`
	Restricted     bool   `json:"restricted"`
	TimeoutSeconds Count  `json:"timeoutSeconds"`
	ContextTokens  Count  `json:"contextTokens"`
	MaxTokens      Count  `json:"maxTokens"`
}

// Provider is the kind of server or program that an Agent talks to.
type Provider string

// The providers.
const (
	ProviderAnthropic Provider = "anthropic"
	ProviderOpenAI    Provider = "openai"
	ProviderOpenClaw  Provider = "openclaw"
	ProviderCommand   Provider = "command"
)

// UI is passed on to phones.
type UI struct {
	SeamColor Color `json:"seamColor,omitempty"`
}

// Talk is passed on to phones, for their speech service.
type Talk struct {
	VoiceID           string            `json:"voiceId,omitempty"`
	VoiceAliases      map[string]string `json:"voiceAliases,omitempty"`
	ModelID           string            `json:"modelId,omitempty"`
	OutputFormat      string            `json:"outputFormat,omitempty"`
	APIKey            string            `json:"apiKey,omitempty"`
	InterruptOnSpeech *bool             `json:"interruptOnSpeech,omitempty"`
}

// Skills is where SKILL.md files are, weakest folder first.
type Skills struct {
	Dirs []Path `json:"dirs"`
}

// JSON is a value as JSON text, with its keys and digits as they were written. It is
// empty if it is not set.
type JSON string

// Argv is a program and its arguments.
type Argv []string

// Rules are node:command patterns.
type Rules []string

// Count is a whole number of at least 1.
type Count int

// MiB returns that many mebibytes in bytes.
func (c Count) MiB() int64 { return min(int64(c), math.MaxInt64>>20) << 20 }

// Color is six hex digits, with or without #.
type Color string

// Switch turns a feature on or off.
type Switch struct {
	Enabled bool `json:"enabled"`
}

// Port is a TCP port. Zero means any free one.
type Port int

// Path is a file's path: absolute, under ~, or relative to the state folder.
type Path string

// Bind lists where a port listens: the words below, or addresses.
type Bind []string

// The words of a Bind.
const (
	BindLAN      = "lan"
	BindAny      = "any"
	BindLoopback = "loopback"
	BindTailnet  = "tailnet"
	BindTsnet    = "tsnet"
)

// Has reports whether the bind holds a word.
func (b Bind) Has(word string) bool { return slices.Contains(b, word) }

// Addrs returns the addresses that the bind names.
func (b Bind) Addrs() (addrs []netip.Addr) {
	for _, bind := range b {
		if addr, err := netip.ParseAddr(bind); err == nil {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs
}

// BeyondThisHost reports whether it listens on the host's own networks.
func (b Bind) BeyondThisHost() bool {
	return b.Has(BindLAN) || b.Has(BindAny) || slices.ContainsFunc(b.Addrs(), func(addr netip.Addr) bool { return !addr.IsLoopback() })
}

// Binds returns the binds of all ports together.
func (c *Config) Binds() Bind { return slices.Concat(c.Bridge.Bind, c.Control.Bind) }

// Number returns the port, which Load has checked, as sockets take it.
func (p Port) Number() uint16 { return uint16(p) } //nolint:gosec // See above.

// Default returns the settings of a gateway that has no config.
func Default(home Home) Config {
	host, _ := os.Hostname()
	return Config{
		Home:       home,
		Bridge:     Bridge{Port: 18790, Bind: Bind{BindLAN}, Name: cmp.Or(strings.TrimSuffix(host, ".local"), "nodegate")},
		OpenClaw:   Switch{Enabled: true},
		Discovery:  Discovery{MDNS: Switch{Enabled: true}, WideArea: WideArea{Port: 53}},
		Control:    Control{Port: 18788, Bind: Bind{BindLoopback}, TLS: TLS{Enabled: new(false)}, Audience: "nodegate"},
		CanvasHost: CanvasHost{Enabled: true, Port: 18793, Root: Path(home.Path("canvas"))},
		Agent:      Agent{TimeoutSeconds: 600, ContextTokens: 100_000, MaxTokens: 8192},
		Tailnet:    Tailnet{Hostname: "nodegate"},
		Limits:     Limits{NodeRate: 1000, StoredMiB: 4096, ReserveMiB: 256},
		Readings:   Readings{KeepDays: 400, MaxMiB: 1024},
		MQTT:       MQTT{Prefix: "nodegate", HomeAssistant: true},
	}
}

// Resolve makes a path absolute, as from the folder base.
func (p Path) Resolve(base string) (Path, error) {
	path, err := statedir.Resolve(string(p), base)
	return Path(path), err
}
