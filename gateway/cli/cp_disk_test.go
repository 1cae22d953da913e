//go:build netns

package cli

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestNetnsCopyToAFullDisk(t *testing.T) {
	disk, large := smallDisk(t, 8), filepath.Join(t.TempDir(), "large")
	r := newCopyRig(t, string(disk))
	Check(t, os.WriteFile(disk.Path("file"), make([]byte, 5<<20), 0o600))
	Check(t, os.WriteFile(large, make([]byte, 20<<20), 0o600))
	for _, sides := range [][2]string{{large, "pi:file"}, {"pi:file", disk.Path("second")}} {
		output, err := r.cp(sides[0], sides[1]).CombinedOutput()
		Fails(t, err)
		Contains(t, string(output), "there is no room", "no space left")
		entries, err := os.ReadDir(string(disk))
		Check(t, err)
		Equal(t, "files", len(entries), 1)
		kept, err := entries[0].Info()
		Check(t, err)
		Equal(t, "the old file's size", kept.Size(), 5<<20)
	}
}
