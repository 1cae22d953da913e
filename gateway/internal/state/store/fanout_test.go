package store_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

func TestWideFanOutsPushOutNothingElse(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	trail := audit.New(openStore(t, filepath.Join(t.TempDir(), "db")), zap.New(core))
	history := func(node string) (commands []string) {
		events, err := trail.List(audit.Filter{NodeID: node, Limit: 10})
		Check(t, err)
		for _, e := range events {
			commands = append(commands, e.Message)
		}
		return commands
	}
	invoke := func(command string, nodes int) {
		for i := range nodes {
			trail.Record(audit.Event{Kind: audit.KindInvoked, Actor: "operator", NodeID: fmt.Sprint(i), Subject: command, Message: command, FanOut: nodes > 1})
		}
	}
	invoke("unlock", 1)
	invoke("upgrade", 20)
	invoke("uname", 10_000)
	invoke("uptime", 10_000)
	Equal(t, "the first node's history", history("0"), []string{"unlock", "upgrade", "uname", "uptime"})
	Equal(t, "the history of a node further on", history("5000"), []string{"uptime"})
	Equal(t, "lines in the log", logs.Len(), 101)
}
