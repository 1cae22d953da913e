package audit

import (
	"fmt"
	"slices"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestRulesTakeNoShareOfOthers(t *testing.T) {
	var room shares
	tight := limits{each: 10, all: 20}
	for i := range 100 {
		room.take(Event{Kind: KindInvoked, Actor: fmt.Sprint("rule:", i)}, tight)
	}
	if room.denied != 80 {
		t.Errorf("%d events of rules were denied, want 80", room.denied)
	}
	others := Event{Kind: KindInvoked, Actor: "operator"}
	if !room.take(others, tight) {
		t.Error("rules have used up the operator's room")
	}
	for _, kind := range Kinds() {
		if topic := (Event{Kind: kind, Actor: "rule:r"}).Topic(); topic != topicRules {
			t.Errorf("a rule's %s event is stored under %s", kind, topic)
		}
	}
}

func TestARulesFiringsDoNotKeepItsWarningFromTheLog(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	events := slices.Repeat([]Event{{Kind: KindFired, Actor: "rule:r", Reason: "ok"}}, 500)
	new(logBudget).write(zap.New(core), append(events, Event{Kind: KindWarning, Actor: "rule:r"}))
	if logs.Len() != 1 {
		t.Errorf("the log has %d warnings, want 1", logs.Len())
	}
}
