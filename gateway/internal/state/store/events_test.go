package store_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
)

func openStore(t testing.TB, path string) *store.Store {
	db, err := store.Open(path)
	Check(t, err)
	t.Cleanup(func() { Check(t, db.Close()) })
	return db
}

func invokes(count int, actor, node, command string) []audit.Event {
	e := audit.Event{Kind: audit.KindInvoked, Actor: actor, NodeID: node, Subject: command, Message: actor + " " + node + " " + command}
	return slices.Repeat([]audit.Event{e}, count)
}

func tally(t *testing.T, db *store.Store) map[string]int {
	events, err := db.Events(audit.Filter{Limit: 1 << 30})
	Check(t, err)
	counts := map[string]int{}
	for _, e := range events {
		counts[e.Message]++
	}
	return counts
}

func TestAnActorLosesOnlyItsOwnMostFrequentEvents(t *testing.T) {
	db := openStore(t, filepath.Join(t.TempDir(), "db"))
	Check(t, db.AppendEvents(slices.Concat(
		invokes(90, "phone", "pi", "poll"), invokes(2, "script", "door", "poll"), invokes(3, "script", "pi", "unlock"),
		invokes(5005, "script", "pi", "poll"),
	), 100))
	Equal(t, "what is kept", tally(t, db),
		map[string]int{"phone pi poll": 90, "script door poll": 2, "script pi unlock": 3, "script pi poll": 95})
}

func TestAFullTopicTakesFromWhoeverHasMost(t *testing.T) {
	db := openStore(t, filepath.Join(t.TempDir(), "db"))
	events, want := invokes(20, "phone", "door", "unlock"), map[string]int{"phone door unlock": 20}
	for i := range 6 {
		events = append(events, invokes(100+i, fmt.Sprint(i), "pi", "poll")...)
		want[fmt.Sprint(i, " pi poll")] = 80
	}
	Check(t, db.AppendEvents(events, 100))
	Equal(t, "what is kept", tally(t, db), want)
}

func TestShortRunsArePrunedToo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	for range 20 {
		db, err := store.Open(path)
		Check(t, err)
		Check(t, db.AppendEvents(invokes(3, "script", "pi", "poll"), 20))
		Check(t, db.Close())
	}
	Equal(t, "what is kept", tally(t, openStore(t, path)), map[string]int{"script pi poll": 20})
}

func TestEventsOfFormat2AreAnActorOfTheirOwn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	old, err := sql.Open("sqlite", path)
	Check(t, err)
	for _, name := range []string{"001_initial.sql", "002_names.sql"} {
		script, err := os.ReadFile(filepath.Join("migrations", name))
		Check(t, err)
		_, err = old.Exec(string(script))
		Check(t, err)
	}
	_, err = old.Exec(`PRAGMA application_id = 0x6e646774; PRAGMA user_version = 2;
		INSERT INTO events VALUES ('strangers', 1, 1, 0, 'refused', '', '', '', 'old')`)
	Check(t, err)
	Check(t, old.Close())

	_, events, err := store.Inspect(path, audit.Filter{Limit: 10})
	Check(t, err)
	Equal(t, "the events before the migration", events, []audit.Event{{Kind: audit.KindRefused, Message: "old"}})

	db := openStore(t, path)
	Check(t, db.AppendEvents(slices.Repeat([]audit.Event{{Kind: audit.KindRefused, Message: "new"}}, 50), 5))
	Equal(t, "what is kept", tally(t, db), map[string]int{"old": 1, "new": 5})
}

// BenchmarkStorm stores the reconnecting of 10,000 nodes in a full topic.
func BenchmarkStorm(b *testing.B) {
	db := openStore(b, filepath.Join(b.TempDir(), "db"))
	var storm []audit.Event
	for i := range 20_000 {
		id := fmt.Sprint("node-", i/2)
		storm = append(storm, audit.Event{Kind: audit.KindConnected, Actor: id, NodeID: id, Message: id + " connected from 10.0.0.1 (TLS)"})
	}
	Check(b, db.AppendEvents(slices.Repeat(storm, 3), audit.Keep))
	for b.Loop() {
		Check(b, db.AppendEvents(storm, audit.Keep))
	}
}
