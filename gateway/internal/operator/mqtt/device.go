package mqtt

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
	"github.com/nodegate/nodegate/pairing"
)

// These bound what one node can put into Home Assistant.
const (
	maxEntities    = 128 // from its readings
	maxCommands    = 64
	maxCommandName = 256 // bytes
)

// The platforms of Home Assistant.
const (
	platformSensor = "sensor"
	platformBinary = "binary_sensor"
	platformEvent  = "event"
	platformButton = "button"
	platformImage  = "image"
	platformNotify = "notify"
)

// device is what the broker is to know of one node.
type device struct {
	node     *pairing.Node
	level    string
	online   bool
	commands []commands.Command // those that MQTT may invoke
	series   map[string]*series // by the reading's name
	entities map[source]*entity
	// needsReading is set while the store may have readings for it that it lacks.
	needsReading bool
	// isFull is set once an entity has found no room.
	isFull bool
}

// series is the newest reading of a name.
type series struct {
	// value is that of the newest reading that had one, and else empty.
	value string
	at    time.Time
}

// source is the part of a reading that an entity shows.
type source struct {
	reading string
	// route is as in a readings.Field.
	route   string
	isEvent bool
}

// fields returns the names that lead to the number or boolean.
func (s source) fields() []string { return strings.Split(s.route, readings.RouteMark)[1:] }

// levels returns the end of the entity's topic, which is also what identifies it.
func (s source) levels() string {
	if s.isEvent {
		return levelEvent + "/" + escape(s.reading)
	}
	levels := levelValue + "/" + escape(s.reading)
	for _, field := range s.fields() {
		levels += "/" + escape(field)
	}
	return levels
}

// entity is a sensor or an event.
type entity struct {
	source
	platform string
	// value is a sensor's state, and empty while that is unknown.
	value string
}

func newDevice(node *pairing.Node) *device {
	return &device{node: node, needsReading: true, series: map[string]*series{}, entities: map[source]*entity{}}
}

// effect is what a reading has done to a device.
type effect struct {
	isEvent bool
	// touched are the entities that have a new state, or whose event it is.
	touched []*entity
	// reshaped says that one of them is new.
	reshaped bool
}

// apply takes a reading in, unless it is older than the one that is known or has one name too many.
func (d *device) apply(name string, value []byte, at time.Time) (done effect, taken bool) {
	known := d.series[name]
	if known == nil && len(d.series) >= report.MaxNames || known != nil && isOutdated(at, known.at) {
		return done, false
	}
	if known == nil {
		known = &series{}
		d.series[name] = known
	}
	known.at = at
	done.isEvent = string(value) == "null" || string(value) == "{}"
	if done.isEvent {
		d.touch(source{reading: name, isEvent: true}, platformEvent, &done)
		return done, true
	}
	known.value = string(value)
	readings.EachField(value, func(field readings.Field) {
		platform := platformSensor
		if field.Boolean {
			platform = platformBinary
		}
		if e := d.touch(source{reading: name, route: field.Route()}, platform, &done); e != nil {
			e.value = stateOf(e.platform, field.Number)
		}
	})
	return done, true
}

// touch returns an entity, which it makes if need be, or nil if there is no room.
func (d *device) touch(from source, platform string, done *effect) *entity {
	e := d.entities[from]
	if e == nil && len(d.entities) >= maxEntities {
		d.isFull = true
		return nil
	}
	// A field that has been a number once stays one, so that its entity does not come and go.
	if e == nil || e.platform == platformBinary && platform == platformSensor {
		e = &entity{source: from, platform: platform}
		d.entities[from] = e
		done.reshaped = true
	}
	done.touched = append(done.touched, e)
	return e
}

func stateOf(platform string, number float64) string {
	const longestPlain = 32 // Home Assistant takes no state of over 255 characters.
	if platform == platformBinary {
		return strconv.FormatBool(number != 0)
	}
	if plain := strconv.FormatFloat(number, 'f', -1, 64); len(plain) <= longestPlain {
		return plain
	}
	return strconv.FormatFloat(number, 'g', -1, 64)
}

// forget drops the readings that isGone names, with their entities, and reports whether there were any.
func (d *device) forget(isGone func(name string, known *series) bool) bool {
	before := len(d.series)
	maps.DeleteFunc(d.series, isGone)
	maps.DeleteFunc(d.entities, func(from source, _ *entity) bool { return d.series[from.reading] == nil })
	return len(d.series) < before
}

// rememberedKey is the stored setting with the entities of each serial. The newest readings
// do not show them all: a field may be missing from one, and some readings are never stored.
const rememberedKey = "mqttEntities"

// remembered is an entity. Its JSON is a stored format.
type remembered struct {
	Reading  string   `json:"reading"`
	Fields   []string `json:"fields,omitempty"`
	Platform string   `json:"platform"`
}

func (d *device) remember() (list []remembered) {
	for _, e := range d.entities {
		list = append(list, remembered{Reading: e.reading, Fields: e.fields(), Platform: e.platform})
	}
	return list
}

func (d *device) recall(list []remembered) {
	for _, r := range list {
		route := strings.Join(slices.Concat([]string{""}, r.Fields), readings.RouteMark)
		from := source{reading: r.Reading, route: route, isEvent: r.Platform == platformEvent}
		d.entities[from] = &entity{source: from, platform: r.Platform}
		d.series[r.Reading] = &series{}
	}
}
