package audit

import (
	"cmp"
	"slices"
)

// Source is what decides an event's claim to room.
type Source struct{ Actor, NodeID, Subject string }

// Surplus takes the events of one topic, oldest first, and marks those that must
// go so that an actor has at most each, and all together at most all. Past all,
// the actor with the most loses first. An actor loses the oldest of its most
// frequent Source, so that a poll does not erase the record of a door. The
// newest event always stays.
func Surplus(events []Source, each, all int) []bool {
	surplus := make([]bool, len(events))

	// An event's rank is how many come before it in the queue for room: first among
	// those of its Source, and then among those of its actor.
	ranks := make([]int, len(events))
	queue := make([]int, 0, len(events))
	bySource := map[Source]int{}
	for i, source := range slices.Backward(events) {
		ranks[i] = bySource[source]
		bySource[source]++
		queue = append(queue, i)
	}
	byRankThenNewest := func(a, b int) int { return cmp.Or(ranks[a]-ranks[b], b-a) }
	slices.SortFunc(queue, byRankThenNewest)

	byActor := map[string]int{}
	for _, i := range queue {
		ranks[i] = byActor[events[i].Actor]
		byActor[events[i].Actor]++
	}
	slices.SortFunc(queue, byRankThenNewest)

	for place, i := range queue {
		surplus[i] = ranks[i] >= each || place >= all
	}
	return surplus
}

// withoutSurplus returns events with at most keep of each topic.
func withoutSurplus(events []Event, keep int) []Event {
	if len(events) <= keep {
		return events
	}
	sources := map[Topic][]Source{}
	for _, e := range events {
		topic := e.Topic()
		sources[topic] = append(sources[topic], Source{e.Actor, e.NodeID, e.Subject})
	}
	surplus := map[Topic][]bool{}
	for topic := range sources {
		surplus[topic] = Surplus(sources[topic], keep, keep)
	}
	var kept []Event
	for _, e := range events {
		topic := e.Topic()
		if !surplus[topic][0] {
			kept = append(kept, e)
		}
		surplus[topic] = surplus[topic][1:]
	}
	return kept
}
