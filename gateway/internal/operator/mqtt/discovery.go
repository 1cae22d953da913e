package mqtt

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/release"
)

// announcement is Home Assistant's discovery message for a device. It has no template,
// since a name from a node would be code in one.
type announcement struct {
	Device           about                `json:"device"`
	Origin           about                `json:"origin"`
	Availability     []availability       `json:"availability"`
	AvailabilityMode string               `json:"availability_mode"`
	Components       map[string]component `json:"components"`
}

type about struct {
	Identifiers []string `json:"identifiers,omitempty"`
	Name        string   `json:"name"`
	Model       string   `json:"model,omitempty"`
	Version     string   `json:"sw_version,omitempty"`
}

type availability struct {
	Topic string `json:"topic"`
}

// component is an entity. One that has only its Platform removes the entity.
type component struct {
	Platform     string         `json:"platform"`
	UniqueID     string         `json:"unique_id,omitempty"`
	Name         string         `json:"name,omitempty"`
	Class        string         `json:"device_class,omitempty"`
	Category     string         `json:"entity_category,omitempty"`
	Availability []availability `json:"availability,omitempty"`
	StateTopic   string         `json:"state_topic,omitempty"`
	StateClass   string         `json:"state_class,omitempty"`
	Unit         string         `json:"unit_of_measurement,omitempty"`
	On           string         `json:"payload_on,omitempty"`
	Off          string         `json:"payload_off,omitempty"`
	EventTypes   []string       `json:"event_types,omitempty"`
	CommandTopic string         `json:"command_topic,omitempty"`
	Press        string         `json:"payload_press,omitempty"`
	ImageTopic   string         `json:"image_topic,omitempty"`
}

func (a announcement) String() string {
	text, _ := json.Marshal(a, json.Deterministic(true)) // It is strings, all of them valid UTF-8.
	return string(text)
}

// id stays through renaming and replacing, as the serial does.
func (d *device) id() string { return digest(d.node.Serial) }

func (d *device) announcement(t topics) announcement {
	gatewayStatus, nodeStatus := availability{t.under(levelStatus)}, availability{t.under(d.level, levelStatus)}
	identifier := t.id + "-" + d.id()
	a := announcement{
		Device: about{
			Identifiers: []string{identifier}, Name: plain(d.node.Label()),
			Model: plain(cmp.Or(d.node.ModelIdentifier, d.node.Platform)), Version: plain(d.node.Version),
		},
		Origin:       about{Name: "nodegate", Version: release.Version()},
		Availability: []availability{gatewayStatus, nodeStatus}, AvailabilityMode: "all",
		Components: map[string]component{},
	}
	add := func(key string, c component) {
		id := digest(c.Platform + "/" + key)
		c.UniqueID = identifier + "-" + id
		a.Components[id] = c
	}
	add(levelStatus, component{
		Platform: platformBinary, Name: "Connected", Class: "connectivity", Category: "diagnostic",
		Availability: []availability{gatewayStatus}, StateTopic: nodeStatus.Topic, On: online, Off: offline,
	})
	for _, e := range d.entities {
		add(e.levels(), e.component(t.under(d.level, e.levels())))
	}
	for _, command := range d.commands {
		name, level := plain(command.Name), escape(command.Name)
		if command.Name == commands.Notify {
			add(level, component{Platform: platformNotify, Name: "Notification", CommandTopic: t.under(d.level, levelNotify)})
			continue
		}
		if required, _ := command.Schema()["required"].([]any); len(required) == 0 {
			add(level, component{Platform: platformButton, Name: name, CommandTopic: t.under(d.level, levelInvoke, level), Press: "{}"})
		}
		if command.Result == commands.Image {
			add(level, component{Platform: platformImage, Name: name, ImageTopic: t.under(d.level, levelImage, level)})
		}
	}
	return a
}

func (e *entity) component(topic string) component {
	names := append([]string{e.reading}, e.fields()...)
	c := component{Platform: e.platform, Name: plain(strings.Join(names, " ")), StateTopic: topic}
	switch e.platform {
	case platformEvent:
		c.Class, c.EventTypes = meaningOf(eventMeanings, names).class, []string{e.eventType()}
	case platformBinary:
		c.Class, c.On, c.Off = meaningOf(booleanMeanings, names).class, "true", "false"
	default:
		m := meaningOf(numberMeanings, names)
		c.Class, c.Unit = m.class, m.unit
		if m.class != "energy" { // Energy is a total, and its name does not say since when.
			c.StateClass = "measurement"
		}
	}
	return c
}

func (e *entity) eventType() string {
	if meaningOf(eventMeanings, []string{e.reading}).class == "doorbell" {
		return "ring"
	}
	return "reported"
}

// plain returns a node's text as a short name, without what a template or a page would act on.
func plain(text string) string {
	return fmt.Sprintf("%.100s", strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || strings.ContainsRune("{}<>", r) {
			return '_'
		}
		return r
	}, text))
}
