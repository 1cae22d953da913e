package mqtt_test

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func writeSettings(t testing.TB, home config.Home, mqtt Object) {
	Check(t, os.WriteFile(home.ConfigFile(), []byte(JSON(Object{
		"bridge": Object{"port": 0, "bind": "loopback"}, "control": Object{"port": 0}, "canvasHost": Object{"enabled": false},
		"discovery": Object{"mdns": Object{"enabled": false}}, "limits": Object{"nodeRate": 1_000_000}, "mqtt": mqtt,
	})), 0o600))
}

// start runs a gateway whose config.json has that as mqtt.
func start(t testing.TB, mqtt Object) *Gateway {
	return Start(t, func(settings *config.Config) {
		writeSettings(t, settings.Home, mqtt)
		loaded, err := config.Load(settings.Home, nil)
		Check(t, err)
		*settings = loaded
	})
}

func reload(g *Gateway, mqtt Object) {
	writeSettings(g.T, g.Config.Home, mqtt)
	Do(g, api.Reload, api.None{})
}

func awaitStatus(g *Gateway, ok bool, text string) {
	g.T.Helper()
	Eventually(g.T, "the status of mqtt says "+text, func() bool {
		for _, service := range Do(g, api.GetStatus, api.None{}).Services {
			if service.Name == "mqtt" {
				return service.OK == ok && strings.Contains(service.Detail, text)
			}
		}
		return false
	})
}

func TestAServerThatHangsUpCostsOneWarningAndIsRetried(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	defer listener.Close()
	g := start(t, Object{"url": "mqtt://user:hunter2@" + listener.Addr().String() + "/?token=hunter3", "publish": "*:*"})
	node := g.Connect("shed")
	for range 3 {
		conn, err := listener.Accept()
		Check(t, err)
		Check(t, conn.Close())
		node.Emit("t", Object{"c": 1})
	}
	awaitStatus(g, false, "the server hung up")
	Equal(t, "the warnings", strings.Count(g.Log(), "warn mqtt:"), 1)
	g.Grant("shed", "admin")
	Lacks(t, g.Log()+JSON(Do(g, api.GetStatus, api.None{}))+node.Call("config.get", nil).String(), "hunter")

	reload(g, Object{})
	Eventually(t, "the link is off", func() bool { return !strings.Contains(JSON(Do(g, api.GetStatus, api.None{}).Services), "mqtt") })
	node.Drain()
}

func TestBadSettingsAreRefusedWithoutThePassword(t *testing.T) {
	for _, c := range []struct{ key, value, want string }{
		{"url", "http://u:hunter2@host", "must begin with mqtt://"},
		{"url", "u:hunter2@host:1883", "must begin with mqtt://"},
		{"url", "mqtt://u:hunter2/x@host", "belongs in mqtt.password"},
		{"url", "mqtt://u:12/hunter2@host", "belongs in mqtt.password"},
		{"prefix", "a/#", "mqtt.prefix must be"},
		{"prefix", "", "mqtt.prefix must be"},
		{"prefix", "homeassistant", "Home Assistant uses itself"},
		{"password", "${SECRET}", "NODEGATE_MQTT_PASSWORD"},
		{"mayCall", "camera.snap", "node:command"},
		{"caPath", "ca.pem", "is not encrypted"},
	} {
		mqtt := map[string]any{"url": "mqtt://localhost"}
		mqtt[c.key] = c.value
		_, err := config.FromObject(TempHome(t), "config.json", map[string]any{"mqtt": mqtt})
		Fails(t, err, c.want)
		Lacks(t, err.Error(), "hunter2")
	}
}

func TestPatternsWithoutEffectAreWarnedOf(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	defer listener.Close()
	g := start(t, Object{})
	g.Connect("pi", "hello", "wave", "camera.snap")
	Do(g, api.Rename, api.RenameParams{Node: "pi", Name: "porch"})
	writeSettings(t, g.Config.Home, Object{
		"url": "mqtt://" + listener.Addr().String(), "publish": "porch:*",
		"mayCall": []string{"prch:hello", "porch:helo", "porch:camera.*", "porch:wave", "*:hello"},
	})
	warnings := Do(g, api.Reload, api.None{}).Warnings
	Equal(t, "the warnings", len(warnings), 3)
	Contains(t, JSON(warnings), "prch", "declares such a command", "no dangerous command")
	Eventually(t, "the status warns", func() bool { return strings.Contains(JSON(Do(g, api.GetStatus, api.None{})), "porch:helo") })
	Contains(t, JSON(Do(g, api.Ungrant, api.GrantParams{Node: "pi", Commands: []string{"wave"}}).Warnings), "porch:wave", "not granted")
	Contains(t, JSON(Do(g, api.Rename, api.RenameParams{Node: "pi", Name: "shed"}).Warnings), "mqtt.publish", "mqtt.mayCall")
}
