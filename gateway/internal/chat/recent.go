package chat

import (
	"maps"
	"time"
)

const (
	// recentTime is how long the repeat of a run starts nothing.
	recentTime    = 5 * time.Minute
	recentPerNode = 256
)

// recentRuns remembers how each node's latest runs ended. Only nodes choose the
// ids of their runs, and so only they can repeat one.
type recentRuns struct {
	byNode map[string][]endedRun // oldest first
	tidied time.Time
}

type endedRun struct {
	key, id string
	failure error
	at      time.Time
}

func (r *recentRuns) add(nodeID, key, id string, failure error) {
	if nodeID == "" {
		return
	}
	if time.Since(r.tidied) > recentTime {
		maps.DeleteFunc(r.byNode, func(_ string, runs []endedRun) bool { return time.Since(runs[len(runs)-1].at) > recentTime })
		r.tidied = time.Now()
	}
	runs := r.byNode[nodeID]
	r.byNode[nodeID] = append(runs[max(0, len(runs)-recentPerNode+1):], endedRun{key, id, failure, time.Now()})
}

// find returns a run that has ended, or nil.
func (r *recentRuns) find(nodeID, key, id string) *endedRun {
	for _, run := range r.byNode[nodeID] {
		if run.id == id && run.key == key && time.Since(run.at) < recentTime {
			return &run
		}
	}
	return nil
}
