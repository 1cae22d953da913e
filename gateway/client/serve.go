package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/nodegate/nodegate/frames"
)

// serve takes a connection through the handshake and serves it to its end.
func (n *Node) serve(ctx context.Context, s *session) error {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		n.setSession(nil)
		close(s.done)
		cancel()
		running.Wait()
	}()
	running.Go(func() {
		<-ctx.Done()
		_ = s.Close()
	})

	lines := frames.NewReader(s, frames.MaxLine(frames.MaxLineToNode+1))
	declared, err := n.handshake(s, lines)
	if err != nil {
		return err
	}
	running.Go(func() { s.keepAlive(ctx) })
	if now, _ := n.current(); !reflect.DeepEqual(now, declared) {
		n.Declare(now)
	}
	for {
		f, err := s.next(lines, silenceTime)
		if err != nil {
			return err
		}
		switch f.Type {
		case frames.TypePing:
			running.Go(func() { _ = s.send(&frames.Frame{Type: frames.TypePong, ID: f.ID}) })
		case frames.TypeInvoke:
			params := f.Params.Take()
			running.Go(func() { _ = s.send(n.run(ctx, f.ID, f.Command, params)) })
		case frames.TypeResponse:
			s.answered(f)
		case frames.TypeEvent:
			if n.config.OnEvent != nil {
				n.config.OnEvent(f.Event, f.Payload.Take())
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

// handshake returns what it declared. A refused token is kept until a new one
// arrives, since the gateway may only have lost its state for a while.
func (n *Node) handshake(s *session, lines *frames.Reader) (frames.Declaration, error) {
	declaration, _ := n.current()
	credentials := n.config.Credentials
	credentials.Address, credentials.Fingerprint = s.address, cmp.Or(s.fingerprint, credentials.Fingerprint)
	state := State{Address: s.address, Fingerprint: s.fingerprint}

	asked, wait := false, silenceTime
	ask := func() error {
		if asked, wait = true, approvalTime; n.config.Invite == "" {
			state.Phase = AwaitingApproval
			defer n.report(state)
		}
		return s.send(&frames.Frame{Type: frames.TypePairRequest, Declaration: declaration, Invite: n.config.Invite})
	}
	var err error
	if credentials.Token == "" {
		err = ask()
	} else {
		err = s.send(&frames.Frame{Type: frames.TypeHello, Declaration: declaration, Token: credentials.Token})
	}
	for err == nil && !s.welcomed {
		var f *frames.Frame
		switch f, err = s.next(lines, wait); {
		case err != nil:
		case f.Type == frames.TypePairOK:
			credentials.Token, n.config.Invite = f.Token, ""
			err = n.save(credentials)
		case f.Type == frames.TypeHelloOK:
			credentials.TailnetDNS = cmp.Or(f.TailnetDNS, credentials.TailnetDNS)
			s.token, s.welcomed, n.config.Invite = credentials.Token, true, ""
			state.Phase, state.ServerName = Online, f.ServerName
			if err = n.save(credentials); err == nil {
				n.setSession(s)
				n.report(state)
			}
		case f.Type != frames.TypeError:
		case !asked && (f.Code == frames.CodeNotPaired || f.Code == frames.CodeUnauthorized):
			err = ask()
		case f.Code == frames.CodeForbidden:
			err = permanent{refusal(f)}
		default:
			err = refusal(f)
		}
	}
	return declaration, err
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

// maxResult is a little under the longest line that a gateway reads.
const maxResult = 191 << 20

func (n *Node) run(ctx context.Context, id frames.ID, command string, params []byte) *frames.Frame {
	answer := &frames.Frame{Type: frames.TypeInvokeRes, ID: id}
	if declaration, _ := n.current(); n.config.Handle == nil || !slices.Contains(declaration.Commands, command) {
		answer.Error = frames.Errorf(frames.CodeUnavailable, "command not supported")
		return answer
	}
	result, err := n.config.Handle(ctx, command, params)
	payload := frames.PayloadOf(result)
	switch {
	case err != nil:
		answer.Error = frames.Errorf(frames.CodeUnavailable, "%v", err)
		errors.As(err, &answer.Error) // A handler may choose the code.
	case payload.Size() > maxResult:
		answer.Error = frames.Errorf(frames.CodeUnavailable, "the result takes %d MiB on the wire, and the limit is %d", payload.Size()>>20, maxResult>>20)
	default:
		answer.OK, answer.Payload = true, payload
	}
	return answer
}
