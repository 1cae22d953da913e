package mqtt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/eclipse/paho.golang/paho"
	"github.com/go-json-experiment/json"
	"go.uber.org/zap"
)

// maxFound bounds the broker's retained topics that wait to be checked.
const maxFound = 1 << 18

// mirror keeps the broker's retained topics in line with the devices. It learns from the
// broker itself what an earlier connection or an earlier run has left there.
type mirror struct {
	conn     *connection
	log      *zap.Logger
	hasFound signal

	// These belong to the publisher's goroutine.

	// isLive is set from the subscriptions until a message fails. Nothing is sent otherwise.
	isLive bool
	held   map[string]holding // by topic
	// topicsOf has the held topics of each serial.
	topicsOf map[string]map[string]bool
	// announced has, by discovery topic, the components that Home Assistant may know.
	announced   map[string]map[string]component
	warnedLarge bool

	mu sync.Mutex
	// found has the retained topics that may be nobody's, with the components of a discovery topic.
	found map[string]map[string]component
}

// holding is a retained topic that a device needs.
type holding struct{ serial, payload string }

func newMirror(conn *connection, log *zap.Logger) *mirror {
	return &mirror{
		conn: conn, log: log, hasFound: newSignal(),
		held: map[string]holding{}, topicsOf: map[string]map[string]bool{},
		announced: map[string]map[string]component{}, found: map[string]map[string]component{},
	}
}

// survey has the broker send the retained topics that may be ours, to notice.
func (m *mirror) survey(ctx context.Context) error {
	var subscriptions []paho.SubscribeOptions
	for _, filter := range []string{
		m.conn.config("+"), m.conn.under("+", levelStatus), m.conn.under("+", levelReading, "+"), m.conn.under("+", levelValue, "#"),
	} {
		subscriptions = append(subscriptions, paho.SubscribeOptions{Topic: filter, NoLocal: true})
	}
	return m.conn.subscribe(ctx, subscriptions...)
}

// notice takes one of our retained messages from the broker. It never waits.
func (m *mirror) notice(retained *message, isAnnouncement bool) {
	var old struct {
		Components map[string]struct {
			Platform string `json:"platform"`
		} `json:"components"`
	}
	var components map[string]component
	if isAnnouncement && json.Unmarshal(retained.Payload, &old) == nil {
		components = map[string]component{}
		for id, c := range old.Components {
			components[id] = component{Platform: c.Platform}
		}
	}
	m.suspect(retained.Topic, components)
}

func (m *mirror) suspect(topic string, components map[string]component) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.found) < maxFound && m.found[topic] == nil {
		m.found[topic] = components
		m.hasFound.raise()
	}
}

// restart forgets what has been sent, so that all is sent again. What no device then needs is swept.
func (m *mirror) restart() {
	for topic := range m.held {
		m.suspect(topic, nil)
	}
	clear(m.held)
	clear(m.topicsOf)
}

// sweep clears the found topics that no device needs, and reports whether there were any. It
// also returns the serials whose announcement on the broker had components that are gone.
func (m *mirror) sweep(ctx context.Context) (outdated []string, cleared bool) {
	m.mu.Lock()
	found := m.found
	m.found = map[string]map[string]component{}
	m.mu.Unlock()
	for topic, components := range found {
		holder, isHeld := m.held[topic]
		if !isHeld {
			m.clearTopic(ctx, topic)
			cleared = true
			continue
		}
		if known := m.announced[topic]; known != nil {
			before := len(known)
			maps.Copy(known, components)
			if len(known) > before {
				outdated = append(outdated, holder.serial)
			}
		}
	}
	return outdated, cleared
}

// announce publishes a device's discovery message, if that has changed.
func (m *mirror) announce(ctx context.Context, serial, topic string, a announcement) (payload string) {
	payload = a.String()
	// Home Assistant keeps an entity that is merely left out, so it is first told of each that has gone.
	present, farewell := map[string]component{}, maps.Clone(a.Components)
	for id, c := range a.Components {
		present[id] = component{Platform: c.Platform}
	}
	for id, c := range m.announced[topic] {
		if _, stays := present[id]; !stays {
			farewell[id] = c
		}
	}
	if len(farewell) > len(present) {
		a.Components = farewell
		m.hold(ctx, serial, topic, a.String())
	}
	if m.held[topic].payload != payload {
		m.hold(ctx, serial, topic, payload)
	}
	if m.isLive {
		m.announced[topic] = present
	}
	return payload
}

// match makes wanted the retained topics of a serial. An empty payload leaves what the broker has.
func (m *mirror) match(ctx context.Context, serial string, wanted map[string]string) {
	for topic := range m.topicsOf[serial] {
		// After a renaming, the topic may be another node's already.
		if _, stays := wanted[topic]; !stays && m.held[topic].serial == serial {
			m.clearTopic(ctx, topic)
		}
	}
	delete(m.topicsOf, serial)
	for topic, payload := range wanted {
		before, isHeld := m.held[topic]
		if isHeld && before != (holding{serial, payload}) || !isHeld && payload != "" {
			m.hold(ctx, serial, topic, payload)
		} else {
			m.note(serial, topic, payload)
		}
	}
}

// hold publishes a retained message of a serial.
func (m *mirror) hold(ctx context.Context, serial, topic, payload string) {
	m.note(serial, topic, payload)
	m.send(ctx, m.conn.retained(topic, payload))
}

func (m *mirror) note(serial, topic, payload string) {
	if m.topicsOf[serial] == nil {
		m.topicsOf[serial] = map[string]bool{}
	}
	m.topicsOf[serial][topic], m.held[topic] = true, holding{serial, payload}
}

func (m *mirror) clearTopic(ctx context.Context, topic string) {
	delete(m.held, topic)
	delete(m.announced, topic)
	m.send(ctx, m.conn.retained(topic, ""))
}

// send drops a message that fails, since the next connection starts afresh.
func (m *mirror) send(ctx context.Context, out *message) {
	if !m.isLive {
		return
	}
	err := m.conn.send(ctx, out)
	if !errors.Is(err, errTooLarge) {
		m.isLive = err == nil
	} else if !m.warnedLarge {
		m.warnedLarge = true
		m.log.Warn(fmt.Sprintf("mqtt: %.200q is left out: %v; raise its limit on the size of a packet", out.Topic, err))
	}
}
