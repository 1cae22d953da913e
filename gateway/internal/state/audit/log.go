package audit

import (
	"fmt"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const logWindow = 10 * time.Second

// logLimits count the lines of one topic in a logWindow.
var logLimits = limits{each: 50, all: 200}

// logBudget keeps the log readable when thousands of nodes reconnect.
type logBudget struct {
	since  time.Time
	topics map[Topic]*shares
	// ruleWarnings is extra room, since such a warning explains the firings that fill its topic.
	ruleWarnings shares
}

func (b *logBudget) write(log *zap.Logger, events []Event) {
	if time.Since(b.since) >= logWindow {
		b.renew(log)
	}
	for _, e := range events {
		// The lines of strangers are bounded already.
		fits := e.byStranger() ||
			e.byRule() && e.Kind == KindWarning && b.ruleWarnings.take(e, logLimits) ||
			b.topics[e.Topic()].take(e, logLimits)
		if !fits {
			continue
		}
		level := zapcore.InfoLevel
		switch e.Kind {
		case KindRefused, KindWarning:
			level = zapcore.WarnLevel
		case KindFired:
			if e.Reason != "ok" {
				level = zapcore.WarnLevel
			}
		case KindTurnFailed:
			level = zapcore.ErrorLevel
		}
		log.Log(level, e.Message, zap.Inline(logFields(e)))
	}
}

// renew says what the last window left out, and begins another.
func (b *logBudget) renew(log *zap.Logger) {
	for topic, lines := range b.topics {
		if lines.denied > 0 {
			log.Info(fmt.Sprintf(`%d more events (%s) are in "nodegate events"`, lines.denied, topic))
		}
	}
	b.since, b.topics, b.ruleWarnings = time.Now(), map[Topic]*shares{}, shares{}
	for _, topic := range Topics() {
		b.topics[topic] = &shares{}
	}
}

// logFields repeat for programs what the message says to people.
type logFields Event

func (e logFields) MarshalLogObject(encoder zapcore.ObjectEncoder) error {
	for _, field := range [][2]string{
		{"kind", string(e.Kind)}, {"nodeId", e.NodeID}, {"address", e.Address}, {"reason", e.Reason}, {"via", e.Via}, {"program", e.Program},
	} {
		if field[1] != "" {
			encoder.AddString(field[0], field[1])
		}
	}
	if e.ExitCode != nil {
		encoder.AddInt("exitCode", *e.ExitCode)
	}
	return nil
}
