package mqtt

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/pairing"
)

// What Home Assistant's schemas in homeassistant/components/mqtt ask of a platform, and
// those of its other keys that are no templates.
var platformKeys = map[string]struct{ required, optional string }{
	"sensor":        {"state_topic", "device_class state_class unit_of_measurement"},
	"binary_sensor": {"state_topic", "device_class payload_on payload_off"},
	"event":         {"state_topic event_types", "device_class"},
	"button":        {"command_topic", "payload_press"},
	"image":         {"image_topic", "content_type"},
	"notify":        {"command_topic", ""},
}

// unitsOfClass has the classes that Home Assistant knows, with some of the units that it takes for each.
var unitsOfClass = map[string]string{
	"sensor temperature": "°C °F K", "sensor humidity": "%", "sensor battery": "%", "sensor pressure": "Pa hPa kPa bar",
	"sensor illuminance": "lx", "sensor power": "W kW", "sensor energy": "Wh kWh", "sensor voltage": "V mV", "sensor current": "A mA",
	"sensor carbon_dioxide": "ppm", "sensor signal_strength": "dB dBm", "event doorbell": "",
	"binary_sensor connectivity": "", "binary_sensor motion": "", "binary_sensor occupancy": "", "binary_sensor door": "",
	"binary_sensor window": "", "binary_sensor smoke": "", "binary_sensor moisture": "", "binary_sensor battery_charging": "",
}

type object = map[string]any

func checkKeys(t testing.TB, o object, required, optional string) {
	t.Helper()
	for key := range strings.FieldsSeq(required) {
		if o[key] == nil || o[key] == "" {
			t.Errorf("%s is missing in %v", key, o)
		}
	}
	for key, value := range o {
		if !slices.Contains(strings.Fields(required+" "+optional), key) {
			t.Errorf("%s is unknown in %v", key, o)
		}
		text, _ := value.(string)
		if strings.HasSuffix(key, "topic") && (text == "" || strings.ContainsAny(text, "+#~\x00\n")) || regexp.MustCompile(`\{[{%#]`).MatchString(text) {
			t.Errorf("%s is %q", key, text)
		}
	}
	if list, ok := o["availability"].([]any); ok {
		for _, one := range list {
			checkKeys(t, one.(object), "topic", "")
		}
	}
}

// CheckAnnouncement applies Home Assistant's rules, and returns the entities by "platform name".
func CheckAnnouncement(t testing.TB, topic, payload string) map[string]object {
	t.Helper()
	if !regexp.MustCompile(`^homeassistant/device/([a-zA-Z0-9_-]+/)?[a-zA-Z0-9_-]+/config$`).MatchString(topic) {
		t.Errorf("the discovery topic is %q", topic)
	}
	var all object
	if err := json.Unmarshal([]byte(payload), &all); err != nil {
		t.Fatal(err)
	}
	checkKeys(t, all, "device origin components availability availability_mode", "")
	checkKeys(t, all["device"].(object), "identifiers name", "model manufacturer sw_version")
	checkKeys(t, all["origin"].(object), "name", "sw_version support_url")
	entities, seen := map[string]object{}, map[any]bool{}
	for id, value := range all["components"].(object) {
		c := value.(object)
		keys, known := platformKeys[c["platform"].(string)]
		if !known || strings.Contains(id, " ") {
			t.Errorf("the component %q is %v", id, c)
		}
		if len(c) == 1 { // a removal
			continue
		}
		checkKeys(t, c, "platform unique_id name "+keys.required, "availability entity_category "+keys.optional)
		if class, ok := c["device_class"]; ok {
			units, known := unitsOfClass[fmt.Sprint(c["platform"], " ", class)]
			unit, _ := c["unit_of_measurement"].(string)
			if !known || !slices.Contains(strings.Split(units, " "), unit) || class == "energy" && c["state_class"] == "measurement" {
				t.Errorf("the class does not fit in %v", c)
			}
		}
		for _, key := range []string{"unique_id", "state_topic", "command_topic"} {
			if c[key] != nil && seen[c[key]] {
				t.Errorf("two entities share the %s %v", key, c[key])
			}
			seen[c[key]] = true
		}
		entities[fmt.Sprint(c["platform"], " ", c["name"])] = c
	}
	return entities
}

func TestAnnouncementMeetsHomeAssistantsRules(t *testing.T) {
	node := &pairing.Node{Serial: "s/1", Declaration: pairing.Declaration{NodeID: "a/+#", Platform: "{{7*7}}\xff"}}
	d := newDevice(node)
	d.level = escape(node.NodeID)
	for _, name := range []string{"camera.snap", "system.notify", "sms.send", "odd/#{{x}}"} {
		d.commands = append(d.commands, commands.On(node, name))
	}
	for name, value := range map[string]string{
		"doorbell": "null", "{{ states }}": "1", "text": `"none"`, "paths": `{"a.b":1,"a":{"b":2},"a/b":3,"":4,"#":true}`,
		"n": `{"celsius":1,"temp_f":1,"humidity":1,"battery_pct":1,"pct":1,"hpa":1,"lux":1,"watts":1,"kwh":1,"volts":1,"amps":1,"co2_ppm":1,"dbm":1}`,
		"b": `{"motion":true,"occupancy":true,"door_open":true,"window_open":true,"smoke":true,"leak":true,"charging":true}`,
	} {
		d.apply(name, []byte(value), time.Now())
	}
	topics := newTopics("home/gate")
	entities := CheckAnnouncement(t, topics.config(d.id()), d.announcement(topics).String())
	counts := map[any]int{}
	for _, c := range entities {
		counts[c["platform"]]++
	}
	if want := (map[any]int{"sensor": 18, "binary_sensor": 9, "event": 1, "button": 2, "image": 1, "notify": 1}); !maps.Equal(counts, want) {
		t.Errorf("the entities are %v, want %v", counts, want)
	}

	recalled := newDevice(node)
	recalled.level, recalled.commands = d.level, d.commands
	recalled.recall(d.remember())
	if got, want := recalled.announcement(topics).String(), d.announcement(topics).String(); got != want {
		t.Errorf("after a restart it is %s, want %s", got, want)
	}
}
