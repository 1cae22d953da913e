package store

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
)

func TestSessionsAreListedWithoutSortingThemAll(t *testing.T) {
	s, err := Open(filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	scanStep := func(rows *sql.Rows, step *string) error { return rows.Scan(new(int), new(int), new(int), step) }
	for _, filter := range []transcript.Filter{{}, {Archived: true}, {VisibleTo: "phone"}} {
		steps, err := queryAll(s.reader, scanStep, "EXPLAIN QUERY PLAN "+sessionsQuery(filter), sql.Named("since", 0), sql.Named("own", []byte("node-phone")))
		if plan := strings.Join(steps, "; "); err != nil || !strings.Contains(plan, "USING INDEX") || strings.Contains(plan, "SCAN") || strings.Contains(plan, "TEMP B-TREE") {
			t.Errorf("the plan for %+v is %s (%v)", filter, plan, err)
		}
	}
}
