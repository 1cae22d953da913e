// Package config reads the gateway's settings. Flags beat variables, which
// beat config.json, which beats the defaults.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/frames"
)

// Config is all settings. A field's key is the path of its JSON names.
type Config struct {
	Home Home `json:"-"`

	Bridge    Bridge    `json:"bridge"`
	Discovery Discovery `json:"discovery"`
	Tailnet   Tailnet   `json:"tailnet"`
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
func (c *Config) Binds() Bind { return c.Bridge.Bind }

// Number returns the port, which Load has checked, as sockets take it.
func (p Port) Number() uint16 { return uint16(p) } //nolint:gosec // See above.

// Default returns the settings of a gateway that has no config.
func Default(home Home) Config {
	host, _ := os.Hostname()
	return Config{
		Home:      home,
		Bridge:    Bridge{Port: frames.DefaultPort, Bind: Bind{BindLAN}, Name: cmp.Or(strings.TrimSuffix(host, ".local"), "nodegate")},
		Discovery: Discovery{MDNS: Switch{Enabled: true}, WideArea: WideArea{Port: 53}},
		Tailnet:   Tailnet{Hostname: "nodegate"},
	}
}

// A checked value can tell whether it makes sense.
type checked interface{ check() error }

func (p Port) check() error {
	if p < 0 || p > 65535 {
		return fmt.Errorf("must be a port from 0 to 65535, not %d", p)
	}
	return nil
}

func (b Bind) check() error {
	words := []string{BindLAN, BindAny, BindLoopback, BindTailnet, BindTsnet}
	if len(b) == 0 {
		return errors.New("must not be empty")
	}
	for _, bind := range b {
		if _, err := netip.ParseAddr(bind); err != nil && !slices.Contains(words, bind) {
			return fmt.Errorf("must be %s or an IP address, not %q", strings.Join(words, ", "), bind)
		}
	}
	return nil
}

// check finds what is wrong between settings.
func (c *Config) check() error {
	if strings.TrimSpace(c.Bridge.Name) == "" {
		return errors.New("bridge.name must not be blank")
	}
	return c.Bridge.TLS.pair("bridge.tls")
}

func (t TLS) pair(key string) error {
	if (t.CertPath == "") != (t.KeyPath == "") {
		return fmt.Errorf("%[1]s.certPath and %[1]s.keyPath must be set together", key)
	}
	return nil
}

// Resolve makes a path absolute, as from the folder base.
func (p Path) Resolve(base string) (Path, error) {
	path := string(p)
	if rest, ok := strings.CutPrefix(path, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
		home, err := os.UserHomeDir()
		return Path(filepath.Join(home, rest)), err
	}
	if path != "" && !filepath.IsAbs(path) {
		return Path(filepath.Join(base, path)), nil
	}
	return p, nil
}
