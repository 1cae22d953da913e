package config

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
)

// A checked value can tell whether it makes sense.
type checked interface{ Check() error }

// Check refuses what is no port.
func (p Port) Check() error {
	if p < 0 || p > 65535 {
		return fmt.Errorf("must be a port from 0 to 65535, not %d", p)
	}
	return nil
}

// Check refuses unknown words.
func (b Bind) Check() error {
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
	if within, err := filepath.Rel(string(c.CanvasHost.Root), string(c.Home)); c.CanvasHost.Enabled && (c.CanvasHost.Root == "" || err == nil && filepath.IsLocal(within)) {
		return errors.New("canvasHost.root must be a folder that does not hold the state folder, or nodes could read its keys")
	}
	return errors.Join(c.Bridge.TLS.pair("bridge.tls"), c.Control.check(), c.Agent.check(), c.MQTT.check(), c.checkSecrets())
}

var variableUse = regexp.MustCompile(`^\s*\$\{\w+\}\s*$`)

// checkSecrets refuses ${NAME}, which would itself become the secret.
func (c *Config) checkSecrets() error {
	for _, secret := range []struct{ key, value string }{
		{"agent.apiKey", c.Agent.APIKey},
		{"control.jwtSecret", c.Control.JWTSecret},
		{"mqtt.password", c.MQTT.Password},
		{"tailnet.authKey", c.Tailnet.AuthKey},
		{"talk.apiKey", c.Talk.APIKey},
	} {
		if variableUse.MatchString(secret.value) {
			return fmt.Errorf("%s is %q, but variables are not filled in: write the secret itself, or put it in %s",
				secret.key, secret.value, Variable(secret.key))
		}
	}
	return nil
}

func (t TLS) pair(key string) error {
	if (t.CertPath == "") != (t.KeyPath == "") {
		return fmt.Errorf("%[1]s.certPath and %[1]s.keyPath must be set together", key)
	}
	return nil
}

// Check refuses what is less than 1, or too much for a duration.
func (c Count) Check() error {
	if c < 1 || c > 100_000_000 {
		return fmt.Errorf("must be from 1 to 100000000, not %d", c)
	}
	return nil
}

// Check refuses what phones cannot read.
func (c Color) Check() error {
	if !regexp.MustCompile(`^(#?[0-9a-fA-F]{6})?$`).MatchString(string(c)) {
		return errors.New("must be six hex digits, such as #4F7A9A")
	}
	return nil
}

// Check refuses patterns of the wrong form.
func (r Rules) Check() error { return pattern.Rules(r).Check() }

// Check refuses unknown providers.
func (p Provider) Check() error {
	if !slices.Contains([]Provider{"", ProviderAnthropic, ProviderOpenAI, ProviderOpenClaw, ProviderCommand}, p) {
		return fmt.Errorf("must be anthropic, openai, openclaw or command, not %q", p)
	}
	return nil
}

func (c Control) check() error {
	for _, origin := range c.AllowedOrigins {
		if parsed, err := url.Parse(origin); err != nil || parsed.Host == "" || strings.Trim(parsed.Path, "/") != "" || strings.Contains(origin, "*") {
			return fmt.Errorf("control.allowedOrigins must hold origins such as https://app.example:8443, not %q", origin)
		}
	}
	switch {
	case c.Bind.BeyondThisHost() && c.TLS.Mode() != TLSRequired:
		return errors.New("control.bind reaches beyond loopback and the tailnet, so it needs control.tls.enabled")
	case c.JWTSecret != "" && len(c.JWTSecret) < 16:
		return errors.New("control.jwtSecret could be guessed: give it at least 16 characters, or leave it out for a random one")
	case c.Audience == "":
		return errors.New("control.audience must not be empty")
	}
	return c.TLS.pair("control.tls")
}

func (a Agent) check() error {
	base, err := url.Parse(a.BaseURL)
	switch _, agentID, _ := strings.Cut(strings.Replace(a.Model, ":", "/", 1), "/"); {
	case a.BaseURL != "" && (err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https"):
		return errors.New("agent.baseUrl must begin with http:// or https://")
	case a.Provider == ProviderCommand && (len(a.Command) == 0 || a.Command[0] == ""):
		return errors.New("agent.command must name a program")
	case (a.Provider == ProviderAnthropic || a.Provider == ProviderOpenAI) && a.Model == "":
		return errors.New("agent.model must name a model")
	case a.Provider == ProviderOpenClaw && a.Restricted && (agentID == "" || agentID == "default"):
		return errors.New(`agent.restricted needs agent.model to name a restricted agent, such as "openclaw/devices"`)
	}
	return nil
}
