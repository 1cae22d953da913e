package flow

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// simulatedLink carries one stream in simulated time. Its queue has no limit.
type simulatedLink struct {
	megabits  int
	roundTrip time.Duration
	jitter    time.Duration // the most that is added to a piece's trip
}

func (l simulatedLink) pieceTime() time.Duration {
	return 8 * MaxPiece * time.Microsecond / time.Duration(l.megabits)
}

// carry returns the share of the link that the pieces fill, and how long each was queued.
func (l simulatedLink) carry(t *testing.T, pieces int) (share float64, queued []time.Duration) {
	random := rand.New(rand.NewPCG(1, 2))
	arrivals := make(chan time.Time, WideWindow)
	var busy time.Time
	in := NewInbox(func(credit int) {
		sent := time.Now().Add(l.roundTrip / 2)
		for range min(credit, pieces-len(queued)) {
			wait := max(busy.Sub(sent), 0)
			queued, busy = append(queued, wait), sent.Add(wait+l.pieceTime())
			arrivals <- busy.Add(l.roundTrip/2 + time.Duration(random.Float64()*float64(l.jitter)))
		}
	}, func() bool { return true })
	go func() {
		for range pieces {
			time.Sleep(time.Until(<-arrivals))
			if err := in.Put(NewPiece(Stdout, MaxPiece)); err != nil {
				t.Error(err)
			}
		}
		in.End(io.EOF)
	}()
	began := time.Now()
	if err := in.Each(func(Piece) error { return nil }); err != nil {
		t.Error(err)
	}
	return float64(time.Duration(pieces)*l.pieceTime()) / float64(time.Since(began)), queued
}

func TestAStreamFillsItsLinkAndBuildsNoQueue(t *testing.T) {
	const ms = time.Millisecond
	for _, link := range []simulatedLink{
		{1, 50 * ms, 0}, {10, ms, 0}, {10, 50 * ms, 0}, {10, 100 * ms, 0}, {10, 600 * ms, 0}, {30, 3 * ms, 30 * ms},
		{50, 40 * ms, 40 * ms}, {100, ms, 0}, {100, 80 * ms, 0}, {1000, 5 * ms, 0},
	} {
		t.Run(fmt.Sprintf("%d Mbit, %v and up to %v more", link.megabits, link.roundTrip, link.jitter), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				share, queued := link.carry(t, 2000)
				slices.Sort(queued)
				usual := queued[len(queued)/2]
				least := 0.9
				if link.jitter == link.roundTrip { // So much of it cannot be told from a queue.
					least = 0.7
				}
				if share < least {
					t.Errorf("it fills %.2f of the link", share)
				}
				if limit := allowedQueue + link.roundTrip/4 + 3*link.pieceTime()/2; usual > limit {
					t.Errorf("a piece usually waits %v in the queue, and may wait %v", usual, limit)
				}
			})
		})
	}
}

func TestASenderWithoutCreditIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		granted := 0
		in := NewInbox(func(credit int) { granted += credit }, func() bool { return false })
		go in.Next() //nolint:errcheck // It only gives the first credit.
		synctest.Wait()
		accepted := 0
		for range 2 * WideWindow {
			if in.Put(NewPiece(Stdout, MaxPiece)) == nil {
				accepted++
			}
		}
		if granted != NarrowWindow || accepted != NarrowWindow {
			t.Errorf("%d pieces were accepted for %d credits, want %d of each", accepted, granted, NarrowWindow)
		}
	})
}
