//go:build unix

package cli

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// sensor emits 0, 1, 2 and so on under its name, and kills some of its emits.
type sensor struct {
	name     string
	promised []int // by the status 0
	killed   int
	done     atomic.Int64
}

func (s *sensor) run(ctx context.Context, t *testing.T, home config.Home, random *rand.Rand) {
	usual := time.Millisecond
	for i := 0; ctx.Err() == nil; i++ {
		emit, began := exec.Command("nodegate", "emit", "--home", string(home), s.name, strconv.Itoa(i)), time.Now()
		emit.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
		if err := emit.Start(); err != nil {
			t.Error(err)
			return
		}
		doomed := random.IntN(4) == 0
		if doomed { // An emit writes near its end.
			time.Sleep(usual/2 + time.Duration(random.Int64N(int64(usual/2))))
			_ = emit.Process.Kill()
		}
		switch err := emit.Wait(); {
		case err == nil:
			s.promised = append(s.promised, i)
			s.done.Add(1)
		case doomed:
			s.killed++
		default:
			t.Errorf("emit %s %d: %v", s.name, i, err)
		}
		if !doomed {
			usual = time.Since(began)
		}
	}
}

func storedNumbers(b *binary, name string) (numbers []int) {
	fetch := func(_ context.Context, after string) (api.Readings, error) {
		return Try(b.Gateway, api.ReadingHistory, api.ReadingHistoryParams{ReadingsParams: api.ReadingsParams{Node: "pi", Name: name, After: after}})
	}
	Check(b.T, api.EachPage(b.T.Context(), fetch, func(rows []api.Reading) error {
		for _, row := range rows {
			number, err := strconv.Atoi(string(row.Value))
			Check(b.T, err)
			numbers = append(numbers, number)
		}
		return nil
	}))
	return numbers
}

func (s *sensor) check(b *binary) {
	stored, last := map[int]bool{}, -1
	for _, number := range storedNumbers(b, s.name) {
		if number <= last {
			b.T.Errorf("%s has %d after %d", s.name, number, last)
		}
		stored[number], last = true, number
	}
	for _, number := range s.promised {
		if !stored[number] {
			b.T.Errorf("%s has lost %d", s.name, number)
		}
	}
	b.T.Logf("%s: %d emits returned 0, %d were killed, and %d readings are stored", s.name, len(s.promised), s.killed, len(stored))
}

func readingsSurviveKills(t *testing.T, kills int) {
	gatewayHome, nodeHome, random := TempHome(t), TempHome(t), rand.New(rand.NewPCG(3, 4))
	b := serveBinary(t, gatewayHome, "")
	token := b.Add("pi")
	var host *exec.Cmd
	startHost := func() {
		host = exec.Command("nodegate", "node", "--home", string(nodeHome), "--node-id", "pi", "--token", token, b.Address)
		Check(t, host.Start())
	}
	killHost := func() {
		_ = host.Process.Kill()
		_ = host.Wait()
	}
	startHost()
	defer killHost()
	b.AwaitConnected("pi", true)
	samePort := fmt.Sprintf(`exec nodegate serve --port %d --bind loopback 2>>"$NODEGATE_HOME/log";`, b.Status.Port)

	ctx, stop := context.WithCancel(t.Context())
	var emitting sync.WaitGroup
	defer emitting.Wait()
	defer stop()
	sensors := []*sensor{{name: "a"}, {name: "b"}, {name: "c"}}
	for i, s := range sensors {
		emitting.Go(func() { s.run(ctx, t, nodeHome, rand.New(rand.NewPCG(5, uint64(i)))) })
	}
	for range kills {
		if random.IntN(4) > 0 { // Most kills come while readings are on their way.
			b.AwaitConnected("pi", true)
		}
		before := sensors[0].done.Load()
		Eventually(t, "an emit returns", func() bool { return sensors[0].done.Load() > before })
		time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond))))
		if random.IntN(2) == 0 {
			b.kill()
			b = serveBinary(t, gatewayHome, samePort)
			if random.IntN(2) == 0 {
				continue
			}
		}
		killHost()
		startHost()
	}
	stop()
	emitting.Wait()
	Check(t, exec.Command("nodegate", "emit", "--home", string(nodeHome), "end", "1").Run())
	Eventually(t, "the last reading arrives", func() bool { return len(storedNumbers(b, "end")) == 1 })
	for _, s := range sensors {
		s.check(b)
	}
}

func TestKillsLoseNoReading(t *testing.T) { readingsSurviveKills(t, 6) }
