package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nodegate/nodegate/frames"
)

// serve takes a connection through the handshake and serves it to its end. The
// callbacks run on the calling goroutine while another one reads, so that a
// callback can wait for an answer.
func (n *Node) serve(ctx context.Context, s *session) error {
	var running sync.WaitGroup
	defer running.Wait()
	connected, disconnect := context.WithCancel(ctx)
	defer disconnect()
	running.Go(func() {
		<-connected.Done()
		_ = s.Close()
	})

	lines := frames.NewReader(s, frames.MaxLine(frames.MaxLineToNode+1))
	online, err := n.handshake(s, lines)
	if err != nil {
		return err
	}
	n.setSession(s)
	events := newEventQueue()
	ended := make(chan error, 1)
	handlerCtx := connected
	if n.config.FinishOffline {
		handlerCtx = ctx
	}
	running.Go(func() {
		ended <- n.readFrames(handlerCtx, s, lines, events, &running)
		n.scheduler.dropQueue()
		n.streamScheduler.dropQueue()
		s.closeAllStreams()
		n.setSession(nil)
		close(s.done)
		disconnect()
		events.close()
	})
	running.Go(func() { s.keepAlive(connected) })
	n.sendDeclaration(s) // Declare may have been called during the handshake.

	n.report(online)
	for {
		e, ok := events.pop()
		if !ok {
			return <-ended
		}
		if ctx.Err() == nil {
			n.config.OnEvent(e.name, e.payload)
		}
	}
}

// readFrames returns why the connection must end. It never waits for a callback,
// a Handler or a write: it queues events and invokes, and sends pongs in running.
// Handlers get ctx.
func (n *Node) readFrames(ctx context.Context, s *session, lines *frames.Reader, events *eventQueue, running *sync.WaitGroup) error {
	for {
		f, err := s.next(lines, silenceTime)
		if err != nil {
			return err
		}
		switch f.Type {
		case frames.TypePing:
			running.Go(func() { _ = s.send(&frames.Frame{Type: frames.TypePong, ID: f.ID}) })
		case frames.TypeInvoke:
			i := &invoke{invokeKey: invokeKey{s, f.ID}, command: f.Command, params: f.Params.Take()}
			if f.Stream && n.streams() {
				i.stream = s.openStream(f.ID)
			}
			n.accept(ctx, i)
		case frames.TypeCancel:
			n.scheduler.cancel(invokeKey{s, f.ID})
			n.streamScheduler.cancel(invokeKey{s, f.ID})
			s.closeStream(f.ID, ErrCanceled)
		case frames.TypeAbandon:
			n.scheduler.abandon(invokeKey{s, f.ID})
			n.streamScheduler.abandon(invokeKey{s, f.ID})
			s.closeStream(f.ID, ErrCallerLost)
		case frames.TypeData:
			if err := s.takeData(lines, f); err != nil {
				return err
			}
		case frames.TypeCredit:
			if stream := s.stream(f.ID); stream != nil {
				stream.output.Grant(f.Credit)
			}
		case frames.TypeResponse:
			s.answered(f)
		case frames.TypeEvent:
			if n.config.OnEvent == nil {
				continue
			}
			if err := events.push(event{f.Event, f.Payload.Take()}); err != nil {
				return err
			}
		case frames.TypeError:
			return refusal(f)
		}
	}
}

func (n *Node) setSession(s *session) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.session = s
}

// handshake returns the Online state. A refused token is kept until a new one
// arrives, since the gateway may only have lost its state for a while.
func (n *Node) handshake(s *session, lines *frames.Reader) (State, error) {
	declaration, _ := n.current()
	credentials := n.config.Credentials
	credentials.Address = s.address
	credentials.Fingerprint = cmp.Or(s.fingerprint, credentials.Fingerprint)

	asked := credentials.Token == ""
	savedNewToken := false
	var err error
	if asked {
		err = n.askToPair(s, declaration)
	} else {
		err = s.send(n.hello(declaration, credentials.Token))
	}
	if err != nil {
		return State{}, err
	}
	for {
		wait := silenceTime
		if asked {
			wait = approvalTime
		}
		f, err := s.next(lines, wait)
		if err != nil {
			return State{}, err
		}
		switch f.Type {
		case frames.TypePairOK:
			credentials.Token = f.Token
			n.config.Invite = ""
			if err := n.save(credentials); err != nil {
				return State{}, err
			}
			savedNewToken = true
		case frames.TypeHelloOK:
			// The first frame after pair-ok tells the gateway that the token is safe here.
			if savedNewToken {
				if err := s.send(&frames.Frame{Type: frames.TypePing, ID: "paired"}); err != nil {
					return State{}, err
				}
			}
			credentials.TailnetDNS = cmp.Or(f.TailnetDNS, credentials.TailnetDNS)
			n.config.Invite = ""
			s.token, s.welcomed = credentials.Token, true
			s.cancels = slices.Contains(f.Features, frames.FeatureCancel)
			s.readings = slices.Contains(f.Features, frames.FeatureReadings)
			s.declared = snapshot(declaration)
			if err := n.save(credentials); err != nil {
				return State{}, err
			}
			return State{Phase: Online, Address: s.address, Fingerprint: s.fingerprint, ServerName: f.ServerName}, nil
		case frames.TypeError:
			if f.Code == frames.CodeForbidden {
				return State{}, permanent{refusal(f)}
			}
			mustPair := f.Code == frames.CodeNotPaired || f.Code == frames.CodeUnauthorized
			if asked || !mustPair {
				return State{}, refusal(f)
			}
			asked = true
			if err := n.askToPair(s, declaration); err != nil {
				return State{}, err
			}
		}
	}
}

func (n *Node) askToPair(s *session, declaration frames.Declaration) error {
	request := n.hello(declaration, "")
	request.Type, request.Invite = frames.TypePairRequest, n.config.Invite
	if err := s.send(request); err != nil {
		return err
	}
	if n.config.Invite == "" {
		n.report(State{Phase: AwaitingApproval, Address: s.address, Fingerprint: s.fingerprint})
	}
	return nil
}

func (n *Node) hello(declaration frames.Declaration, token string) *frames.Frame {
	features := []string{frames.FeatureCancel, frames.FeatureReadings}
	if n.streams() {
		features = append(features, frames.FeatureStream)
	}
	return &frames.Frame{
		Type:        frames.TypeHello,
		Declaration: declaration,
		Token:       token,
		Features:    features,
		WorkTimeMs:  n.config.WorkTime.Milliseconds(),
	}
}

func refusal(f *frames.Frame) error {
	return frames.Errorf(f.Code, "the gateway refused: %.200q (%.40q)", f.Message, f.Code)
}

// next waits for a frame. Lines that are none are skipped, as other clients do.
func (s *session) next(lines *frames.Reader, wait time.Duration) (*frames.Frame, error) {
	for f := new(frames.Frame); ; {
		_ = s.SetReadDeadline(time.Now().Add(wait)) // The read reports a closed connection.
		line, err := lines.ReadLine()
		switch timedOut := errors.Is(err, os.ErrDeadlineExceeded); {
		case timedOut && s.uploadEnded.Load() > time.Now().Add(-wait).UnixNano():
		case timedOut:
			return nil, fmt.Errorf("%s said nothing for %v", s.address, wait)
		case errors.Is(err, io.EOF):
			return nil, fmt.Errorf("%s closed the connection", s.address)
		case err != nil:
			return nil, err
		case f.Decode(line) == nil:
			return f, nil
		}
	}
}
