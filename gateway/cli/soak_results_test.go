//go:build netns && soak

package cli

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

const clipSize = 100_000_000

// tally counts the bytes of a result that resultOf made, among all that are written to it.
type tally int

func (c *tally) Write(p []byte) (int, error) {
	*c += tally(4 * bytes.Count(p, []byte("Q")))
	return len(p), nil
}

func TestSoakLargeResultsReachTheCLI(t *testing.T) {
	clip := map[string][]byte{"clip": resultOf(clipSize)}
	for _, count := range []int{1, 3} {
		t.Run(fmt.Sprint(count, " at once"), func(t *testing.T) {
			b := serveBinary(t, TempHome(t), inCgroup())
			for i := range count {
				b.answering(fmt.Sprint("phone-", i), clip)
			}
			began := time.Now()
			printed := together(count, func(i int) int {
				var size tally
				var complaint bytes.Buffer
				cli := exec.Command("nodegate", "nodes", "invoke", "--node", fmt.Sprint("phone-", i), "--command", "clip")
				cli.Env, cli.Stdout, cli.Stderr = b.Env, &size, &complaint
				if err := cli.Run(); err != nil {
					t.Errorf("%v: %s", err, &complaint)
				}
				return int(size)
			})
			t.Logf("%v, peak %d MiB", time.Since(began).Round(time.Millisecond), b.peakMiB())
			Equal(t, "the bytes printed, as payload and as payloadJSON", printed, 2*count*clipSize)
			Equal(t, "the gateway stays under 250 MiB", b.peakMiB() < 250, true)
		})
	}
}

func TestSoakAKillLeavesNoPartOfAResult(t *testing.T) {
	b := serveBinary(t, TempHome(t), "")
	home, phone := string(b.Config.Home), b.Connect("phone", "clip")
	Eventually(t, "the journal of rules has noted the node", func() bool {
		_, err := os.Stat(filepath.Join(home, "rules.journal"))
		return err == nil
	})
	before := filesIn(t, home)

	wait := b.Invoke(api.InvokeParams{Node: "phone", Command: "clip"})
	_, err := fmt.Fprintf(phone, `{"type":"invoke-res","id":%q,"ok":true,"payloadJSON":%s`, phone.Expect("invoke")["id"], resultOf(clipSize)[:clipSize/2])
	Check(t, err)
	b.awaitReceiving("phone", clipSize/2)
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", b.Process.Pid))
	Check(t, err)
	Equal(t, "the result is on the state folder's disk", slices.ContainsFunc(descriptors, func(descriptor string) bool {
		path, _ := os.Readlink(descriptor) // It may have been closed.
		file, err := os.Stat(descriptor)
		return err == nil && strings.HasPrefix(path, home) && file.Size() > clipSize/3
	}), true)

	b.kill()
	_, err = wait()
	Fails(t, err)
	Equal(t, "the files in the state folder", filesIn(t, home), before)
}

func filesIn(t *testing.T, dir string) (paths []string) {
	Check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}
