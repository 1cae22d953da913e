package audit

import (
	"fmt"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	repeatWindow = time.Minute
	// A window takes this many events that strangers caused, from one address
	// and from all.
	strangerEventsPerAddress = 40
	strangerEvents           = 400

	logWindow = 10 * time.Second
	logBurst  = 50 // lines of one topic in a logWindow
)

// repeats keeps strangers from filling the trail.
type repeats struct {
	since     time.Time
	seen      map[repeatKey]*repeat
	byAddress map[string]int
	admitted  int
	dropped   int
}

type repeatKey struct{ nodeID, address, reason string }

type repeat struct {
	first Event
	more  int
}

// admit reports whether e is to be recorded. If not, it has been counted.
func (r *repeats) admit(e Event) bool {
	if e.Kind.Topic() != topicStrangers {
		return true
	}
	if r.seen == nil {
		*r = repeats{since: time.Now(), seen: map[repeatKey]*repeat{}, byAddress: map[string]int{}}
	}
	key := repeatKey{e.NodeID, e.Address, e.Reason}
	if earlier := r.seen[key]; earlier != nil && e.Kind == KindRefused {
		earlier.more++
		return false
	}
	if r.admitted >= strangerEvents || r.byAddress[e.Address] >= strangerEventsPerAddress {
		r.dropped++
		return false
	}
	r.admitted++
	r.byAddress[e.Address]++
	if e.Kind == KindRefused {
		r.seen[key] = &repeat{first: e}
	}
	return true
}

// summaries ends a window that is over, and returns what it held back.
func (r *repeats) summaries(final bool) (summaries []Event) {
	if r.seen == nil || !final && time.Since(r.since) < repeatWindow {
		return nil
	}
	for _, repeat := range r.seen {
		if repeat.more > 0 {
			repeat.first.Message += fmt.Sprintf(" (%d more in the last minute)", repeat.more)
			summaries = append(summaries, repeat.first)
		}
	}
	if r.dropped > 0 {
		summaries = append(summaries, Event{Kind: KindRefused, Reason: "flood", Message: fmt.Sprintf(
			`%d further refusals and requests in the last minute are not listed: "nodegate nodes pending" shows what waits`, r.dropped)})
	}
	*r = repeats{}
	return summaries
}

// logBudget keeps the log readable when thousands of nodes reconnect.
type logBudget struct {
	since   time.Time
	written map[Topic]int
}

func (b *logBudget) write(log *zap.Logger, events []Event) {
	if time.Since(b.since) >= logWindow {
		for topic, n := range b.written {
			if n > logBurst {
				log.Info(fmt.Sprintf(`%d more events (%s) are in "nodegate events"`, n-logBurst, topic))
			}
		}
		b.since, b.written = time.Now(), map[Topic]int{}
	}
	for _, e := range events {
		if topic := e.Kind.Topic(); topic != topicStrangers { // Those are bounded already.
			if b.written[topic]++; b.written[topic] > logBurst {
				continue
			}
		}
		level := zapcore.InfoLevel
		switch e.Kind {
		case KindRefused, KindWarning:
			level = zapcore.WarnLevel
		case KindTurnFailed:
			level = zapcore.ErrorLevel
		}
		log.Log(level, e.Message, zap.Inline(logFields(e)))
	}
}

// logFields repeat for programs what the message says to people.
type logFields Event

func (e logFields) MarshalLogObject(encoder zapcore.ObjectEncoder) error {
	for _, field := range [][2]string{{"kind", string(e.Kind)}, {"nodeId", e.NodeID}, {"address", e.Address}, {"reason", e.Reason}} {
		if field[1] != "" {
			encoder.AddString(field[0], field[1])
		}
	}
	return nil
}
