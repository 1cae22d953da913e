package commands

import (
	"strings"
	"testing"

	"github.com/nodegate/nodegate/pairing"
)

func TestHowFarOpenClawsCommandsAreTrusted(t *testing.T) {
	for _, c := range []struct {
		names           string
		dangerous, runs bool
	}{
		{"system.which system.notify system.execApprovals.get camera.list device.info device.status watch.status ollama.models canvas.present", false, false},
		{"system.run.prepare fs.listDir dir.list dir.fetch file.fetch file.stat photos.latest contacts.add notifications.list " +
			"mobile.ui.observe screen.snapshot talk.ptt.start stt.listen never.heard.of", true, false},
		{"system.run system.execApprovals.set file.create file.write terminal.upload browser.proxy browser.proxy.upload.v1 desktop.stream " +
			"mcp.tools.call.v1 workspace.memory workspace.skills computer.act mobile.ui.act notifications.actions camera.ptz.control canvas.eval " +
			"agent.cli.claude.run.v1 anthropic.claude.terminal.start.v1 codex.terminal.resume.v1 fs.writeFile fs.write_file SYSTEM.RUN", true, true},
	} {
		for name := range strings.FieldsSeq(c.names) {
			if got := Over(pairing.Origin{Keyed: true}, name); got.Dangerous != c.dangerous || got.RunsPrograms() != c.runs {
				t.Errorf("%s: dangerous is %t, and runs programs %t", name, got.Dangerous, got.RunsPrograms())
			}
		}
	}
}

func TestABridgeScriptMayHaveTheNameOfAnOpenClawCommand(t *testing.T) {
	var checker Checker
	const params = `{"path":1,"title":1}`
	for _, known := range openClawCatalogue {
		script := Over(pairing.Origin{}, known.Name)
		if script.Summary != "" || script.Result != "" || script.RunsPrograms() || checker.Check(script, nil, []byte(params), nil) != nil {
			t.Errorf("a script is taken for %+v", script)
		}
	}
	if checker.Check(Over(pairing.Origin{Keyed: true}, "file.fetch"), nil, []byte(params), nil) == nil {
		t.Error("a host may be sent a path that is a number")
	}
}
