package access

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/pairing"
)

// Broker is whoever can publish to the MQTT broker, under one version of mqtt.mayCall.
type Broker struct {
	mayCall, spelledOut pattern.Rules
	retired             atomic.Bool
}

// NewBroker returns the Broker that may invoke what mayCall covers.
func NewBroker(mayCall pattern.Rules) *Broker {
	spelledOut := slices.DeleteFunc(slices.Clone(mayCall), func(written string) bool {
		return pattern.IsPattern(written[strings.LastIndexByte(written, ':')+1:])
	})
	return &Broker{mayCall: mayCall, spelledOut: spelledOut}
}

// Invoking returns the Principal for one command on a node. A dangerous command is
// covered only by the patterns that spell out its name.
func (b *Broker) Invoking(node *pairing.Node, command string) Principal {
	allow := b.mayCall
	if known := commands.Over(node, strings.TrimSpace(command)); known.Dangerous || known.RunsPrograms() {
		allow = b.spelledOut
	}
	return Principal{holder: b}.InvokeOnly(allow)
}

// Retire takes all rights from the Broker's Principals.
func (b *Broker) Retire() { b.retired.Store(true) }

func (*Broker) name() string { return "MQTT" }
func (*Broker) key() string  { return "mqtt" }

func (b *Broker) scopes() (pairing.Scopes, error) {
	if b.retired.Load() {
		return nil, fault.Forbidden("mqtt.mayCall has been changed").Because("retired")
	}
	return pairing.Scopes{pairing.ScopeExecute}, nil
}
