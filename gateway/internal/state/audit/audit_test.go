package audit_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
)

func TestRepeatsAndFloodsAreSummarised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, err := store.Open(filepath.Join(t.TempDir(), "db"))
		Check(t, err)
		defer db.Close()
		core, logs := observer.New(zap.InfoLevel)
		trail := audit.New(db, zap.New(core))
		ctx, cancel := context.WithCancel(t.Context())
		defer time.Sleep(time.Second)
		defer cancel()
		go trail.Run(ctx)

		for i := range 1000 {
			trail.Record(audit.Event{Kind: audit.KindRefused, Address: "10.0.0.1", Reason: "http", Message: "the same"})
			trail.Record(audit.Event{Kind: audit.KindRefused, Address: "10.0.0.2", NodeID: fmt.Sprint(i), Message: "a flood"})
			trail.Record(audit.Event{Kind: audit.KindConnected, Message: "a storm"})
		}
		trail.Record(audit.Event{Kind: audit.KindRequested, Address: "10.0.0.3", Message: "a newcomer"})
		time.Sleep(2 * time.Minute)

		for text, want := range map[string]int{"the same": 2, "999 more in": 1, "a flood": 40, "960 further": 1, "a storm": 50, "950 more events": 1, "a newcomer": 1} {
			Equal(t, "log lines with "+text, logs.FilterMessageSnippet(text).Len(), want)
		}
		events, err := trail.List(audit.Filter{Limit: 5000})
		Check(t, err)
		Equal(t, "stored events", len(events), 1000+2+40+1+1)
	})
}
