package client

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nodegate/nodegate/frames"
)

const (
	maxQueuedInvokes     = 1024
	maxQueuedInvokeBytes = 32 << 20
	// blindQueueTime is how long an invoke stays queued if its gateway cannot say that
	// the caller has gone. The callers of such a gateway wait that long by default.
	blindQueueTime = 30 * time.Second
)

// scheduler decides when invokes start, across connections. Only wait blocks.
type scheduler struct {
	places     int
	run        func(ctx context.Context, i *invoke, started func())
	goroutines sync.WaitGroup

	mu          sync.Mutex
	queue       []*queuedInvoke
	queuedBytes int
	placesTaken int
	// starting holds back the queue until the last handler has called started.
	// Goroutines alone would start in any order.
	starting bool
	running  map[invokeKey]context.CancelCauseFunc
}

type queuedInvoke struct {
	*invoke
	ctx    context.Context //nolint:containedctx // It waits here for its handler.
	expiry *time.Timer     // may be nil
}

func (i *invoke) size() int { return len(i.id) + len(i.command) + len(i.params) }

func newScheduler(places int, run func(context.Context, *invoke, func())) *scheduler {
	return &scheduler{places: places, run: run, running: map[invokeKey]context.CancelCauseFunc{}}
}

// wait returns once every handler has. No connection may be open.
func (s *scheduler) wait() { s.goroutines.Wait() }

func (s *scheduler) refuse(i *invoke, err *frames.Error) {
	i.params = nil // The answer may have to wait behind a long result.
	s.goroutines.Go(func() { i.fail(err) })
}

// startNow runs an invoke that needs no place.
func (s *scheduler) startNow(ctx context.Context, i *invoke) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.launchLocked(ctx, i, func() {}, func() {})
}

// enqueue runs an invoke once those before it have started and a place is free.
func (s *scheduler) enqueue(ctx context.Context, i *invoke) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) >= maxQueuedInvokes || s.queuedBytes+i.size() > maxQueuedInvokeBytes {
		s.refuse(i, frames.Errorf(frames.CodeUnavailable,
			"the node is busy: it runs %d commands at once, and its queue is full with %d more (%d MiB); try again later",
			s.places, len(s.queue), s.queuedBytes>>20))
		return
	}
	queued := &queuedInvoke{invoke: i, ctx: ctx}
	if !i.session.cancels {
		queued.expiry = time.AfterFunc(blindQueueTime, func() { s.expire(queued) })
	}
	s.queue = append(s.queue, queued)
	s.queuedBytes += i.size()
	s.startNextLocked()
}

func (s *scheduler) startNextLocked() {
	for !s.starting && s.placesTaken < s.places && len(s.queue) > 0 {
		next := s.removeLocked(0)
		if next.session.closed.Load() || next.ctx.Err() != nil {
			continue
		}
		s.starting = true
		s.placesTaken++
		s.launchLocked(next.ctx, next.invoke, sync.OnceFunc(s.allowNextStart), s.freePlace)
	}
}

func (s *scheduler) allowNextStart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.starting = false
	s.startNextLocked()
}

// freePlace is called once the answer is sent, so that the places also bound the
// results that wait for the connection.
func (s *scheduler) freePlace() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.placesTaken--
	s.startNextLocked()
}

func (s *scheduler) launchLocked(ctx context.Context, i *invoke, started, answered func()) {
	ctx, stop := context.WithCancelCause(ctx)
	s.running[i.invokeKey] = stop
	s.goroutines.Go(func() {
		defer stop(nil)
		s.run(ctx, i, started)
		s.mu.Lock()
		delete(s.running, i.invokeKey)
		s.mu.Unlock()
		answered()
	})
}

func (s *scheduler) removeLocked(index int) *queuedInvoke {
	queued := s.queue[index]
	s.queue = slices.Delete(s.queue, index, index+1)
	s.queuedBytes -= queued.size()
	if queued.expiry != nil {
		queued.expiry.Stop()
	}
	return queued
}

// abandon drops an invoke unless it has started.
func (s *scheduler) abandon(key invokeKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	index := slices.IndexFunc(s.queue, func(queued *queuedInvoke) bool { return queued.invokeKey == key })
	if index >= 0 {
		s.refuse(s.removeLocked(index).invoke, frames.Errorf(frames.CodeAborted, "it was dropped before it started"))
	}
}

// cancel drops an invoke, or ends the ctx of its handler, which then answers.
func (s *scheduler) cancel(key invokeKey) {
	s.abandon(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if stop := s.running[key]; stop != nil {
		stop(ErrCanceled)
	}
}

func (s *scheduler) expire(queued *queuedInvoke) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if index := slices.Index(s.queue, queued); index >= 0 {
		s.refuse(s.removeLocked(index).invoke, frames.Errorf(frames.CodeUnavailable,
			"the node is busy: it runs %d commands at once, and this one did not start within %v", s.places, blindQueueTime))
	}
}

// dropQueue forgets the invokes that wait, when their connection has ended.
func (s *scheduler) dropQueue() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) > 0 {
		s.removeLocked(len(s.queue) - 1)
	}
}
