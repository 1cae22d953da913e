package share_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/share"
)

func takeAll(pool *share.Pool, peer string) int64 {
	for taken := true; taken; {
		taken = pool.Take(peer, 1)
	}
	return pool.Held(peer)
}

func TestGreedyPeersLeaveSomethingForTheNext(t *testing.T) {
	pool := share.NewPool(1024)
	for i := range 10 {
		Equal(t, fmt.Sprint("what peer ", i, " gets"), takeAll(pool, fmt.Sprint(i)), 512>>i)
	}
	pool.Return("0", 512)
	Equal(t, "in use", pool.Used(), 511)
	Equal(t, "what one peer gets of a wide pool", takeAll(share.NewWidePool(1000), "a"), 800)
}

func TestHoldWaitsOnlyForThePeersOwnShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := share.NewPool(80)
		first, release := context.WithCancel(t.Context())
		Check(t, pool.Hold(first, "greedy", 1000))
		second := make(chan error, 1)
		go func() { second <- pool.Hold(t.Context(), "greedy", 30) }()
		synctest.Wait()
		Equal(t, "holds past the share", len(second), 0)
		Check(t, pool.Hold(t.Context(), "other", 30))

		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		Fails(t, pool.Hold(impatient, "greedy", 30), "deadline")
		release()
		Check(t, <-second)
		Check(t, pool.Hold(t.Context(), "third", 30))
		Check(t, pool.Hold(t.Context(), "modest", 4))
		Equal(t, "in use", pool.Used(), 3*24+4)
	})
}

func TestRateSlowsOnePeerAndSaysSoOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rate := share.NewRate(100)
		spend := func(peer string, cost int) string { return fmt.Sprint(rate.Spend(peer, cost)) }
		Equal(t, "a burst", spend("a", 300), "0s false")
		Equal(t, "past it", spend("a", 100), "1s true")
		Equal(t, "further past it", spend("a", 100), "2s false")
		Equal(t, "another peer", spend("b", 300), "0s false")
		time.Sleep(2 * time.Minute)
		Equal(t, "after a rest", spend("a", 300), "0s false")
		Equal(t, "past it again", spend("a", 50), "500ms true")
	})
}
