// Package mqtt makes the gateway a client of the user's broker, and its nodes devices of
// Home Assistant.
//
// The rest of the gateway only ever writes to an inbox, which is bounded and never waits.
// One goroutine, the publisher, takes from it, keeps the devices, and brings the broker's
// retained topics in line with them. Commands go from the connection to the operator's
// operations, like those of any other interface.
package mqtt

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/operator/control"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/pairing"
)

// Options are what a Link works on.
type Options struct {
	Registry *pairing.Registry
	Fleet    *fleet.Fleet
	Readings *readings.Keeper
	Store    Store
	Log      *zap.Logger
}

// Store keeps a value across restarts.
type Store interface {
	Setting(key string, into any) error
	SetSetting(key string, value any) error
}

// Link is the gateway's side of MQTT. It is safe for concurrent use, and needs Set and Run.
type Link struct {
	Options
	inbox    *inbox
	settings atomic.Pointer[settings]
	// health is nil while the link is off.
	health atomic.Pointer[health]
	// redial tells Run that the settings of the connection have changed.
	redial signal
}

// settings is one version of what the operator has set.
type settings struct {
	dialing
	homeAssistant    bool
	publish, mayCall pattern.Rules
	// unstored covers the readings that the gateway passes on but does not store.
	unstored pattern.Rules
	broker   *access.Broker
}

// dialing is the settings whose change takes a new connection.
type dialing struct {
	url                config.BrokerURL
	username, password string
	caPath             string
	prefix             string
}

func (s *settings) covers(node *pairing.Node) bool {
	return s.publish.Mention(node.AnswersTo) || s.mayCall.Mention(node.AnswersTo)
}

// New returns a Link that is off.
func New(options Options) *Link {
	l := &Link{Options: options, inbox: newInbox(), redial: newSignal()}
	l.settings.Store(&settings{broker: access.NewBroker(nil)})
	return l
}

// Set applies the settings from now on. It never waits for the broker.
// Calls must not overlap.
func (l *Link) Set(all config.Config) {
	chosen, before := all.MQTT, l.settings.Load()
	next := &settings{
		dialing: dialing{
			url: chosen.URL, username: chosen.Username, password: chosen.Password,
			caPath: string(chosen.CAPath), prefix: string(chosen.Prefix),
		},
		homeAssistant: chosen.HomeAssistant,
		publish:       pattern.Rules(chosen.Published()),
		mayCall:       pattern.Rules(chosen.MayCall),
		unstored:      pattern.Rules(all.Readings.Ignore),
		broker:        before.broker,
	}
	if !slices.Equal(next.mayCall, before.mayCall) {
		next.broker = access.NewBroker(next.mayCall)
		defer before.broker.Retire()
	}
	l.settings.Store(next)
	if next.dialing != before.dialing {
		l.redial.raise()
	}
	if next.url != "" {
		l.inbox.reviewAll.raise()
	}
}

// Run keeps the link up until ctx ends.
func (l *Link) Run(ctx context.Context, operations *control.Control) {
	for ctx.Err() == nil {
		current := l.settings.Load().dialing
		serving, stop := context.WithCancel(ctx)
		var running sync.WaitGroup
		if current.url != "" {
			running.Go(func() { l.serve(serving, current, operations) })
		}
		for ctx.Err() == nil && l.settings.Load().dialing == current {
			select {
			case <-l.redial:
			case <-ctx.Done():
			}
		}
		stop()
		running.Wait()
		l.health.Store(nil)
	}
}

// serve runs the link under one version of the connection's settings.
func (l *Link) serve(ctx context.Context, to dialing, operations *control.Control) {
	broker, err := to.url.Parse()
	if err != nil {
		l.Log.Warn("mqtt.url " + err.Error())
		return
	}
	health := newHealth(l.Log, broker)
	l.health.Store(health)
	conn := newConnection(to, broker, health)
	publisher := newPublisher(l, conn)
	invoker := newInvoker(l, conn, operations)

	var running sync.WaitGroup
	defer running.Wait()
	hangUp, err := conn.open(ctx, func(message *message) {
		if !invoker.receive(ctx, message) {
			publisher.receive(message)
		}
	})
	if err != nil {
		health.fail(err)
		return
	}
	running.Go(func() { invoker.sendRefusals(ctx) })
	publisher.run(ctx)
	hangUp()
	invoker.running.Wait()
}

// Status fails while the broker cannot be used, and says nothing while the link is off.
func (l *Link) Status() (string, error) {
	if health := l.health.Load(); health != nil {
		detail, err := health.status()
		if warnings := l.Warnings(); len(warnings) > 0 {
			detail += "; WARNING: " + warnings[0]
			if len(warnings) > 1 {
				detail += fmt.Sprintf(`; "nodegate doctor" shows %d more`, len(warnings)-1)
			}
		}
		return detail, err
	}
	return "", nil
}

// Reading takes a new reading of any node. It never waits.
func (l *Link) Reading(reading readings.Reading) {
	if s := l.settings.Load(); s.url != "" && s.publish.Cover(reading.Node.AnswersTo, reading.Name) {
		l.inbox.addReading(reading)
	}
}

// Changed implements [pairing.Observer].
func (l *Link) Changed(nodeID string) {
	if l.settings.Load().url != "" {
		l.inbox.addChange(nodeID)
	}
}

// Vacated implements [pairing.Observer].
func (l *Link) Vacated(nodeID string) { l.Changed(nodeID) }

// Requested implements [pairing.Observer]. A request changes no device.
func (*Link) Requested(pairing.Request) {}

// Attached implements [fleet.Watcher].
func (l *Link) Attached(link *fleet.Link) { l.Changed(link.NodeID) }

// Detached implements [fleet.Watcher].
func (l *Link) Detached(link *fleet.Link) { l.Changed(link.NodeID) }

// signal wakes a goroutine. Any number of raises before it looks count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
