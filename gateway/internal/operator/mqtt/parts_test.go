package mqtt

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
	"github.com/nodegate/nodegate/pairing"
)

func TestAnyNameIsOneLevelOfItsOwn(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "/", "+", "#", "%", "%2F", "$", "{{", "\x00", "\u0085", "\uffff", "\ufdd0", "\xff", "\ufffd", "ü", " "})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOf(rapid.OneOf(pieces, rapid.String())).Draw(t, "name"), "")
		level := escape(name)
		if !utf8.ValidString(level) || strings.ContainsAny(level, "/+#${}\x00\u0085\uffff\ufdd0") {
			t.Fatalf("the level is %q", level)
		}
		if back, err := url.PathUnescape(level); err != nil || back != name {
			t.Fatalf("%q reads back as %q (%v)", level, back, err)
		}
	})
}

func TestOnlyCertainNamesGetAUnit(t *testing.T) {
	for name, want := range map[string]string{
		"temperature": "", "battery": "", "power": "", "c": "", "absolute_humidity": "", "deluxe": "", "tempCount": "",
		"room/tempC": "temperature °C", "temperature/f": "temperature °F", "climate/humidity": "humidity %",
		"battery/percent": "battery %", "disk_pct": "%", "pressure_hPa": "pressure hPa", "meter/kWh": "energy kWh",
	} {
		m := meaningOf(numberMeanings, strings.Split(name, "/"))
		if got := strings.TrimSpace(m.class + " " + m.unit); got != want {
			t.Errorf("%s means %q, want %q", name, got, want)
		}
	}
}

func TestInboxIsBoundedAndKeepsEachNodesNewest(t *testing.T) {
	in, greedy, quiet := newInbox(), &pairing.Node{Serial: "greedy"}, &pairing.Node{Serial: "quiet"}
	const count = 50_000
	for i := range count {
		in.addReading(readings.Reading{Node: greedy, Name: fmt.Sprint("n", i%1000), Value: fmt.Append(nil, i), At: time.Now()})
	}
	in.addReading(readings.Reading{Node: quiet, Name: "door", Value: []byte("true")})
	in.addReading(readings.Reading{Node: quiet, Name: "door", Value: []byte("false")})

	flood := in.takeParcel()
	if flood.bytes > nodeBacklog || len(flood.newest) != report.MaxNames {
		t.Errorf("%d bytes and %d names wait", flood.bytes, len(flood.newest))
	}
	for name, newest := range flood.newest {
		if !strings.HasPrefix(string(newest.Value), "49") {
			t.Errorf("%s is %s, which is not its last value", name, newest.Value)
		}
	}
	if got := len(in.takeParcel().arrivals()); got != 2 || in.bytes != 0 {
		t.Errorf("the quiet node has %d of 2 readings, and %d bytes are left", got, in.bytes)
	}
}

func TestDeviceKeepsTheNewerValueAndBoundedEntities(t *testing.T) {
	d, now := newDevice(&pairing.Node{}), time.Now()
	d.apply("t", []byte("2"), now)
	if _, taken := d.apply("t", []byte("1"), now.Add(-time.Hour)); taken || d.series["t"].value != "2" {
		t.Errorf("an older reading has made the value %s", d.series["t"].value)
	}
	for i := range 1000 {
		d.apply("wide", fmt.Appendf(nil, `{"f%d":1}`, i), now)
		d.apply(fmt.Sprint(i), []byte(`"text"`), now)
	}
	if len(d.entities) != maxEntities || len(d.series) != report.MaxNames {
		t.Errorf("it has %d entities and %d names", len(d.entities), len(d.series))
	}
}

func TestPulseDistrustsWhatFollowsAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pulse
		expect := func(when string, want bool) {
			t.Helper()
			if got := p.isPrompt(); got != want {
				t.Errorf("%s, isPrompt is %t", when, got)
			}
		}
		expect("before any answer", false)
		p.ask()
		p.PingResp()
		expect("after an answer", true)
		p.ask()
		time.Sleep(maxLag + time.Second)
		p.PingResp()
		expect("after a late answer", false)
		p.ask()
		p.PingResp()
		expect("while the broker drains", false)
		time.Sleep(drainTime)
		expect("afterwards", true)
	})
}
