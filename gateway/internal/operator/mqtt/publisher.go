package mqtt

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"go.uber.org/zap"
)

const (
	// reviewInterval is for what the link is not told of: readings that were erased or have expired.
	reviewInterval = time.Minute
	// saveDelay gathers new entities into one write to the database.
	saveDelay = 2 * time.Second
	// subscribeTime is what Home Assistant gets to subscribe to a new event, which is not retained.
	subscribeTime = time.Second
)

// publisher keeps the devices, and tells the broker of them. All of it belongs to the
// goroutine in run, but for receive.
type publisher struct {
	*Link
	conn   *connection
	mirror *mirror
	// birth is raised when Home Assistant has started.
	birth signal

	devices  map[string]*device // by serial
	serialOf map[string]string  // of the devices, by node id
	// remembered has the stored entities, until the first review has used them.
	remembered map[string][]remembered
	// firstEvents wait for subscribeTime.
	firstEvents []firstEvent
	// These are nil while nothing waits for them.
	saveDue, eventsDue, greetDue <-chan time.Time
	// hasSwept asks for another survey, since a broker drops a part of a large one.
	hasSwept bool
}

type firstEvent struct {
	*message
	due time.Time
}

func newPublisher(link *Link, conn *connection) *publisher {
	return &publisher{
		Link: link, conn: conn, mirror: newMirror(conn, link.Log), birth: newSignal(),
		devices: map[string]*device{}, serialOf: map[string]string{},
	}
}

// receive takes a message that is no command. It never waits.
func (p *publisher) receive(m *message) {
	if m.Topic == birthTopic && string(m.Payload) == online {
		p.birth.raise()
	} else if p.conn.isOwnRetained(m) {
		p.mirror.notice(m, !strings.HasPrefix(m.Topic, p.conn.prefix+"/"))
	}
}

func (p *publisher) run(ctx context.Context) {
	if err := p.Store.Setting(rememberedKey, &p.remembered); err != nil {
		p.Log.Warn("mqtt: entities return only with their next reading", zap.Error(err))
	}
	p.reviewAll(ctx)
	p.remembered = nil
	reviews := time.NewTicker(reviewInterval)
	defer reviews.Stop()
	for ctx.Err() == nil {
		select {
		case <-p.conn.up:
			p.greet(ctx)
		case <-p.greetDue:
			p.greet(ctx)
		case <-p.birth:
			p.showAgain(ctx)
		case <-p.inbox.hasReadings:
			p.takeReadings(ctx)
		case <-p.inbox.hasChanges:
			p.takeChanges(ctx)
		case <-p.inbox.reviewAll:
			p.reviewAll(ctx)
		case <-reviews.C:
			p.reviewUntold(ctx)
			if p.hasSwept && p.mirror.isLive {
				p.hasSwept = p.mirror.survey(ctx) != nil
			}
		case <-p.mirror.hasFound:
			p.sweep(ctx)
		case <-p.eventsDue:
			p.sendFirstEvents(ctx)
		case <-p.saveDue:
			p.save()
		case <-ctx.Done():
		}
	}
	p.leave(context.WithoutCancel(ctx))
}

// greet subscribes on a new connection and tells it everything. Only then is the gateway
// online, so that whoever waits for that finds true states and can send commands.
func (p *publisher) greet(ctx context.Context) {
	p.mirror.isLive, p.greetDue = false, nil
	if p.conn.manager.Load() == nil {
		return
	}
	if !p.conn.pulse.isPrompt() {
		p.greetDue = time.After(20 * time.Millisecond)
		return
	}
	err := p.conn.subscribe(ctx, commandSubscriptions(p.conn.topics)...)
	if err != nil {
		p.greetLater("subscribe to "+p.conn.under("#"), err)
		return
	}
	// The link works without these, so a broker may refuse them.
	_ = p.mirror.survey(ctx)
	_ = p.conn.subscribe(ctx, paho.SubscribeOptions{Topic: birthTopic, RetainHandling: noReplay})

	p.mirror.isLive = true
	p.showAgain(ctx)
	status := p.conn.retained(p.conn.under(levelStatus), online)
	status.QoS = 1 // At QoS 0 a broker does not say that it forbids the topic.
	if err := p.conn.send(ctx, status); err != nil {
		p.greetLater("publish retained messages under "+p.conn.prefix, err)
		return
	}
	p.conn.health.succeed()
}

// greetLater reports only a refusal, since a lost connection reports itself.
func (p *publisher) greetLater(what string, err error) {
	p.mirror.isLive, p.greetDue = false, time.After(maxRetryDelay)
	if errors.Is(err, errRefused) {
		p.conn.health.fail(fmt.Errorf("cannot %s: %w; check its access rules", what, err))
	}
}

// leave says offline, since a clean end has no will. Topics under a prefix that is given up are cleared.
func (p *publisher) leave(ctx context.Context) {
	last := offline
	if p.settings.Load().prefix != p.conn.prefix {
		last = ""
		for serial := range p.devices {
			p.mirror.match(ctx, serial, nil)
		}
	}
	status := p.conn.retained(p.conn.under(levelStatus), last)
	status.QoS = 1 // Closing before the broker has read everything could lose it.
	ctx, cancel := context.WithTimeout(ctx, farewellTime)
	defer cancel()
	_ = p.conn.send(ctx, status) // Without a connection, the will has said it.
	if p.saveDue != nil {
		p.save()
	}
}

func (p *publisher) showAgain(ctx context.Context) {
	p.mirror.restart()
	for _, d := range p.devices {
		p.show(ctx, d)
	}
	p.sweep(ctx)
}

// show publishes whatever of a device's retained topics has changed.
func (p *publisher) show(ctx context.Context, d *device) {
	if !p.mirror.isLive {
		return
	}
	wanted := map[string]string{p.conn.under(d.level, levelStatus): offline}
	if d.online {
		wanted[p.conn.under(d.level, levelStatus)] = online
	}
	for name, s := range d.series {
		wanted[p.conn.under(d.level, levelReading, escape(name))] = s.value
	}
	if p.settings.Load().homeAssistant {
		topic := p.conn.config(d.id())
		wanted[topic] = p.mirror.announce(ctx, d.node.Serial, topic, d.announcement(p.conn.topics))
		for _, e := range d.entities {
			if !e.isEvent {
				wanted[p.conn.under(d.level, e.levels())] = e.value
			}
		}
	}
	p.mirror.match(ctx, d.node.Serial, wanted)
}

func (p *publisher) sweep(ctx context.Context) {
	if !p.mirror.isLive { // The devices' topics are not all held now. The next connection looks again.
		return
	}
	outdated, cleared := p.mirror.sweep(ctx)
	p.hasSwept = p.hasSwept || cleared
	for _, serial := range outdated {
		if d := p.devices[serial]; d != nil {
			p.show(ctx, d)
		}
	}
}

func (p *publisher) saveSoon() {
	if p.saveDue == nil {
		p.saveDue = time.After(saveDelay)
	}
}

func (p *publisher) save() {
	p.saveDue = nil
	all := map[string][]remembered{}
	for serial, d := range p.devices {
		if len(d.entities) > 0 {
			all[serial] = d.remember()
		}
	}
	if err := p.Store.SetSetting(rememberedKey, all); err != nil {
		p.Log.Warn("mqtt: after a restart, new entities return only with their next reading", zap.Error(err))
	}
}
