package cmdline

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// softMemoryLimit makes the collector work harder before garbage could take the
// process past 480 MiB. It rises for a fleet that really needs more.
const softMemoryLimit = 360 << 20

// KeepMemorySmall keeps that limit, and gives the garbage of a burst back to the
// system once the burst is over. An idle Go program would keep it for minutes.
func KeepMemorySmall(ctx context.Context) {
	const quiet, worthwhile = 256 << 10, 4 << 20 // bytes allocated in one tick, and since last time
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	var atLastTick, atLastReturn, needed uint64
	tick := time.NewTicker(2 * time.Second)
	defer tick.Stop()
	for {
		if os.Getenv("GOMEMLIMIT") == "" {
			debug.SetMemoryLimit(int64(max(softMemoryLimit, needed+needed/3)))
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		metrics.Read(samples)
		allocated := samples[0].Value.Uint64()
		needed = samples[1].Value.Uint64() + samples[2].Value.Uint64()
		if allocated-atLastTick < quiet && allocated-atLastReturn > worthwhile {
			runtime.GC() // Pools empty only at the second collection.
			debug.FreeOSMemory()
			atLastReturn = allocated
		}
		atLastTick = allocated
	}
}
