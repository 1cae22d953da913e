package readings_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
	"github.com/nodegate/nodegate/pairing"
)

const day = 24 * time.Hour

// rig is a Keeper on a real database. Nothing runs by itself.
type rig struct {
	*readings.Keeper
	t      testing.TB
	path   string
	store  *store.Store
	disk   *share.Disk
	policy readings.Policy
	shown  []readings.Reading
}

func newRig(t testing.TB) *rig {
	dir := t.TempDir()
	r := &rig{t: t, path: filepath.Join(dir, "db"), disk: share.NewDisk(dir), policy: readings.Policy{KeepFor: 400 * day, MaxBytes: 1 << 30}}
	r.reopen()
	t.Cleanup(func() { Check(t, r.store.Close()) })
	return r
}

func (r *rig) reopen() {
	var err error
	if r.store != nil {
		Check(r.t, r.store.Close())
	}
	r.store, err = store.Open(r.path)
	Check(r.t, err)
	r.Keeper, err = readings.Open(r.store, r.disk, r.policy)
	Check(r.t, err)
	r.Observe(func(reading readings.Reading) { r.shown = append(r.shown, reading) })
}

func node(id string) *pairing.Node {
	return &pairing.Node{Declaration: pairing.Declaration{NodeID: id}, Serial: id}
}

func (r *rig) report(id string, lastContact time.Time, batch report.Batch) report.Receipt {
	r.t.Helper()
	receipt, commit, err := r.Report(node(id), lastContact, batch)
	Check(r.t, err)
	r.Flush()
	Check(r.t, commit.Wait(context.Background()))
	return receipt
}

func all(string) bool { return true }

var always = readings.Span{Until: math.MaxInt64}

func (r *rig) history(id string) []readings.Row {
	r.t.Helper()
	return r.allPages(readings.Query{Sources: from(id), Span: always, Limit: 1 << 20})
}

func from(id string) []*readings.Source { return []*readings.Source{{Owner: id, Wanted: all}} }

func (r *rig) allPages(q readings.Query) (rows []readings.Row) {
	r.t.Helper()
	for {
		page, err := r.History(context.Background(), q)
		Check(r.t, err)
		rows = append(rows, page.Rows...)
		if page.Next == nil {
			return rows
		}
		q.After = page.Next
	}
}

func valuesOf(rows []readings.Row) (values []string) {
	for _, row := range rows {
		values = append(values, string(row.Value))
	}
	return values
}

func numbered(from, to int) (list []report.Reading) {
	for seq := from; seq <= to; seq++ {
		list = append(list, report.Reading{Seq: int64(seq), Name: "n", Value: fmt.Append(nil, seq)})
	}
	return list
}

func TestARepeatedBatchIsStoredAndShownOnce(t *testing.T) {
	r := newRig(t)
	r.report("pi", time.Time{}, report.Batch{Sequence: "boot", Readings: numbered(0, 2)})
	r.reopen()
	r.report("pi", time.Time{}, report.Batch{Sequence: "boot", Readings: numbered(0, 3)})
	r.report("pi", time.Time{}, report.Batch{Sequence: "reflashed", Readings: numbered(1, 1)})
	r.report("pi", time.Time{}, report.Batch{Sequence: "boot", Readings: numbered(3, 3)})
	r.report("other", time.Time{}, report.Batch{Sequence: "boot", Readings: numbered(0, 0)})
	Equal(t, "stored", valuesOf(r.history("pi")), []string{"0", "1", "2", "3", "1"})
	Equal(t, "shown", len(r.shown), 6)
}

func TestAnEarlierBootsClockIsHeldBetweenContactAndArrival(t *testing.T) {
	r := newRig(t)
	contact, began := time.Now().Add(-3*day), time.Now()
	at := func(seq int64, when time.Time) report.Reading {
		return report.Reading{Seq: seq, Name: "n", AtMs: new(when.UnixMilli())}
	}
	r.report("pi", contact, report.Batch{Sequence: "old", More: true, Readings: []report.Reading{at(1, time.Unix(0, 0))}})
	// The link broke meanwhile, so the last contact is now.
	r.report("pi", began, report.Batch{Sequence: "old", Readings: []report.Reading{at(2, contact.Add(day)), at(3, began.Add(900*day))}})
	rows := r.history("pi")
	Equal(t, "the times", []int64{rows[0].At, rows[1].At}, []int64{contact.UnixMilli(), contact.Add(day).UnixMilli()})
	if at := rows[2].At; at < began.UnixMilli() || at > time.Now().UnixMilli() {
		t.Errorf("a reading from the future is at %v", time.UnixMilli(at))
	}
	for _, shown := range r.shown {
		if shown.Age < day {
			t.Errorf("a reading from an earlier boot counts as %v old", shown.Age)
		}
	}
}

func TestNamesAndValuesHaveLimits(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"", "a:b", "a\nb", "node.offline", "Node.Offline", "node.offline\u200b", "exec.finished", "\xff", strings.Repeat("n", 129)} {
		if _, err := r.Take(node("pi"), name, nil); err == nil {
			t.Errorf("the name %q was taken", name)
		}
	}
	_, err := r.Take(node("pi"), "n", []byte(strings.Repeat("x", report.MaxValue-1)))
	Fails(t, err, "16 KiB")
	for _, sent := range []string{"", " { \"a\" : 9007199254740993 } ", "21.5", "open", `{"a":nan}`, "\"\xff\""} {
		_, err := r.Take(node("pi"), "n", []byte(sent))
		Check(t, err)
	}
	Equal(t, "the values", valuesOf(r.history("pi")), []string{"null", `{"a":9007199254740993}`, "21.5", `"open"`, `"{\"a\":nan}"`, "\"\uFFFD\""})

	for i := 1; i < report.MaxNames; i++ {
		_, err := r.Take(node("pi"), fmt.Sprint(i), nil)
		Check(t, err)
	}
	r.Flush()
	r.reopen()
	_, err = r.Take(node("pi"), "more", nil)
	Fails(t, err, "256 names")
	receipt := r.report("pi", time.Time{}, report.Batch{Readings: []report.Reading{{Seq: 7, Name: "more"}, {Name: "n"}}})
	Equal(t, "the refused", []any{len(receipt.Refused), receipt.Refused[0].Seq}, []any{1, int64(7)})
	erased, err := r.Erase(t.Context(), "pi", "n", math.MaxInt64)
	Check(t, err)
	Equal(t, "erased", erased, int64(7))
	_, err = r.Take(node("pi"), "more", nil)
	Check(t, err)
}

func TestIgnoredReadingsAreShownAndNotStored(t *testing.T) {
	r := newRig(t)
	r.policy.Ignore = []string{"*:n", "pi:readings.m"}
	r.SetPolicy(r.policy)
	_, err := r.Take(node("pi"), "n", nil)
	Check(t, err)
	r.report("pi", time.Time{}, report.Batch{Readings: []report.Reading{{Name: "n"}, {Name: "m"}}})
	Equal(t, "shown and stored", []int{len(r.shown), len(r.history("pi"))}, []int{3, 0})
}

// TestQueriesAgreeWithAPlainList compares every page and summary with one that is
// worked out from all readings, which come late and out of order too.
func TestQueriesAgreeWithAPlainList(t *testing.T) {
	for seed := range uint64(6) {
		random, r := rand.New(rand.NewPCG(seed, 1)), newRig(t)
		zone, err := time.LoadLocation([]string{"Europe/Berlin", "Asia/Kolkata", "America/Santiago"}[seed%3])
		Check(t, err)
		age := 390 * day
		for range 12 {
			var batch report.Batch
			for range 300 {
				age = max(0, age-time.Duration(random.Int64N(int64([]time.Duration{1, time.Minute, 15 * time.Hour}[random.IntN(3)]))))
				value := fmt.Appendf(nil, `{"in":{"c":%d},"on":true,"pad":%q}`, random.IntN(100), strings.Repeat("x", random.IntN(300)))
				late := time.Duration(random.IntN(100)/99) * 3 * day
				batch.Readings = append(batch.Readings, report.Reading{Name: fmt.Sprint(random.IntN(2)), Value: value, AgeMs: (age + late).Milliseconds()})
			}
			r.report("pi", time.Time{}, batch)
		}
		cut := time.Now().Add(-350 * day).UnixMilli()
		erased, err := r.Erase(t.Context(), "pi", "", cut)
		Check(t, err)
		kept := slices.DeleteFunc(r.shown, func(reading readings.Reading) bool { return reading.At.UnixMilli() < cut })
		Equal(t, "erased", erased, int64(12*300-len(kept)))
		slices.SortStableFunc(kept, func(a, b readings.Reading) int {
			return cmp.Or(cmp.Compare(a.At.UnixMilli(), b.At.UnixMilli()), strings.Compare(a.Name, b.Name))
		})
		span := readings.Span{Since: kept[random.IntN(500)].At.UnixMilli(), Until: kept[len(kept)-1-random.IntN(500)].At.UnixMilli()}
		kept = slices.DeleteFunc(kept, func(reading readings.Reading) bool {
			return reading.At.UnixMilli() < span.Since || reading.At.UnixMilli() >= span.Until
		})
		checkPages(r, kept, span, 50+random.IntN(400))
		checkDays(r, kept, span, zone)
	}
}

func checkPages(r *rig, want []readings.Reading, span readings.Span, limit int) {
	var got, wanted []string
	for _, row := range r.allPages(readings.Query{Sources: from("pi"), Span: span, Limit: limit}) {
		got = append(got, fmt.Sprint(row.At, row.Name, string(row.Value)))
	}
	for _, reading := range want {
		wanted = append(wanted, fmt.Sprint(reading.At.UnixMilli(), reading.Name, string(reading.Value)))
	}
	if !slices.Equal(got, wanted) {
		r.t.Errorf("the pages have %d rows, which differ from the %d that were reported", len(got), len(wanted))
	}
}

func checkDays(r *rig, want []readings.Reading, span readings.Span, zone *time.Location) {
	numbers := map[string][]float64{}
	for _, reading := range want {
		key := reading.At.In(zone).Format(time.DateOnly) + reading.Name
		var c float64
		_, err := fmt.Sscanf(string(reading.Value), `{"in":{"c":%f`, &c)
		Check(r.t, err)
		numbers[key] = append(numbers[key], c)
	}
	rows := r.allPages(readings.Query{Sources: from("pi"), Span: span, Every: day, Zone: zone, Limit: 3})
	Equal(r.t, "days", len(rows), len(numbers))
	for _, row := range rows {
		of, sum := numbers[time.UnixMilli(row.At).In(zone).Format(time.DateOnly)+row.Name], 0.0
		for _, c := range of {
			sum += c
		}
		got := row.Summary.Numbers[0]
		Equal(r.t, "a day",
			fmt.Sprintf("%d %s %v %.6f %v", row.Summary.Count, got.Route, got.Min, got.Mean+1e-9, got.Max),
			fmt.Sprintf("%d \xffin\xffc %v %.6f %v", len(of), slices.Min(of), sum/float64(len(of))+1e-9, slices.Max(of)))
	}
}

func TestAFloodStaysWithinTheLimitAndSparesAQuietNode(t *testing.T) {
	for _, size := range []int{1, 600, 1400, 2100, 5000, 16000} {
		r := newRig(t)
		r.policy.MaxBytes = 2 << 20
		r.SetPolicy(r.policy)
		r.report("quiet", time.Time{}, report.Batch{Readings: numbered(1, 1000)})
		value := []byte(strings.Repeat("1", size))
		for sent := 0; sent < 6<<20; sent += size + 40 {
			backlog, err := r.Take(node("flood"), fmt.Sprint(sent%7), value)
			Check(t, err)
			if backlog != nil {
				r.Flush()
				r.shown = nil
			}
		}
		Equal(t, "the quiet node's readings", len(r.history("quiet")), 1000)
		status, err := r.Status()
		Check(t, err)
		if size > 1 { // The smallest readings all fit.
			Contains(t, status, "readings.maxMiB (2)", `"flood"`)
		}
		used, err := r.store.SnapshotSize(t.Context())
		Check(t, err)
		r.reopen()
		file, err := os.Stat(r.path)
		Check(t, err)
		const otherTables = 200 << 10
		if used > r.policy.MaxBytes+otherTables || file.Size() > r.policy.MaxBytes+otherTables+600<<10 {
			t.Errorf("with values of %d bytes the database uses %d KiB, in a file of %d KiB", size, used>>10, file.Size()>>10)
		}
	}
}

func TestOldReadingsAreHiddenAtOnceAndThenDeleted(t *testing.T) {
	r := newRig(t)
	aged := func(name string, age time.Duration) report.Reading {
		return report.Reading{Name: name, Value: fmt.Append(nil, int(age/day)), AgeMs: age.Milliseconds()}
	}
	r.report("pi", time.Time{}, report.Batch{Readings: []report.Reading{aged("gone", 50*day), aged("n", 40*day), aged("n", 35*day), aged("n", 2*day)}})
	r.SetPolicy(readings.Policy{KeepFor: 30 * day, MaxBytes: 1 << 30})
	Equal(t, "shown", valuesOf(r.history("pi")), []string{"2"})
	Check(t, r.Expire(t.Context()))
	r.SetPolicy(r.policy)
	Equal(t, "stored", valuesOf(r.history("pi")), []string{"2"})
}

func BenchmarkAYearAsDays(b *testing.B) {
	r := newRig(b)
	var batch report.Batch
	for age := 365 * day; age > 0; age -= time.Minute {
		value := fmt.Appendf(nil, `{"celsius":%.1f}`, 20*math.Sin(age.Hours()))
		batch.Readings = append(batch.Readings, report.Reading{Name: "n", Value: value, AgeMs: age.Milliseconds()})
		if len(batch.Readings) == 720 {
			r.report("pi", time.Time{}, batch)
			batch, r.shown = report.Batch{}, nil
		}
	}
	for b.Loop() {
		rows := r.allPages(readings.Query{Sources: from("pi"), Span: always, Every: day, Zone: time.UTC, Limit: 1000})
		Equal(b, "days", len(rows), 366)
	}
}

func TestPagesAreFullWhereReadingsThinOut(t *testing.T) {
	r := newRig(t)
	batch := report.Batch{Readings: numbered(1, 40)}
	for i := range batch.Readings {
		batch.Readings[i].AgeMs = 1<<30 - 1<<(i*3/4) // The gaps grow faster than a horizon allows for.
	}
	r.report("a", time.Time{}, batch)
	q := readings.Query{Sources: from("a"), Span: always, Limit: 4}
	for number := 1; number <= 10; number++ {
		page, err := r.History(t.Context(), q)
		Check(t, err)
		Equal(t, "rows", len(page.Rows), 4)
		Equal(t, "whether there is more", page.Next != nil, number < 10)
		q.After = page.Next
	}
}
