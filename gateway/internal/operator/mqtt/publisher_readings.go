package mqtt

import (
	"context"
	"fmt"
	"time"

	"github.com/nodegate/nodegate/pairing"
)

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
	reshaped := false
	for _, reading := range waiting.arrivals() {
		if p.settings.Load().publish.Cover(d.node.AnswersTo, reading.Name) && p.publishReading(ctx, d, reading) {
			reshaped = true
		}
	}
	if reshaped { // An announcement has all entities, so new ones that come together share one.
		p.show(ctx, d)
	}
}

// publishReading reports whether the device needs a new announcement.
func (p *publisher) publishReading(ctx context.Context, d *device, reading arrival) (reshaped bool) {
	done, taken := p.apply(d, reading.Name, reading.Value, reading.At)
	if !taken || !p.mirror.isLive {
		return false
	}
	topic := p.conn.under(d.level, levelReading, escape(reading.Name))
	happensNow := done.isEvent && reading.isFresh()
	if happensNow {
		p.mirror.send(ctx, &message{Topic: topic, Payload: reading.Value})
	} else if !done.isEvent {
		p.mirror.hold(ctx, d.node.Serial, topic, d.series[reading.Name].value)
	}
	if !p.settings.Load().homeAssistant {
		return false
	}
	for _, e := range done.touched {
		topic := p.conn.under(d.level, e.levels())
		if happensNow {
			p.sendEvent(ctx, &message{Topic: topic, Payload: fmt.Appendf(nil, `{"event_type":%q}`, e.eventType())}, done.reshaped)
		} else if !e.isEvent {
			p.mirror.hold(ctx, d.node.Serial, topic, e.value)
		}
	}
	return done.reshaped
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
