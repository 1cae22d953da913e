package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// MQTT is the link to the user's broker, which is off without a URL.
type MQTT struct {
	URL      BrokerURL `json:"url"`
	Username string    `json:"username"`
	Password string    `json:"password"`
	// CAPath has the certificates that vouch for the broker, in place of the system's.
	CAPath        Path        `json:"caPath"`
	Prefix        TopicPrefix `json:"prefix"`
	HomeAssistant bool        `json:"homeAssistant"`
	// Publish has node:reading patterns, and MayCall node:command patterns.
	Publish Rules `json:"publish"`
	MayCall Rules `json:"mayCall"`
}

// Published returns Publish, and as node:NAME each pattern that is spelled
// node:readings.NAME, as those of agents and tokens are.
func (m MQTT) Published() Rules {
	rules := slices.Clone(m.Publish)
	for _, rule := range m.Publish {
		split := strings.LastIndex(rule, ":") + 1
		if name, found := strings.CutPrefix(rule[split:], "readings."); found && name != "" {
			rules = append(rules, rule[:split]+name)
		}
	}
	return rules
}

// BrokerURL is where an MQTT broker listens. It may hold a password, so no error repeats it.
type BrokerURL string

var brokerPorts = map[string]string{"mqtt": "1883", "mqtts": "8883", "ws": "80", "wss": "443"}

// Parse returns the URL, with the scheme's port if it names none.
func (b BrokerURL) Parse() (*url.URL, error) {
	parsed, err := url.Parse(string(b))
	// An @ after the host means that a character of the password has ended the host early.
	if err != nil || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
		return nil, errors.New("is not a URL such as mqtt://broker.local:1883; a password with special characters belongs in mqtt.password")
	}
	port, known := brokerPorts[parsed.Scheme]
	if !known || parsed.Hostname() == "" {
		return nil, errors.New("must begin with mqtt://, mqtts://, ws:// or wss:// and a host, as in mqtt://broker.local:1883")
	}
	if parsed.Port() == "" {
		parsed.Host = net.JoinHostPort(parsed.Hostname(), port)
	}
	return parsed, nil
}

// Check refuses what Parse does, unless it is empty.
func (b BrokerURL) Check() error {
	if b == "" {
		return nil
	}
	_, err := b.Parse()
	return err
}

// TopicPrefix is the first levels of the gateway's MQTT topics.
type TopicPrefix string

var topicPrefix = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[\pL\pM\pN_.-]+(/[\pL\pM\pN_.-]+)*$`) // Compiling it at every start would cost too much.
})

// Check refuses wildcards, empty levels, and the topics of Home Assistant itself.
func (p TopicPrefix) Check() error {
	if len(p) > 128 || !topicPrefix().MatchString(string(p)) {
		return fmt.Errorf(`must be up to 128 letters, digits, "_", "." and "-", with "/" between levels, not %.140q`, p)
	}
	if first, _, _ := strings.Cut(string(p), "/"); first == "homeassistant" {
		return errors.New("must not begin with homeassistant, which Home Assistant uses itself: leave it out, and discovery works")
	}
	return nil
}

func (m MQTT) check() error {
	if broker, err := m.URL.Parse(); err == nil && m.CAPath != "" && broker.Scheme != "mqtts" && broker.Scheme != "wss" {
		return errors.New("mqtt.caPath is set, but mqtt.url is not encrypted: begin it with mqtts:// or wss://")
	}
	return nil
}
