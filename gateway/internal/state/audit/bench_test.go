package audit

import (
	"context"
	"fmt"
	"testing"

	"go.uber.org/zap"
)

type noStore struct{}

func (noStore) AppendEvents([]Event, int) error { return nil }
func (noStore) SaveMinutes([]Minute) error      { return nil }
func (noStore) Minutes() ([]Minute, error)      { return nil, nil }
func (noStore) Events(Filter) ([]Event, error)  { return nil, nil }

// BenchmarkRecord includes the work of Run, but not that of the database.
func BenchmarkRecord(b *testing.B) {
	for _, c := range []struct {
		name             string
		kind             Kind
		nodes, followers int
	}{
		{"invokes", KindInvoked, 1, 0},
		{"connects", KindConnected, 10_000, 0},
		{"followed", KindInvoked, 1, 100},
	} {
		b.Run(c.name, func(b *testing.B) {
			trail := New(noStore{}, zap.NewNop())
			go trail.Run(b.Context())
			for range c.followers {
				go trail.Watch(b.Context(), Filter{}, func(Event) error { //nolint:errcheck // It ends with the benchmark.
					<-b.Context().Done()
					return context.Canceled
				})
			}
			var events []Event
			for i := range c.nodes {
				id := fmt.Sprint("node-", i)
				events = append(events, Event{Kind: c.kind, Actor: "node " + id, NodeID: id, Reason: "ok", Message: "it happened"})
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				trail.Record(events[i%len(events)])
			}
		})
	}
}
