package audit_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

// follow starts a follower that reads only while the returned function runs.
func (r rig) follow(filter audit.Filter) (read func() []audit.Event) {
	ctx, events := r.t.Context(), make(chan audit.Event)
	go func() {
		err := r.Watch(ctx, filter, func(e audit.Event) error {
			select {
			case events <- e:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
		if ctx.Err() == nil {
			r.t.Errorf("a follower was ended: %v", err)
		}
	}()
	synctest.Wait()
	return func() (got []audit.Event) {
		for {
			select {
			case e := <-events:
				got = append(got, e)
			case <-time.After(time.Millisecond):
				return got
			}
		}
	}
}

func reading(message string, size int) audit.Event {
	return audit.Event{Kind: audit.KindNodeEvent, NodeID: "sensor", Message: message, Payload: make([]byte, size)}
}

func messages(events []audit.Event) (all []string) {
	for _, e := range events {
		all = append(all, e.Message)
	}
	return all
}

func TestFollowersSeeEachEventOnceAndInOrder(t *testing.T) {
	withTrail(t, func(t *testing.T, r rig) {
		poll := invoke("script", "pi", "poll")
		r.Record(poll)
		read, readFiltered := r.follow(audit.Filter{Limit: 10}), r.follow(audit.Filter{NodeID: "nobody"})
		want := []string{poll.Message, "refused"}
		for i := range 400 {
			r.Record(audit.Event{Kind: audit.KindRefused, Actor: "pi", Message: "refused"})
			r.Record(poll)
			r.Publish(reading(fmt.Sprint(i), 1))
			r.Record(audit.Event{Kind: audit.KindConnected, Actor: "pi", Message: "connected"})
			want = append(want, poll.Message, fmt.Sprint(i), "connected")
		}
		Equal(t, "what was seen", messages(read()), want)
		Equal(t, "what a filter let through", len(readFiltered()), 0)
	})
}

func TestAFollowerThatFallsBehindIsToldAndGoesOn(t *testing.T) {
	withTrail(t, func(t *testing.T, r rig) {
		read := r.follow(audit.Filter{})
		r.Publish(reading("stalls the follower", 1))
		synctest.Wait()
		r.Record(invoke("phone", "door", "unlock"))
		for range 50_000 {
			r.Publish(reading("a flood", 1))
			r.Record(invoke("script", "pi", "poll"))
		}
		got := read()
		missed := 100_000 - count(got, "a flood") - count(got, "poll")
		Equal(t, "notices", count(got, "were skipped"), 1)
		Contains(t, got[1].Message, fmt.Sprint(missed, " events were skipped"))
		Equal(t, "what follows the notice", got[2].Message, "phone invoked unlock on door")

		r.Publish(reading("later", 1))
		Equal(t, "what comes later", messages(read()), []string{"later"})
	})
}

func TestFollowersThatDoNotReadCostLittle(t *testing.T) {
	heapMiB := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc >> 20)
	}
	withTrail(t, func(t *testing.T, r rig) {
		before := heapMiB()
		for range 1000 {
			r.follow(audit.Filter{})
		}
		for range 5000 {
			r.Publish(reading("large", 16<<10))
		}
		if grown := heapMiB() - before; grown > 24 {
			t.Errorf("the heap grew by %d MiB", grown)
		}
	})
}
