//go:build mosquitto

package mqtt_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

const connected = "binary_sensor Connected"

// linked returns a gateway that is online at a new broker.
func linked(t *testing.T, mqtt Object) (*broker, *view, *Gateway) {
	t.Parallel()
	b := newBroker(t, "")
	v := b.watch()
	mqtt["url"] = b.url()
	g := start(t, mqtt)
	v.awaitKept("nodegate/status", "online")
	return b, v, g
}

func awaitInvoke(n *Node) Object {
	return n.Await("an invoke", func(frame Object) bool { return frame["type"] == "invoke" })
}

func expectNoInvoke(t *testing.T, n *Node) {
	t.Helper()
	Lacks(t, JSON(n.Drain()), `"invoke"`)
}

func report(n *Node, name string, value any, age time.Duration) {
	n.Call("readings.report", Object{"readings": []Object{{"name": name, "value": value, "ageMs": age.Milliseconds()}}})
}

func TestMosquittoSeesStatusAndReadings(t *testing.T) {
	_, v, g := linked(t, Object{"publish": []string{"status:*", "a/#:in/+"}})
	node, odd, hidden := g.Connect("status"), g.Connect("a/#"), g.Connect("hidden")
	hidden.Emit("climate", Object{"tempC": 1})
	odd.Emit("private", Object{"n": 1})
	odd.Emit("in/+", Object{"#": 1})
	node.Emit("climate", Object{"motion": true, "tempC": 21.5})
	v.awaitKept("nodegate/status/status", "online")
	v.awaitKept("nodegate/status/reading/climate", `{"motion":true,"tempC":21.5}`)
	v.awaitKept("nodegate/status/value/climate/tempC", "21.5")
	v.awaitKept("nodegate/a%2F%23/value/in%2F%2B/%23", "1")

	report(node, "climate", Object{"tempC": 3}, time.Hour)
	report(node, "doorbell", nil, time.Hour)
	v.awaitEntities(connected, "sensor climate tempC", "binary_sensor climate motion", "sensor in/+ #", "event doorbell")
	report(node, "doorbell", nil, 0)
	report(node, "knock", nil, 0)
	v.await("nodegate/status/event/knock", "reported")
	Equal(t, "the rings", v.all("nodegate/status/event/doorbell"), []string{`{"event_type":"ring"}`})
	Equal(t, "the temperatures", slices.Compact(v.all("nodegate/status/value/climate/tempC")), []string{"21.5"})
	Lacks(t, JSON(v.kept("nodegate/")), "hidden", "private", "doorbell")

	Check(t, node.Close())
	v.awaitKept("nodegate/status/status", "offline")
	v.awaitKept("nodegate/status", "online")
	g.Stop()
	v.awaitKept("nodegate/status", "offline")
}

func TestMosquittoRunsOnlyWhatIsAllowed(t *testing.T) {
	b, v, g := linked(t, Object{"mayCall": []string{"porch:light.*", "porch:screen.*", "porch:system.*", "porch:camera.snap"}})
	node := g.Connect("porch", "light.on", "light.off", "door.open", "screen.record", "system.run", "camera.snap", "system.notify")
	Do(g, api.Ungrant, api.GrantParams{Node: "porch", Commands: []string{"light.off"}})
	v.awaitEntities(connected, "button light.on", "button camera.snap", "image camera.snap", "notify Notification")

	for command, want := range map[string]string{
		"door.open": "does not cover", "screen.record": "must spell out", "system.run": "not-allowed", "system.run%20": "not-allowed", "light.off": "ungranted",
	} {
		b.publish("nodegate/porch/invoke/"+command, "{}")
		v.await("nodegate/porch/result/"+command, want)
	}
	b.publish("nodegate/porc/invoke/light.on", "{}")
	v.await("nodegate/porc/result/light.on", "has the topic level")
	g.Connect("hidden", "light.on")
	b.publish("nodegate/hidden/invoke/light.on", "{}")
	v.await("nodegate/hidden/result/light.on", "has the topic level")
	Lacks(t, JSON(Do(g, api.ListEvents, api.EventsParams{})), "--allow")
	b.publish("nodegate/porch/invoke/light.on", "")
	b.publish("nodegate/porch/invoke/light.on", `{},"waitMs":1000`)
	v.await("nodegate/porch/result/light.on", "JSON object")
	b.publish("nodegate/porch/invoke/light.on", "{}", "-r")
	v.await("nodegate/porch/result/light.on", "retained")
	reload(g, Object{"url": b.url(), "username": "other", "mayCall": []string{"porch:light.*", "porch:system.notify", "porch:camera.snap"}})
	v.await("nodegate/status", "offline")
	v.awaitKept("nodegate/status", "online")
	expectNoInvoke(t, node)

	b.publish("nodegate/porch/invoke/light.on", `{"level":3}`)
	invoke := awaitInvoke(node)
	Equal(t, "the params", invoke.Text("paramsJSON"), `{"level":3}`)
	node.Answer(invoke, `{"lit":true}`)
	v.await("nodegate/porch/result/light.on", `{"ok":true,"nodeId":"porch","command":"light.on","payload":{"lit":true}}`)

	b.publish("nodegate/porch/notify", `say "hi"`)
	invoke = awaitInvoke(node)
	Equal(t, "the text", invoke.Inner("paramsJSON").Text("body"), `say "hi"`)
	node.Answer(invoke, "{}")

	photo := Photo(320, 240)
	b.publish("nodegate/porch/invoke/camera.snap", "{}")
	node.Answer(awaitInvoke(node), JSON(Object{"format": "jpg", "base64": Base64(photo)}))
	v.await("nodegate/porch/image/camera.snap", string(photo))
	Lacks(t, JSON(v.kept("nodegate/")), "/result/", "/image/")
	Contains(t, JSON(Do(g, api.ListEvents, api.EventsParams{})), `"via":"mqtt"`, `MQTT invoked \"light.on\"`, `MQTT invoked \"door.open\"`)
}

func TestMosquittoEntitiesKeepTheirIdentityAndGo(t *testing.T) {
	b, v, g := linked(t, Object{"publish": "@home:*", "mayCall": "@home:*"})
	node := g.Connect("pi", "light.on")
	node.Emit("t", Object{"a": 1})
	node.Drain()
	Do(g, api.Tag, api.TagParams{Node: "pi", Tags: []string{"home"}})
	v.awaitKept("nodegate/pi/value/t/a", "1")
	node.Emit("t", Object{"b": 2})
	all := []string{connected, "sensor t a", "sensor t b", "button light.on"}
	ids := v.awaitEntities(all...)
	topic := slices.Collect(maps.Keys(v.kept("homeassistant/device/")))[0]

	Do(g, api.Rename, api.RenameParams{Node: "pi", Name: "shed"})
	v.awaitKept("nodegate/shed/value/t/a", "1")
	v.awaitCount("nodegate/pi/", 0)
	g.Restart()
	v.await("nodegate/status", "offline")
	v.awaitKept("nodegate/status", "online")
	Equal(t, "the ids after a renaming and a restart", v.awaitEntities(all...), ids)
	v.awaitKept("nodegate/shed/value/t/a", "1")

	g.Dial().Send(Object{"type": "pair-request", "nodeId": "newpi", "commands": []string{"light.on"}})
	Do(g, api.Approve, api.ApproveParams{RequestID: g.Pending(1)[0].ID, Replace: "shed"})
	v.awaitKept("nodegate/shed/status", "online")
	Equal(t, "the ids after replacing", v.awaitEntities(all...), ids)

	b.publish(topic, "", "-r")
	v.awaitCount(topic, 0)
	b.publish("homeassistant/status", "online")
	v.awaitEntities(all...)

	g.Stop()
	g.Config.MQTT.MayCall = nil
	g.Restart()
	v.await(topic, `{"platform":"button"}`)
	v.awaitEntities(all[:3]...)

	b.stop(syscall.SIGTERM)
	Do(g, api.Revoke, api.NodeParams{Node: "shed"})
	g.Stop()
	v = b.start().watch()
	v.awaitCount(topic, 1)
	g.Restart()
	v.awaitCount("homeassistant/device/", 0)
	v.awaitCount("nodegate/shed/", 0)
}

func TestMosquittoLosesAnErasedReadingWithinAMinute(t *testing.T) {
	_, v, g := linked(t, Object{"publish": "pi:*"})
	node := g.Connect("pi")
	report(node, "kept", 1, 0)
	report(node, "erased", 2, 0)
	v.awaitEntities(connected, "sensor kept", "sensor erased")
	Do(g, api.EraseReadings, api.EraseParams{Node: "pi", Name: "erased"})
	time.Sleep(time.Minute)
	v.awaitEntities(connected, "sensor kept")
	v.awaitCount("nodegate/pi/reading/erased", 0)
	v.awaitKept("nodegate/pi/reading/kept", "1")
}

func TestMosquittoKeepsTwoGatewaysApart(t *testing.T) {
	b, v, g := linked(t, Object{"publish": "*:*"})
	other := start(t, Object{"url": b.url(), "prefix": "nodegate/barn", "publish": "*:*"})
	g.Connect("pi")
	other.Connect("pi")
	v.awaitCount("homeassistant/device/", 2)
	v.awaitKept("nodegate/barn/status", "online")
	reload(g, Object{"url": b.url(), "username": "again", "publish": "*:*", "homeAssistant": false})
	v.await("nodegate/status", "offline")
	v.awaitKept("nodegate/status", "online")
	v.awaitCount("homeassistant/device/", 1)
	reload(g, Object{"url": b.url(), "prefix": "house", "publish": "*:*"})
	v.awaitKept("house/status", "online")
	Equal(t, "what is left", v.kept("nodegate/"), map[string]string{"nodegate/barn/status": "online", "nodegate/barn/pi/status": "online"})
}

func nodegate(home config.Home, args ...string) *exec.Cmd {
	command := exec.Command(os.Args[0], args...)
	command.Env = append(os.Environ(), asCommand+"=1", "NODEGATE_HOME="+string(home))
	return command
}

func TestMosquittoShowsAKilledGatewayOffline(t *testing.T) {
	t.Parallel()
	b, home := newBroker(t, ""), TempHome(t)
	v := b.watch()
	writeSettings(t, home, Object{"url": b.url(), "mayCall": "*:*"})
	gateway := launch(t, nodegate(home, "serve"))
	v.awaitKept("nodegate/status", "online")

	Check(t, gateway.Process.Signal(syscall.SIGSTOP))
	b.publish("nodegate/pi/invoke/light.on", "{}")
	time.Sleep(6 * time.Second)
	Check(t, gateway.Process.Signal(syscall.SIGCONT))
	v.await("nodegate/pi/result/light.on", "stale")

	Check(t, gateway.Process.Kill())
	v.awaitKept("nodegate/status", "offline")
}

func TestMosquittoFrozenOrRestartedDelaysNoNode(t *testing.T) {
	b, v, g := linked(t, Object{"publish": "*:*", "mayCall": "*:*"})
	node := g.Connect("pi", "light.on")
	sender := b.client("mosquitto_pub", "-l", "-t", "nodegate/pi/invoke/light.on")
	commands, err := sender.StdinPipe()
	Check(t, err)
	launch(t, sender)
	fmt.Fprintln(commands, "{}")
	node.Answer(awaitInvoke(node), "{}")
	v.await("nodegate/pi/result/light.on", `"ok":true`)

	b.signal(syscall.SIGSTOP)
	fmt.Fprintln(commands, "{}")
	for i := range 1500 { // That is more than the sockets hold.
		node.Emit("big", Object{"n": i, "text": strings.Repeat("x", 8000)})
	}
	node.Drain()
	time.Sleep(6 * time.Second)
	b.signal(syscall.SIGCONT)
	v.await("nodegate/pi/result/light.on", "stale")
	v.awaitKept("nodegate/pi/value/big/n", "1499")
	if got := len(v.all("nodegate/pi/reading/big")); got >= 1500 {
		t.Errorf("all %d readings were kept for the broker", got)
	}
	expectNoInvoke(t, node)

	b.stop(syscall.SIGKILL)
	awaitStatus(g, false, "refused")
	report(node, "big", Object{"n": -1}, 0)
	v = b.start().watch()
	v.awaitKept("nodegate/pi/value/big/n", "-1")
	v.awaitEntities(connected, "sensor big n", "button light.on")
	awaitStatus(g, true, "nodes shown: 1")

	b.signal(syscall.SIGSTOP)
	for range 1500 {
		node.Emit("big", Object{"text": strings.Repeat("x", 8000)})
	}
	node.Drain()
	g.Stop() // It must not hang on the write.
}

func TestMosquittoFloodOfCommandsIsBoundedAndInOrder(t *testing.T) {
	b, v, g := linked(t, Object{"mayCall": "*:*"})
	slow, other := g.Connect("slow", "work"), g.Connect("other", "work")
	var lines strings.Builder
	for i := range 500 {
		fmt.Fprintf(&lines, `{"n":%d}`+"\n", i)
	}
	flood := b.client("mosquitto_pub", "-l", "-t", "nodegate/slow/invoke/work")
	flood.Stdin = strings.NewReader(lines.String())
	Check(t, flood.Run())
	v.await("nodegate/slow/result/work", "busy")
	b.publish("nodegate/other/invoke/work", "{}")
	other.Answer(awaitInvoke(other), "{}")
	v.await("nodegate/other/result/work", `"ok":true`)
	for i := range 64 {
		Equal(t, "the params", awaitInvoke(slow).Text("paramsJSON"), fmt.Sprintf(`{"n":%d}`, i))
	}
	slow.ExpectSilence(200 * time.Millisecond)
}

func TestMosquittoSchemesLoginsAndLimits(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, args := range [][]string{
		{"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=broker",
			"-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "cert"},
		{"mosquitto_passwd", "-c", "-b", "logins", "gate", "hunter2"},
		{"sh", "-c", `printf 'user gate\ntopic read #\n' > readonly`},
	} {
		command := exec.Command(args[0], args[1:]...)
		command.Dir = dir
		Check(t, command.Run())
	}
	ca := filepath.Join(dir, "cert")
	encrypted := fmt.Sprintf("certfile %s\nkeyfile %s/key\n", ca, dir)
	settings, hosts := "max_packet_size 20000\n", map[string]string{}
	for name, more := range map[string]string{
		"mqtts": encrypted, "ws": "protocol websockets\n", "wss": "protocol websockets\n" + encrypted, "readonly": "acl_file " + dir + "/readonly\n",
	} {
		port := nextPort()
		hosts[name] = "127.0.0.1:" + port
		settings += fmt.Sprintf("listener %s 127.0.0.1\nsocket_domain ipv4\npassword_file %s/logins\n%s", port, dir, more)
	}
	b := newBroker(t, settings)
	v, g := b.watch(), start(t, Object{})
	node := g.Connect("pi", "work")

	for want, mqtt := range map[string]Object{
		"refused the login":  {"url": "mqtts://gate:hunter3@" + hosts["mqtts"], "caPath": ca},
		"is not trusted":     {"url": "wss://gate:hunter2@" + hosts["wss"]},
		"mqtt.caPath: open":  {"url": "mqtts://" + hosts["mqtts"], "caPath": "missing"},
		"its access rules":   {"url": "mqtt://gate:hunter2@" + hosts["readonly"]},
		"connection refused": {"url": "ws://gate:hunter2@127.0.0.1:" + nextPort()},
	} {
		reload(g, mqtt)
		awaitStatus(g, false, want)
		for _, command := range []string{"status", "doctor"} {
			output, _ := nodegate(g.Config.Home, command).CombinedOutput() // A problem is doctor's failure.
			Contains(t, string(output), want)
			Lacks(t, string(output), "hunter")
		}
		log := g.TakeLog()
		Equal(t, "the warnings in "+log, strings.Count(log, "warn mqtt:"), 1)
		Lacks(t, log, "hunter")
	}
	for _, scheme := range []string{"mqtts", "ws", "wss"} {
		mqtt := Object{"url": scheme + "://" + hosts[scheme], "username": "gate", "password": "hunter2", "prefix": scheme, "mayCall": "*:*"}
		if scheme != "ws" {
			mqtt["caPath"] = ca
		}
		reload(g, mqtt)
		v.awaitKept(scheme+"/status", "online")
		for want, size := range map[string]int{`"ok":true`: 10, "TOO_LARGE": 30_000} {
			b.publish(scheme+"/pi/invoke/work", "{}")
			node.Answer(awaitInvoke(node), JSON(strings.Repeat("x", size)))
			v.await(scheme+"/pi/result/work", want)
		}
	}
}
