package nodehost

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestDescriptionIsKeptAsWrittenOrNamed(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a script without an extension is not executable")
	}
	for _, c := range []struct{ name, file, info, problem string }{
		{"lamp.json", `{params: {z: 9007199254740993, a: 'b',}}`, `{"params":{"z":9007199254740993,"a":"b"}}`, ""},
		{"lamp.json", `{description: "a", description: "b"}`, "", `"description" is set twice`},
		{"lamp.json", `{params: "on or off"}`, "", "params must be a JSON Schema"},
		{"lamp.json", `{describe: "a"}`, "", "describe"},
		{"lamp.json", `{params: {maximum: "9"}}`, `{"params":{"maximum":"9"}}`, "maximum"},
		{"lamp.json", `{params: {properties: {on: {type: "bool"}}}}`, `{"params":{"properties":{"on":{"type":"bool"}}}}`, `on: the type "bool"`},
		{"lmap.json", `{}`, "", `no script is called "lmap"`},
	} {
		dir := t.TempDir()
		Check(t, os.WriteFile(filepath.Join(dir, "lamp"), []byte("#!/bin/sh\n"), 0o700))
		Check(t, os.WriteFile(filepath.Join(dir, c.name), []byte(c.file), 0o600))
		f := readFolder(dir, commands.CheckSchema)
		Equal(t, c.file, string(f.info["lamp"]), c.info)
		Contains(t, strings.Join(f.problems, "\n"), c.problem)
	}
}
