//go:build qemu && linux

package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

const maxSmallNodeSize = 12_000_000

// The processors are those of a Pi Zero and of common routers. They have 32 bits, and
// one is big-endian.
func TestReleasedSmallNodeWorks(t *testing.T) {
	for _, machine := range []struct{ arch, emulator string }{
		{runtime.GOARCH, ""},
		{"arm", "qemu-arm -cpu arm1176"},
		{"mips", "qemu-mips -cpu 24Kc"},
		{"mipsle", "qemu-mipsel -cpu 24Kc"},
	} {
		t.Run(machine.arch, func(t *testing.T) {
			dir := t.TempDir()
			build := exec.CommandContext(t.Context(), "sh", ".packaging/build.sh", "nodegate-node", "linux/"+machine.arch, dir)
			build.Dir = "../.."
			if output, err := build.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			program := filepath.Join(dir, "nodegate-node")
			info, err := os.Stat(program)
			Check(t, err)
			t.Logf("the file has %d bytes", info.Size())
			if info.Size() > maxSmallNodeSize {
				t.Errorf("that is more than %d", maxSmallNodeSize)
			}

			// Only a program that needs no emulator can be started through the host's link to it.
			small, report := program, "nodegate"
			if machine.emulator != "" {
				small = filepath.Join(dir, "emulated")
				report = small
				Check(t, os.WriteFile(small, fmt.Appendf(nil, "#!/bin/sh\nexec %s '%s' \"$@\"\n", machine.emulator, program), 0o700))
			}
			runScripts(t, "testdata/released/*.txtar", "SMALL="+small, "REPORT="+report, "ARCH="+machine.arch)
		})
	}
}
