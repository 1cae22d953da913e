//go:build netns

package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func emitIn(home config.Home, args ...string) (string, error) {
	output, err := exec.Command("nodegate", append([]string{"emit", "--home", string(home)}, args...)...).CombinedOutput()
	return string(output), err
}

func TestEmitOnAFullDisk(t *testing.T) {
	home := smallDisk(t, 1)
	Check(t, os.WriteFile(home.Path("node.json"), []byte(`{"nodeId": "pi"}`), 0o600))
	_, err := emitIn(home, "v", "1")
	Check(t, err)
	Fails(t, os.WriteFile(home.Path("filler"), make([]byte, 1<<20), 0o600), "no space")
	output, err := emitIn(home, "v", strings.Repeat("x", 10_000))
	Fails(t, err, "exit status 1")
	Contains(t, output, "was not stored", "The disk is full")

	Check(t, os.Remove(home.Path("filler")))
	_, err = emitIn(home, "v", "2")
	Check(t, err)
	segments, err := filepath.Glob(home.Path("spool", "0*"))
	Check(t, err)
	text, err := os.ReadFile(segments[0])
	Check(t, err)
	Contains(t, string(text), "\tv\t1\n", "\tv\t2\n")
	Lacks(t, string(text), "xxx")
}

func TestEmitAsRootLeavesFilesOfTheNodesUser(t *testing.T) {
	const user = 4321
	home := TempHome(t)
	Check(t, os.WriteFile(home.Path("node.json"), []byte(`{"nodeId": "pi"}`), 0o600))
	Check(t, os.Chown(home.Path(), user, user))
	Check(t, os.Chown(home.Path("node.json"), user, user))
	_, err := emitIn(home, "v", "1")
	Check(t, err)
	paths, err := filepath.Glob(home.Path("spool", "*"))
	Check(t, err)
	Equal(t, "files", len(paths), 3)
	for _, path := range append(paths, home.Path("spool")) {
		info, err := os.Stat(path)
		Check(t, err)
		Equal(t, "the owner of "+path, info.Sys().(*syscall.Stat_t).Uid, user)
	}
}
