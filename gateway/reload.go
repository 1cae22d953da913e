package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/rules"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

// reloadable are the settings that apply without a restart. withReloadable and
// apply must agree with it.
var reloadable = pattern.Globs{"bridge.commands.deny", "bridge.methods.deny", "agent.*", "limits.*", "readings.*", "mqtt.*", "rules"}

func withReloadable(running, file config.Config) config.Config {
	running.Bridge.Commands, running.Bridge.Methods = file.Bridge.Commands, file.Bridge.Methods
	running.Agent, running.Limits, running.Readings = file.Agent, file.Limits, file.Readings
	running.Rules, running.MQTT = file.Rules, file.MQTT
	return running
}

// running is the settings that are in effect.
type running struct {
	mu       sync.Mutex
	settings config.Config
}

func policyOf(settings config.Config) fleet.Policy {
	return fleet.Policy{
		Denied: settings.Bridge.Commands.Deny, MayCall: pattern.Rules(settings.Agent.MayCall), NodeRate: int(settings.Limits.NodeRate),
	}
}

func readingsPolicyOf(settings config.Readings) readings.Policy {
	const day, longest = 24 * time.Hour, 200 * 365
	return readings.Policy{
		KeepFor: time.Duration(min(settings.KeepDays, longest)) * day, MaxBytes: settings.MaxMiB.MiB(),
		Ignore: pattern.Rules(settings.Ignore), Keep: pattern.Rules(settings.Keep),
	}
}

func rulesOf(settings config.Config) ([]*rules.Rule, error) {
	parsed, err := rules.Parse(settings.Rules)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.SourceOf("rules"), err)
	}
	return parsed, nil
}

// warnings say which rules and MQTT patterns would not work as things are.
func (g *gateway) warnings() []string { return slices.Concat(g.rules.Warnings(), g.mqtt.Warnings()) }

func (g *gateway) logWarnings() []string {
	warnings := g.warnings()
	for _, warning := range warnings {
		g.log.Warn(warning)
	}
	return warnings
}

// apply gives the parts all reloadable settings but the agent's own and the rules.
func (g *gateway) apply(settings config.Config) {
	g.fleet.SetPolicy(policyOf(settings))
	g.readings.SetPolicy(readingsPolicyOf(settings.Readings))
	g.methods.Deny(settings.Bridge.Methods.Deny)
	g.chat.SetStoredLimit(settings.Limits.StoredMiB.MiB())
	g.disk.SetReserve(settings.Limits.ReserveMiB.MiB())
	for _, warning := range access.Unmatched(g.registry, pattern.Rules(settings.Agent.MayCall)) {
		g.log.Warn("agent.mayCall: " + warning)
	}
	g.mqtt.Set(settings)
}

// changes returns the file's settings, and the keys in which they differ from what runs.
func (r *running) changes() (file config.Config, keys api.Reloaded, err error) {
	file, err = r.settings.Reread()
	if err != nil {
		return file, keys, err
	}
	for _, key := range config.Differences(r.settings, file) {
		if reloadable.Matches(key) {
			keys.Applied = append(keys.Applied, key)
		} else {
			keys.NeedRestart = append(keys.NeedRestart, key)
		}
	}
	return file, keys, nil
}

// reload drops no connection, and with a bad file changes nothing.
func (g *gateway) reload(caller access.Principal) (api.Reloaded, error) {
	g.running.mu.Lock()
	defer g.running.mu.Unlock()
	file, keys, err := g.running.changes()
	var ruleList []*rules.Rule
	if err == nil {
		ruleList, err = rulesOf(file)
	}
	if err != nil {
		return api.Reloaded{}, fault.Invalid("nothing was reloaded: %v", err)
	}
	g.running.settings = withReloadable(g.running.settings, file)
	g.rules.Set(ruleList) // Before the fleet reviews its calls, so that a removed rule's are given up.
	g.apply(file)
	if slices.ContainsFunc(keys.Applied, func(key string) bool { return strings.HasPrefix(key, "agent.") && key != "agent.mayCall" }) {
		g.chat.SetAgent(agent.New(file.Agent))
	}
	keys.Warnings = g.logWarnings()
	message := fmt.Sprintf("%s reloaded the settings; changed: %s", caller, cmp.Or(strings.Join(keys.Applied, ", "), "nothing"))
	if keys.NeedRestart != nil {
		message += "; these need a restart: " + strings.Join(keys.NeedRestart, ", ")
	}
	g.trail.Record(audit.Event{Kind: audit.KindChanged, Actor: caller.Key(), Via: caller.Via(), Message: message})
	return keys, nil
}

// Status fails while the file differs from what runs, and else says nothing.
func (r *running) Status() (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	file, keys, err := r.changes()
	if slices.Contains(keys.Applied, "rules") {
		_, err = rulesOf(file)
	}
	var steps []string
	if keys.Applied != nil {
		steps = append(steps, `"nodegate reload" applies `+strings.Join(keys.Applied, ", "))
	}
	if keys.NeedRestart != nil {
		steps = append(steps, "a restart applies "+strings.Join(keys.NeedRestart, ", "))
	}
	switch {
	case errors.Is(err, config.ErrNoFile):
	case err != nil:
		return "", fmt.Errorf("the earlier settings run, and the next start would fail: %w", err)
	case steps != nil:
		return "", fmt.Errorf("config.json differs from what runs: %s", strings.Join(steps, ", and "))
	}
	return "", nil
}
