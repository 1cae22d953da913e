package mqtt

import (
	"fmt"
	"slices"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/pairing"
)

// Warnings say which patterns of mqtt.publish and mqtt.mayCall have no effect as things are.
func (l *Link) Warnings() (warnings []string) {
	s := l.settings.Load()
	if s.url == "" {
		return nil
	}
	for _, warning := range access.Unmatched(l.Registry, s.publish) {
		warnings = append(warnings, "mqtt.publish: "+warning)
	}
	for _, warning := range access.Unmatched(l.Registry, s.mayCall) {
		warnings = append(warnings, "mqtt.mayCall: "+warning)
	}
	nodes := l.Registry.Nodes()
	for _, written := range s.mayCall {
		if cause := l.whyIdle(s.broker, pattern.Rules{written}, nodes); cause != "" {
			warnings = append(warnings, fmt.Sprintf("mqtt.mayCall: %.160q allows nothing, since %s", written, cause))
		}
	}
	return warnings
}

// whyIdle returns why one pattern lets no command run. It is empty if one can, and also
// if the pattern names no node, which has a warning of its own.
func (l *Link) whyIdle(broker *access.Broker, one pattern.Rules, nodes []*pairing.Node) string {
	var named, declared, granted bool
	for _, node := range nodes {
		if !one.Mention(node.AnswersTo) {
			continue
		}
		covered := func(command string) bool { return one.Cover(node.AnswersTo, command) }
		named, declared = true, declared || slices.ContainsFunc(node.Commands, covered)
		for _, command := range l.Fleet.Invokable(node) {
			if !covered(command) {
				continue
			}
			granted = true
			if broker.Invoking(node, command).IsAllowed(node, command) {
				return ""
			}
		}
	}
	switch {
	case granted:
		return "a wildcard covers no dangerous command: spell out its name"
	case declared:
		return `the command is not granted, or bridge.commands.deny matches it: see "nodegate nodes describe"`
	case named:
		return `no node that it names declares such a command: see "nodegate nodes describe"`
	}
	return ""
}
