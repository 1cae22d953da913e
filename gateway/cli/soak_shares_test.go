//go:build netns && soak

package cli

import (
	"context"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

var (
	greedTime = flag.Duration("greed", 20*time.Second, "how long the greedy peers of TestSoakShares run")
	greedOnly = flag.String("greedy", "", "a `regexp` that picks among those peers by what they count")
)

// greedyPeers are named by what their work counts.
var greedyPeers = []struct {
	counts string
	peer   greedyPeer
}{
	{"looks through 2,000 sessions and nodes", browser},
	{"messages of 490 kB injected", hoarder},
	{"bytes of 60 MB read slowly", slowCaller},
	{"results of 7 MiB left unread", absentCallers},
	{"bytes of an unfinished line", trickler},
	{"turns for another's session", intruder},
	{"invokes of 1 MiB to a slow node", bulkSender},
	{"wake words heard by a slow node", broadcaster},
	{"hellos with 5,300 commands", boaster},
	{"posts of 31 MiB refused", oversizedPoster},
	{"newcomers to the squatted control port", controlSquatters},
	{"newcomers to the squatted canvas port", canvasSquatters},
	{"readings of 15 kB", chatterbox},
	{"readings without the scope", chatterboxWithoutScopes},
	{"followers that do not read", absentFollowers},
	{"events seen by a follower that reads", follower},
	{"requests that wait for the disk", diskWaiters},
	{"model turns with endless arguments", endlessArguments},
	{"model turns with 300 calls a round", manyToolCalls},
	{"model turns that overflow", overflowingSession},
}

// TestSoakShares lets all greedy peers loose at once on a gateway with the default
// limits, and watches what the others are left with.
func TestSoakShares(t *testing.T) {
	const largeSize = 10_000_000
	home, model := TempHome(t), httptest.NewServer(greedyModel())
	t.Cleanup(model.Close)
	Check(t, os.WriteFile(home.ConfigFile(), fmt.Appendf(nil, `{agent: {provider: "openai", model: "m", baseUrl: %q}}`, model.URL), 0o600))
	b := serveBinary(t, home, inCgroup())

	// Two nodes, because a node's small result would wait behind its own large one.
	b.answering("healthy", map[string][]byte{"small": resultOf(100), "door.unlock": resultOf(0)})
	b.answering("healthy-camera", map[string][]byte{"large": resultOf(largeSize)})
	owner, talker := b.caller("owner", "execute"), b.Connect("talker")
	invoke := func(node, command string, size int64) func() {
		params := invokeOf(node, command)
		return func() {
			if got, err := owner.call(t.Context(), "nodes.invoke", params); err != nil || got < size {
				t.Errorf("%s of %s gave %d bytes: %v", command, node, got, err)
			}
		}
	}
	small, large := invoke("healthy", "small", 100), invoke("healthy-camera", "large", largeSize)
	chat := func() {
		talker.Call("chat.history", Object{"sessionKey": "node-talker"})
		talker.Call("chat.abort", Object{"sessionKey": "node-talker"})
	}
	invoke("healthy", "door.unlock", 0)()
	talker.Say("node-talker", "hello")

	greeds := map[string]greed{}
	for _, row := range greedyPeers {
		if regexp.MustCompile(*greedOnly).MatchString(row.counts) {
			greeds[row.counts] = row.peer(b)
		}
	}
	calm, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	largeAlone := timeEvery(calm, 200*time.Millisecond, large)

	ctx, cancel := context.WithTimeout(t.Context(), *greedTime)
	defer cancel()
	var all sync.WaitGroup
	for counts, run := range greeds {
		all.Go(func() {
			count := run(ctx)
			if t.Logf("%9d %s", count, counts); count == 0 {
				t.Errorf("there were no %s, so that peer has tested nothing", counts)
			}
		})
	}
	var smalls, larges, chats timings
	var unsent int
	all.Go(func() { smalls = timeEvery(ctx, 10*time.Millisecond, small) })
	all.Go(func() { larges = timeEvery(ctx, time.Second, large) })
	all.Go(func() { chats = timeEvery(ctx, 100*time.Millisecond, chat) })
	all.Go(func() {
		sleep(ctx, *greedTime/2)
		pairNewcomer(b)
		unsent = b.unsentMiB()
	})
	all.Wait()

	t.Logf("peak %d MiB, and %d MiB unsent in the kernel\ninvoke: %v\n10 MB: %v\n10 MB alone: %v\nchat.history and chat.abort: %v",
		b.peakMiB(), unsent, smalls, larges, largeAlone, chats)
	for bound, holds := range map[string]bool{
		"the gateway stays under 480 MiB":                      b.peakMiB() < 480,
		"the kernel holds under 32 MiB for callers":            unsent < 32,
		"an invoke's p99 is under 50 ms":                       smalls.percentile(99) < 50*time.Millisecond,
		"10 MB take at most three times as long as alone":      larges.percentile(50) <= 3*largeAlone.percentile(50),
		"chat.history and chat.abort mostly take under 100 ms": chats.percentile(50) < 100*time.Millisecond,
	} {
		if !holds {
			t.Errorf("it is not true that %s", bound)
		}
	}
	trail := Do(b.Gateway, api.ListEvents, api.EventsParams{Node: "healthy", Limit: new(50_000)})
	Contains(t, JSON(trail), `invoked \"door.unlock\"`)
}

// timeEvery times work, with a pause after each try, until ctx ends.
func timeEvery(ctx context.Context, pause time.Duration, work func()) (took timings) {
	for more := true; more; more = sleep(ctx, pause) {
		began := time.Now()
		work()
		took = append(took, time.Since(began))
	}
	return took
}
