package unsent

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

const (
	// pollInterval finds the readings of which no Nudge has told.
	pollInterval = 2 * time.Second
	firstRetry   = time.Second
	lastRetry    = 30 * time.Second
	// stopTime is how long a Sender that stops waits for the lock.
	stopTime = time.Second
)

// Reporter is what a Sender needs of a [client.Node].
type Reporter interface {
	CallReport(ctx context.Context, params []byte) ([]byte, error)
}

// Logger is where a Sender says what goes wrong, and that it works again.
type Logger interface {
	Infof(format string, args ...any)
	Warnf(format string, args ...any)
}

// Sender passes the readings of a Spool to the gateway, one batch at a time. There must be only one.
type Sender struct {
	spool   *Spool
	gateway Reporter
	log     Logger
	nudged  chan struct{}
	// changed tells of a change in online.
	changed chan struct{}
	// recounts are closed once the names are as the gateway has them.
	recounts chan chan struct{}
	online   atomic.Bool
	// problem is why readings are held back although the node is online, or nil.
	problem atomic.Pointer[string]

	// These belong to Run.
	queue  queue
	logged Losses
}

// NewSender returns a Sender, which needs Run and SetOnline.
func NewSender(spool *Spool, gateway Reporter, log Logger) *Sender {
	return &Sender{
		spool: spool, gateway: gateway, log: log, queue: queue{Spool: spool, savedAt: time.Now()},
		nudged: make(chan struct{}, 1), changed: make(chan struct{}, 1), recounts: make(chan chan struct{}),
	}
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Nudge says that the spool has new readings. It never waits.
func (s *Sender) Nudge() { signal(s.nudged) }

// SetOnline says whether the node is connected. It never waits.
func (s *Sender) SetOnline(online bool) {
	if s.online.Swap(online) != online {
		signal(s.changed)
	}
}

// RecountNames frees the names that the gateway does not have, such as erased ones.
// It returns once that has been tried.
func (s *Sender) RecountNames(ctx context.Context) {
	done := make(chan struct{})
	select {
	case s.recounts <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Status is the state of a spool, for its owner.
type Status struct {
	Losses
	// SpoolBytes is the size of its files. The last may still hold readings that are sent.
	SpoolBytes int64  `json:"spoolBytes"`
	Problem    string `json:"problem,omitempty"`
}

// Status returns what can be read without waiting for the lock.
func (s *Sender) Status() Status {
	st, _ := s.spool.loadState() // Run makes a Problem of these errors.
	segments, _ := s.spool.segments()
	status := Status{Losses: st.Total}
	for _, seg := range segments {
		size, _ := s.spool.sizeOf(seg)
		status.SpoolBytes += size
	}
	if problem := s.problem.Load(); problem != nil {
		status.Problem = *problem
	}
	return status
}

// Run sends readings until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	if st, err := s.spool.loadState(); err == nil {
		s.logged = st.Total
		s.logged.Dropped -= min(st.Unreported.Count, st.Total.Dropped) // They were dropped while no host could send.
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTime)
		defer cancel()
		_ = s.queue.save(ctx) // If this fails, some readings are sent again.
	}()
	retry := firstRetry
	var recount chan struct{}
	for {
		err := s.sendAll(ctx, recount != nil)
		if recount != nil {
			close(recount)
			recount = nil
		}
		if ctx.Err() != nil {
			return
		}
		s.logLosses()
		wait, nudged := pollInterval, s.nudged
		if err != nil {
			_ = s.queue.save(ctx) // The spool may fill now, and must not count as dropped what was sent.
		}
		if s.noteProblem(err) {
			wait, nudged = retry, nil
			retry = min(2*retry, lastRetry)
		} else {
			retry = firstRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		case <-nudged:
		case <-s.changed:
		case recount = <-s.recounts:
		}
	}
}

// sendAll returns nil once the spool has nothing unsent.
func (s *Sender) sendAll(ctx context.Context, listNames bool) error {
	for s.online.Load() {
		if s.queue.isSaveDue() {
			_ = s.queue.save(ctx) // A full disk must not stop the sending, which makes room.
		}
		b, err := s.queue.peek(ctx)
		if err != nil {
			return fmt.Errorf("cannot read the spool: %w", err)
		}
		b.ListNames = listNames && !b.More
		hasNews := len(b.Readings) > 0 || b.ListNames || b.Dropped.Count > 0
		if !hasNews && !b.finishes {
			return nil
		}
		var receipt report.Receipt
		if hasNews {
			if receipt, err = s.send(ctx, b.Batch); err != nil {
				return err
			}
		}
		// While readings wait, a state that cannot be saved is no reason to pause.
		if err := s.queue.pop(ctx, b, receipt); err != nil && len(b.Readings) == 0 {
			return fmt.Errorf("cannot change the spool: %w", err)
		}
		// After a refusal the names are fetched, so that emit itself can refuse the next.
		listNames = listNames && !b.ListNames || len(receipt.Refused) > 0
		s.noteProblem(nil)
		s.logLosses()
	}
	return client.ErrOffline
}

func (s *Sender) send(ctx context.Context, b report.Batch) (receipt report.Receipt, _ error) {
	answer, err := s.gateway.CallReport(ctx, peerjson.MustMarshal(b))
	refusal, refused := errors.AsType[*frames.Error](err)
	switch {
	case refused && refusal.Code == frames.CodeForbidden:
		return receipt, fmt.Errorf("the gateway says %.300q; reporting needs the scope write", refusal.Message)
	case refused:
		return receipt, fmt.Errorf("the gateway says %.300q", refusal.Message)
	case errors.Is(err, client.ErrNoReadings):
		return receipt, err
	case err != nil: // The connection has ended, which the host logs.
		return receipt, client.ErrOffline
	}
	return receipt, peerjson.Unmarshal(answer, &receipt)
}

// noteProblem logs the outcome of a try unless it is as the last, and reports whether it is a problem.
func (s *Sender) noteProblem(err error) bool {
	if errors.Is(err, client.ErrOffline) {
		return false
	}
	if err == nil {
		if s.problem.Swap(nil) != nil {
			s.log.Infof("readings are being sent again")
		}
		return false
	}
	problem := err.Error()
	if before := s.problem.Swap(&problem); before == nil || *before != problem {
		s.log.Warnf("readings are kept here, to be tried again: %s", problem)
	}
	return true
}

func (s *Sender) logLosses() {
	st, err := s.spool.loadState()
	if err != nil {
		return
	}
	st.Total.add(s.queue.pending)
	st.Total.since(s.logged).tell(s.log.Warnf)
	s.logged = st.Total
}
