package unsent

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/client"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

// rig is a spool in a synctest bubble, and the gateway that it is sent to.
type rig struct {
	*Spool
	t        *testing.T
	warnings []string
	logs     *observer.ObservedLogs

	mu      sync.Mutex
	batches []report.Batch
	failure error
}

func inRig(t *testing.T, test func(*rig)) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, Spool: &Spool{Dir: filepath.Join(dir, "spool"), Limit: DefaultLimit}}
		r.boot("first")
		test(r)
	})
}

func (r *rig) boot(id string) {
	began := time.Now()
	r.Clock = Clock{Boot: id, SinceBoot: func() time.Duration { return time.Since(began) }, Wall: time.Now}
}

// emit appends the numbers from first to last in one go.
func (r *rig) emit(first, last int) {
	var values [][]byte
	for i := first; i <= last; i++ {
		values = append(values, []byte(strconv.Itoa(i)))
	}
	Check(r.t, r.Append("n", values, func(format string, args ...any) { r.warnings = append(r.warnings, fmt.Sprintf(format, args...)) }))
}

func (r *rig) CallReport(_ context.Context, params []byte) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure != nil {
		return nil, r.failure
	}
	var b report.Batch
	err := json.Unmarshal(params, &b)
	r.batches = append(r.batches, b)
	return []byte("{}"), err
}

func (r *rig) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = err
}

// host runs a Sender until stop is called.
func (r *rig) host() (sender *Sender, stop func()) {
	core, logs := observer.New(zap.InfoLevel)
	r.logs, sender = logs, NewSender(r.Spool, r, zap.New(core).Sugar())
	sender.SetOnline(true)
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { sender.Run(ctx) })
	synctest.Wait()
	return sender, func() {
		cancel()
		running.Wait()
	}
}

func (r *rig) drain() Status {
	sender, stop := r.host()
	stop()
	return sender.Status()
}

func (r *rig) received() (values []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, b := range r.batches {
		for _, reading := range b.Readings {
			values = append(values, string(reading.Value))
		}
	}
	return values
}

func TestBacklogGoesInBoundedBatchesWithItsTimes(t *testing.T) {
	inRig(t, func(r *rig) {
		r.emit(1, 1)
		takenAt := time.Now().UnixMilli()
		r.boot("second")
		r.emit(2, batchReadings+2)
		time.Sleep(24 * time.Hour)
		r.drain()
		var shapes []string
		for _, b := range r.batches {
			first := b.Readings[0]
			shapes = append(shapes, fmt.Sprint(b.Sequence, " ", len(b.Readings), b.More, first.AgeMs, first.AtMs != nil))
		}
		Equal(r.t, "the batches", shapes, []string{"first 1 true 0 true", "second 250 true 86400000 false", "second 1 false 86400000 false"})
		Equal(r.t, "the time from the earlier boot", *r.batches[0].Readings[0].AtMs, takenAt)
		r.drain()
		Equal(r.t, "batches after a restart", len(r.batches), 3)
	})
}

func TestNumbersGrowOnACoarseClock(t *testing.T) {
	inRig(t, func(r *rig) {
		exact := r.Clock.SinceBoot
		r.Clock.SinceBoot = func() time.Duration { return exact().Truncate(time.Millisecond) }
		r.emit(1, 2)
		r.emit(3, 4)
		r.drain()
		Equal(r.t, "the readings", r.received(), []string{"1", "2", "3", "4"})
	})
}

func TestAnyDamagedByteLosesAtMostOneReading(t *testing.T) {
	var text []byte
	for seq := range int64(3) {
		text = record{seq + 1, 5, "n", []byte(`"v"`)}.appendTo(text)
	}
	count := func(text []byte) (whole int) {
		for next := range recordsAfter(text, 0) {
			if next.record != nil {
				Equal(t, "a record", fmt.Sprintf("%d %s %s", next.wallMs, next.name, next.value), `5 n "v"`)
				whole++
			}
		}
		return whole
	}
	for i := range text {
		for _, wrong := range []byte{0, '\n', '\t', '7'} {
			damaged := bytes.Clone(text)
			damaged[i] = wrong
			if whole := count(damaged); whole < 2 {
				t.Errorf("%q at %d leaves %d records", wrong, i, whole)
			}
		}
		torn := bytes.Clone(text[:i])
		Equal(t, "records after a torn one", count(record{9, 5, "n", []byte(`"v"`)}.appendTo(torn)), count(text[:i])+1)
	}
}

func TestNumbersThatDoNotGrowAreNotSent(t *testing.T) {
	var text []byte
	for _, seq := range []int64{1, 2, 4, 4, 3, 5} {
		text = record{seq, 5, "n", []byte("0")}.appendTo(text)
	}
	var sent []int64
	for next := range recordsAfter(text, 1) {
		sent = append(sent, next.seq)
	}
	Equal(t, "the numbers", sent, []int64{2, 4, 5})
}

func TestDamageIsCountedOnce(t *testing.T) {
	inRig(t, func(r *rig) {
		r.emit(1, 2)
		segments, err := r.segments()
		Check(r.t, err)
		size, err := r.sizeOf(segments[0])
		Check(r.t, err)
		Check(r.t, os.Truncate(r.path(segments[0].name), size-3))
		Check(r.t, os.WriteFile(r.path(stateFile), make([]byte, 10), 0o600))
		r.drain()
		r.emit(3, 3)
		r.drain()
		Equal(r.t, "the losses", r.drain().Losses, Losses{Damaged: 1})
		Equal(r.t, "the readings", r.received(), []string{"1", "3"})
	})
}

func TestFullSpoolDropsItsOldestAndSaysSo(t *testing.T) {
	inRig(t, func(r *rig) {
		r.Limit = 64 << 10
		r.emit(1, 100)
		r.drain()
		for first := 101; first < 5000; first += 100 {
			r.emit(first, first+99)
		}
		if size := NewSender(r.Spool, r, nil).Status().SpoolBytes; size > r.Limit {
			r.t.Errorf("the spool has %d bytes", size)
		}
		status := r.drain()
		received := r.received()
		Equal(r.t, "received and dropped", len(received)+int(status.Dropped), 5000)
		Equal(r.t, "the oldest that was kept", received[100], fmt.Sprint(101+status.Dropped))
		Equal(r.t, "what the gateway is told", r.batches[1].Dropped.Count, status.Dropped)
		Equal(r.t, "what it is told next", r.batches[2].Dropped, report.Loss{})
		Contains(r.t, strings.Join(r.warnings, "\n"), "its 100 oldest readings were dropped")
		Equal(r.t, "lines in the log", r.logs.FilterMessageSnippet(fmt.Sprint(status.Dropped, " oldest")).Len(), 1)
	})
}

func TestReadingsWaitForAGatewayThatCannotTakeThem(t *testing.T) {
	for why, failure := range map[string]error{
		"too old":      client.ErrNoReadings,
		"scope write":  frames.Errorf(frames.CodeForbidden, "no"),
		"disk is full": frames.Errorf(frames.CodeUnavailable, "the disk is full"),
	} {
		inRig(t, func(r *rig) {
			r.fail(failure)
			r.emit(1, 2)
			sender, stop := r.host()
			defer stop()
			time.Sleep(10 * time.Minute)
			Equal(r.t, "lines in the log", r.logs.Len(), 1)
			Contains(r.t, r.logs.All()[0].Message, why)
			Contains(r.t, sender.Status().Problem, why)
			r.fail(nil)
			time.Sleep(lastRetry + time.Second)
			Equal(r.t, "the readings", r.received(), []string{"1", "2"})
			Equal(r.t, "the problem", sender.Status().Problem, "")
		})
	}
}

func TestReadingsAreFoundWithOrWithoutANudge(t *testing.T) {
	inRig(t, func(r *rig) {
		sender, stop := r.host()
		defer stop()
		r.emit(1, 1)
		sender.Nudge()
		synctest.Wait()
		Equal(r.t, "after a nudge", r.received(), []string{"1"})
		r.emit(2, 2)
		time.Sleep(pollInterval)
		Equal(r.t, "after a while", r.received(), []string{"1", "2"})
		st, err := r.loadState()
		Check(r.t, err)
		Equal(r.t, "the position on the disk", st.Sent, position{})
	})
}
