package mqtt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"go.uber.org/zap"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/pairing"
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
			p.reviewAll(ctx)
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

func (p *publisher) takeChanges(ctx context.Context) {
	var nodes []*pairing.Node
	for id := range p.inbox.takeChanges() {
		if d := p.devices[p.serialOf[id]]; d != nil {
			nodes = append(nodes, d.node)
		}
		if node := p.Registry.Node(id); node != nil {
			nodes = append(nodes, node)
		}
	}
	p.refresh(ctx, nodes)
}

func (p *publisher) reviewAll(ctx context.Context) {
	var nodes []*pairing.Node
	for _, d := range p.devices {
		d.needsReading = true
		nodes = append(nodes, d.node)
	}
	for _, node := range p.Registry.Nodes() {
		if p.devices[node.Serial] == nil {
			nodes = append(nodes, node)
		}
	}
	p.refresh(ctx, nodes)
}

// refresh brings the devices of some pairings up to date, and shows them.
func (p *publisher) refresh(ctx context.Context, nodes []*pairing.Node) {
	s := p.settings.Load()
	reviewed, unread := map[string]*device{}, map[string]*device{}
	bySerial := sync.OnceValue(p.nodesBySerial)
	for _, earlier := range nodes {
		serial, node := earlier.Serial, earlier.Current()
		if node == nil { // It is revoked, or replaced by a device with another id.
			node = bySerial()[serial]
		}
		if d := p.devices[serial]; d != nil && p.serialOf[d.node.NodeID] == serial {
			delete(p.serialOf, d.node.NodeID)
		}
		if node == nil || !s.covers(node) {
			p.remove(ctx, serial)
			delete(reviewed, serial)
			continue
		}
		d := p.review(node, s)
		reviewed[serial] = d
		if d.needsReading {
			unread[serial] = d
		}
	}
	p.conn.health.countDevices(len(p.devices))
	p.reread(unread, s)
	for _, d := range reviewed {
		p.show(ctx, d)
	}
}

func (p *publisher) nodesBySerial() map[string]*pairing.Node {
	nodes := map[string]*pairing.Node{}
	for _, node := range p.Registry.Nodes() {
		nodes[node.Serial] = node
	}
	return nodes
}

func (p *publisher) remove(ctx context.Context, serial string) {
	if p.devices[serial] != nil {
		delete(p.devices, serial)
		p.mirror.match(ctx, serial, nil)
		p.saveSoon()
	}
}

// review makes or updates the device of a node.
func (p *publisher) review(node *pairing.Node, s *settings) *device {
	d := p.devices[node.Serial]
	if d == nil {
		d = newDevice(node)
		d.recall(p.remembered[node.Serial])
		p.devices[node.Serial] = d
	}
	d.needsReading = d.needsReading || !sameNames(d.node, node)
	p.serialOf[node.NodeID] = node.Serial
	d.node, d.level, d.online = node, levelOf(p.Registry, node), p.Fleet.LinkOf(node) != nil
	d.commands = nil
	for _, name := range p.Fleet.Invokable(node) {
		if len(d.commands) < maxCommands && len(name) <= maxCommandName && s.broker.Invoking(node, name).MayInvoke(node, name, nil) == nil {
			d.commands = append(d.commands, commands.On(node, name))
		}
	}

	return d
}

// sameNames reports whether the same patterns cover two versions of a node.
func sameNames(a, b *pairing.Node) bool {
	return a.NodeID == b.NodeID && a.Alias == b.Alias && slices.Equal(a.Tags, b.Tags)
}

// reread takes in the newest stored readings of devices, by serial, and forgets those that
// are erased or no longer covered.
func (p *publisher) reread(devices map[string]*device, s *settings) {
	if len(devices) == 0 {
		return
	}
	owner := "" // Each question waits for the disk, so several devices share one about all.
	if len(devices) == 1 {
		owner = slices.Collect(maps.Keys(devices))[0]
	}
	began, stored := time.Now(), map[*series]bool{}
	err := p.Readings.EachLatest(owner, func(serial string, row readings.Row) error {
		d := devices[serial]
		if d == nil || !s.publish.Cover(d.node.AnswersTo, row.Name) {
			return nil
		}
		// One that is known came through the inbox, and so will its successors.
		if known := d.series[row.Name]; known == nil || known.at.IsZero() {
			p.apply(d, row.Name, row.Value, time.UnixMilli(row.At))
		}
		stored[d.series[row.Name]] = true
		return nil
	})
	if err == nil { // While the store fails, what it lacks was not erased.
		_, err = p.Readings.Status()
	}
	for _, d := range devices {
		d.needsReading = false
		forgotten := d.forget(func(name string, known *series) bool {
			isErased := err == nil && !stored[known] && known.at.Before(began) && !s.unstored.Cover(d.node.AnswersTo, name)
			return isErased || !s.publish.Cover(d.node.AnswersTo, name)
		})
		if forgotten {
			p.saveSoon()
		}
	}
}

func (p *publisher) apply(d *device, name string, value []byte, at time.Time) (done effect, taken bool) {
	wasFull := d.isFull
	done, taken = d.apply(name, value, at)
	if done.reshaped {
		p.saveSoon()
	}
	if d.isFull && !wasFull && p.settings.Load().homeAssistant {
		p.Log.Warn(fmt.Sprintf("mqtt: the readings of %.80q make over %d entities, so Home Assistant gets no more of them: narrow mqtt.publish",
			d.node.Label(), maxEntities))
	}
	return done, taken
}

func (p *publisher) takeReadings(ctx context.Context) {
	waiting := p.inbox.takeParcel()
	if waiting == nil {
		return
	}
	d := p.devices[waiting.node.Serial]
	if d == nil || d.node != d.node.Current() {
		p.refresh(ctx, []*pairing.Node{waiting.node})
		d = p.devices[waiting.node.Serial]
	}
	if d == nil {
		return
	}
	for _, reading := range waiting.arrivals() {
		if p.settings.Load().publish.Cover(d.node.AnswersTo, reading.Name) {
			p.publishReading(ctx, d, reading)
		}
	}
}

func (p *publisher) publishReading(ctx context.Context, d *device, reading arrival) {
	done, taken := p.apply(d, reading.Name, reading.Value, reading.At)
	if !taken || !p.mirror.isLive {
		return
	}
	topic := p.conn.under(d.level, levelReading, escape(reading.Name))
	happensNow := done.isEvent && reading.isFresh()
	if happensNow {
		p.mirror.send(ctx, &message{Topic: topic, Payload: reading.Value})
	} else if !done.isEvent {
		p.mirror.hold(ctx, d.node.Serial, topic, d.series[reading.Name].value)
	}
	if !p.settings.Load().homeAssistant {
		return
	}
	if done.reshaped { // That sends the new states too.
		p.show(ctx, d)
	}
	for _, e := range done.touched {
		topic := p.conn.under(d.level, e.levels())
		if happensNow {
			p.sendEvent(ctx, &message{Topic: topic, Payload: fmt.Appendf(nil, `{"event_type":%q}`, e.eventType())}, done.reshaped)
		} else if !e.isEvent && !done.reshaped {
			p.mirror.hold(ctx, d.node.Serial, topic, e.value)
		}
	}
}

func (p *publisher) sendEvent(ctx context.Context, event *message, isFirst bool) {
	if !isFirst {
		p.mirror.send(ctx, event)
		return
	}
	p.firstEvents = append(p.firstEvents, firstEvent{event, time.Now().Add(subscribeTime)})
	if p.eventsDue == nil {
		p.eventsDue = time.After(subscribeTime)
	}
}

func (p *publisher) sendFirstEvents(ctx context.Context) {
	for len(p.firstEvents) > 0 {
		event := p.firstEvents[0]
		if wait := time.Until(event.due); wait > 0 {
			p.eventsDue = time.After(wait)
			return
		}
		if time.Since(event.due) < maxDelay {
			p.mirror.send(ctx, event.message)
		}
		p.firstEvents = p.firstEvents[1:]
	}
	p.firstEvents, p.eventsDue = nil, nil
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
