package audit_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

// memoryStore keeps every event.
type memoryStore struct {
	events []audit.Event
	fault  error
}

func (s *memoryStore) AppendEvents(events []audit.Event, _ int) error {
	if s.fault == nil || errors.Is(s.fault, audit.ErrNotPruned) {
		s.events = append(s.events, events...)
	}
	return s.fault
}

func (s *memoryStore) Events(audit.Filter) ([]audit.Event, error) { return slices.Clone(s.events), nil }

func (s *memoryStore) SaveMinutes([]audit.Minute) error { return s.fault }
func (s *memoryStore) Minutes() ([]audit.Minute, error) { return nil, nil }

type rig struct {
	*audit.Trail
	t     *testing.T
	store *memoryStore
	logs  *observer.ObservedLogs
}

// withTrail runs a test on a fake clock. The trail does not run until run is called.
func withTrail(t *testing.T, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		store := &memoryStore{}
		test(t, rig{audit.New(store, zap.New(core)), t, store, logs})
	})
}

// run runs the trail until the test ends.
func (r rig) run() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	r.t.Cleanup(func() {
		cancel()
		running.Wait()
	})
}

func (r rig) repeat(times int, e audit.Event) {
	for range times {
		r.Record(e)
	}
}

func (r rig) stored(text string) int {
	events, err := r.List(audit.Filter{Limit: 1 << 30})
	Check(r.t, err)
	return count(events, text)
}

func (r rig) logged(text string) int { return r.logs.FilterMessageSnippet(text).Len() }

func count(events []audit.Event, text string) (n int) {
	for _, e := range events {
		if strings.Contains(e.Message, text) {
			n++
		}
	}
	return n
}

func invoke(actor, node, command string) audit.Event {
	message := fmt.Sprintf("%s invoked %s on %s", actor, command, node)
	return audit.Event{Kind: audit.KindInvoked, Actor: actor, NodeID: node, Subject: command, Reason: "ok", Message: message}
}

func TestEachKindIsSummarisedPastItsAllowance(t *testing.T) {
	for kind, allowance := range map[audit.Kind]int{
		audit.KindRefused: 1, audit.KindWarning: 10, audit.KindTurnFailed: 10, audit.KindConnected: 30, audit.KindDisconnected: 30,
		audit.KindInvoked: 300, audit.KindExecStarted: 300, audit.KindExecFinished: 300, audit.KindExecDenied: 300,
	} {
		withTrail(t, func(t *testing.T, r rig) {
			r.run()
			for minute := 1; minute <= 2; minute++ {
				for i := range 1000 {
					r.Record(audit.Event{Kind: kind, Actor: "pi", Address: fmt.Sprint(i), Message: "again"})
				}
				time.Sleep(65 * time.Second)
				Equal(t, "records of "+string(kind), r.stored("again"), minute*(allowance+1))
				Equal(t, "summaries", r.stored(fmt.Sprintf("again (%d more in the last minute)", 1000-allowance)), minute)
			}
			Equal(t, "the metric", r.Totals()[audit.Count{Kind: kind}], 2000)
		})
	}
}

func TestAFloodHidesNothingElse(t *testing.T) {
	withTrail(t, func(t *testing.T, r rig) {
		r.repeat(1000, invoke("script", "pi", "poll"))
		failed := invoke("script", "pi", "poll")
		failed.Reason, failed.Message = "timeout", "a failure"
		others := []audit.Event{invoke("script", "pi", "unlock"), invoke("script", "door", "poll"), invoke("phone", "pi", "poll"), failed}
		for _, e := range others {
			r.Record(e)
			Equal(t, "records of "+e.Message, r.stored(e.Message), 1)
			Equal(t, "the flood", r.stored("script invoked poll on pi"), 300)
		}
		Equal(t, "log lines of another actor", r.logged("phone invoked"), 1)
		Equal(t, "log lines of the flood", r.logged("script invoked"), 50)
	})
}

func TestRealUseIsNotSummarised(t *testing.T) {
	withTrail(t, func(t *testing.T, r rig) {
		r.run()
		for i := range 10_000 {
			id := fmt.Sprint("node-", i)
			r.Record(audit.Event{Kind: audit.KindDisconnected, Actor: id, NodeID: id, Message: "a storm"})
			r.Record(audit.Event{Kind: audit.KindConnected, Actor: id, NodeID: id, Message: "a storm"})
			r.Record(invoke("operator", id, "uname"))
		}
		r.repeat(1000, audit.Event{Kind: audit.KindChanged, Actor: "operator", Message: "a decision"})
		for range 200 {
			r.Record(invoke("script", "pi", "poll"))
			time.Sleep(time.Second)
		}
		for text, want := range map[string]int{"a storm": 20_000, "uname": 10_000, "a decision": 1000, "poll": 200, "more in": 0} {
			Equal(t, "records with "+text, r.stored(text), want)
		}
		Equal(t, "log lines of the storm", r.logged("a storm"), 200)
		Equal(t, "notes of the rest", r.logged("19800 more events (connections)"), 1)
	})
}

func TestStrangersAreBounded(t *testing.T) {
	withTrail(t, func(t *testing.T, r rig) {
		r.run()
		for i := range 1000 {
			r.Record(audit.Event{Kind: audit.KindRefused, Address: "10.0.0.1", Reason: "http", Message: "the same"})
			r.Record(audit.Event{Kind: audit.KindRefused, Address: "10.0.0.2", NodeID: fmt.Sprint(i), Message: "a flood"})
		}
		r.Record(audit.Event{Kind: audit.KindRequested, Address: "10.0.0.3", Message: "a newcomer"})
		for i := range 1000 {
			r.Record(audit.Event{Kind: audit.KindRefused, Address: fmt.Sprint("fd00::", i), Message: "a crowd"})
		}
		r.Record(audit.Event{Kind: audit.KindRefused, Actor: "pi", Address: "10.0.0.2", Message: "a paired node"})
		r.Record(audit.Event{Kind: audit.KindWarning, Message: "a warning"})
		time.Sleep(2 * time.Minute)

		for text, want := range map[string]int{
			"the same": 2, "999 more in": 1, "a flood": 40, "a newcomer": 1, "a crowd": 358, "1602 further": 1,
			"a paired node": 1, "a warning": 1,
		} {
			Equal(t, "log lines with "+text, r.logged(text), want)
			Equal(t, "records with "+text, r.stored(text), want)
		}
	})
}

func TestEndlessVarietyIsSummarised(t *testing.T) {
	withTrail(t, func(t *testing.T, r rig) {
		r.run()
		for i := range 60_000 {
			r.Record(invoke("script", fmt.Sprint(i), "poll"))
			if i%10_000 == 0 {
				time.Sleep(time.Second)
			}
		}
		r.Record(invoke("phone", "door", "unlock"))
		time.Sleep(time.Minute)
		Equal(t, "records of the script", r.stored("script invoked"), 50_001)
		Equal(t, "summaries", r.stored("(10000 more in the last minute)"), 1)
		Equal(t, "records of another actor", r.stored("unlock"), 1)
	})
}

func TestWaitingEventsOfOthersOutliveAFlood(t *testing.T) {
	for _, fault := range []error{nil, errors.New("the disk is full")} {
		withTrail(t, func(t *testing.T, r rig) {
			r.store.fault = fault
			r.Record(audit.Event{Kind: audit.KindApproved, Actor: "operator", Message: "before"})
			r.repeat(100_000, audit.Event{Kind: audit.KindChanged, Actor: "pi", Message: "a flood"})
			r.repeat(100, audit.Event{Kind: audit.KindRevoked, Actor: "operator", Message: "after"})
			Equal(t, "earlier records", r.stored("before"), 1)
			Equal(t, "later records", r.stored("after"), 100)
			Equal(t, "notes of the loss", r.logged("80000 events"), 1)
			if n := r.stored("a flood"); fault != nil && n > audit.Keep {
				t.Errorf("%d events of the flood wait in memory", n)
			}
		})
	}
}

func TestAFailureToPruneStoresNothingTwice(t *testing.T) {
	withTrail(t, func(t *testing.T, r rig) {
		r.store.fault = audit.ErrNotPruned
		r.Record(invoke("phone", "door", "unlock"))
		Equal(t, "records", r.stored("unlock"), 1)
		Equal(t, "records after another flush", r.stored("unlock"), 1)
	})
}
