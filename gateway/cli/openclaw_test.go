package cli

import (
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestTheOperatorLearnsWhatOnlyAGrantGives(t *testing.T) {
	g := Start(t)
	host := NewDevice("host", "system.which", "system.run", "brand.new")
	host.Enter(t, g.Address, "node", nil)
	for _, c := range [][]string{
		{"nodes pending", "OpenClaw, plaintext", "brand.new (dangerous)", `only "nodegate nodes grant" gives system.run`},
		{"nodes approve " + g.Pending(1)[0].ID, "drives the machine: system.run.", "nodegate nodes grant claw-"},
		{"nodes describe " + host.ID[:12], "OpenClaw, plaintext", `not granted; only "nodegate nodes grant" by name gives it`},
		{"nodes invite --openclaw", "openclaw node run --pair-if-needed eyJ", "nodes rename"},
		{"status", "OpenClaw:     on"},
	} {
		output, err := begin(g, c[0])()
		Check(t, err)
		Contains(t, output, c[1:]...)
	}
}

func TestTypedCommandsOnAnOpenClawNode(t *testing.T) {
	g := Start(t)
	node := g.Join(NewDevice("all", "system.run", "system.which", "system.notify", "system.execApprovals.get", "system.execApprovals.set",
		"camera.snap", "camera.clip", "screen.record", "location.get", "sms.send", "canvas.hide"))
	Do(g, api.Tag, api.TagParams{Node: node.Device.ID, Tags: []string{"all"}})
	id, out := node.Device.ID[:12], " --out "+t.TempDir()
	const (
		ran   = `{"exitCode":0,"timedOut":false,"success":true,"stdout":"hi\n","stderr":"","error":null}`
		rules = `{"exists":true,"file":{"version":1,"socket":{"path":"/s"},"defaults":{},"agents":{}},"hash":"h"}`
	)
	photo := JSON(Object{"format": "jpg", "base64": Base64(Photo(40, 30)), "width": 40, "height": 30})
	video := JSON(Object{"format": "mp4", "base64": Base64(Video(1000)), "durationMs": 3000, "hasAudio": true})
	for _, c := range []struct {
		line         string
		answers      []string
		sent, output string
	}{
		{"run --node ID -- echo hi", []string{ran}, `"command":["echo","hi"]`, "hi\n"},
		{"run --node @all -- echo hi", []string{ran}, `"command":["echo","hi"]`, id + ": hi\n"},
		{"which --node ID sh", []string{`{"bins":{"sh":"/usr/bin/sh"}}`}, `"bins":["sh"]`, "/usr/bin/sh"},
		{"approvals allowlist add --node ID /bin/ls", []string{rules, rules}, `"main":{"allowlist":[{"pattern":"/bin/ls"}]}`, "does not go by its allowlist"},
		{"approvals allowlist add --enable --node ID /bin/ls", []string{rules, rules}, `"security":"allowlist"`, `"hash"`},
		{"notify --node ID --body hi", []string{""}, `"body":"hi"`, "notify ok"},
		{"camera snap --facing back --node ID" + out, []string{photo}, `"facing":"back"`, "MEDIA:"},
		{"camera clip --node ID" + out, []string{video}, `"durationMs":3000`, "MEDIA:"},
		{"screen record --node ID" + out, []string{video}, `"format":"mp4"`, "MEDIA:"},
		{"location get --node ID", []string{`{"lat":48.2,"lon":16.4,"accuracyMeters":5,"isPrecise":true}`}, `"timeoutMs"`, "48.2,16.4"},
		{"sms send --node ID --to 555 --message hi", []string{`{"ok":true,"to":"555"}`}, `"to":"555"`, "sms send ok"},
		{"canvas hide --node ID", []string{""}, "{}", "canvas hide ok"},
	} {
		wait := begin(g, "nodes "+strings.Replace(c.line, "--node ID", "--node "+id, 1))
		var invoke Object
		for _, answer := range c.answers {
			invoke = node.AwaitEvent("node.invoke.request")
			node.Answer(invoke, Object{"payloadJSON": answer})
		}
		output, err := wait()
		Check(t, err)
		Contains(t, invoke.Text("paramsJSON"), c.sent)
		Contains(t, output, c.output)
		Lacks(t, output, node.Device.ID+":")
	}
}
