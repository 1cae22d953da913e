package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
	"unicode"

	"github.com/nodegate/nodegate/gateway/config"
)

const (
	// maxAttempts bounds the requests for one message, whatever their reasons.
	maxAttempts = 20
	maxRetries  = 2
	firstRetry  = 500 * time.Millisecond
	// maxRetryWait is as long as a person will wait for a spoken answer.
	maxRetryWait = 20 * time.Second
	// stallTime is how long a model that has begun to answer may be silent.
	stallTime = 90 * time.Second
)

var (
	errStalled = fmt.Errorf("the model's answer stalled for %v", stallTime)
	// errAdapted means that a backend has changed its request to suit the server.
	errAdapted = errors.New("the model server refused a parameter")
)

// ask gets one message from the model. After a refusal it asks again, but never once
// text has gone out: first as the server's words suggest, then after as long as the
// services ask, and then with less of the history.
func (a *Agent) ask(ctx context.Context, r *request, continues bool) (Message, error) {
	var retries int
	var guesses []shape
	var unexplained error // the refusal that the guesses are for
	for attempt := 0; ; attempt++ {
		r.compose(ctx, a.keepsHistory())
		sent := *r
		sent.tally = tally{text: r.tally.text, held: r.tally.held}
		reply, spoke, err := a.stream(ctx, &sent, continues)
		if err == nil || spoke || ctx.Err() != nil || attempt >= maxAttempts {
			r.tally = sent.tally
			if err == nil || spoke {
				a.learn(r)
			}
			return reply, err
		}
		failure, _ := errors.AsType[*serverError](err)
		switch {
		case errors.Is(err, errAdapted):
		case failure == nil || a.keepsHistory() && !failure.unsent:
			return reply, err
		case unexplained == nil && failure.mayBeOurs() && r.heed(failure):
		case failure.temporary() && retries < maxRetries && failure.retryAfter <= maxRetryWait:
			wait := cmp.Or(failure.retryAfter, firstRetry<<retries-rand.N(firstRetry/4)) //nolint:gosec // It only spreads out retries.
			select {
			case <-time.After(wait):
				retries++
			case <-ctx.Done():
				return reply, err
			}
		case unexplained == nil && failure.mayBeOurs() && r.dropSuspects():
		case !failure.blamesContent() || r.begun():
			return reply, cmp.Or(unexplained, err)
		default:
			if unexplained == nil {
				guesses, unexplained, r.guessed = r.guesses(), err, true
			}
			if len(guesses) == 0 {
				return reply, unexplained
			}
			r.shape, r.opening, guesses = guesses[0], nil, guesses[1:]
			if r.noTools && r.toolRefusal == nil {
				r.toolRefusal = unexplained
			}
		}
	}
}

// learn keeps what has made a request work. A guess may have worked by chance, so it
// holds only for its turn.
func (a *Agent) learn(r *request) {
	if r.guessed {
		return
	}
	a.lessons.keep(r.SessionID, r.lesson)
	if r.noTools {
		a.noTools.Store(true)
	}
}

// stream makes one attempt. The text that it passes on is the reply's text.
func (a *Agent) stream(ctx context.Context, r *request, continues bool) (reply Message, spoke bool, err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stall := time.AfterFunc(maxWait, func() { stop(errStalled) })
	defer stall.Stop()
	var text strings.Builder
	// Before its first word a model may be loading or thinking, and an agent or
	// a program may work in silence at any point.
	patient := a.keepsHistory() || a.settings.Provider == config.ProviderCommand
	r.alive = func() {
		if r.onLife != nil {
			r.onLife()
		}
		if text.Len() > 0 && !patient {
			stall.Reset(stallTime)
		}
	}
	pass := func(delta string) {
		if text.Len() == 0 {
			delta = strings.TrimLeftFunc(delta, unicode.IsSpace)
		}
		if r.tally.text+len(delta) > MaxText {
			stop(errTooLong)
		}
		if delta == "" || ctx.Err() != nil {
			return
		}
		if text.Len() == 0 && continues {
			r.OnText("\n\n")
		}
		text.WriteString(delta)
		r.tally.text += len(delta)
		r.OnText(delta)
		r.alive()
	}
	// What is spoken cannot be taken back, and a closing tag may yet show that it was reasoning.
	held := &untagged{pass: pass, holding: r.Voice || a.thinksUntagged.Load()}
	r.text = func(delta string) {
		if held.write(delta) > MaxText {
			stop(errTooLong)
		}
	}
	reply, err = a.backend.complete(ctx, r)
	if cutInThought := reply.StopReason == StopLength && a.thinksUntagged.Load(); err == nil && !cutInThought {
		held.release()
	}
	answer := WithoutThinking(text.String())
	if held.closed || len(answer) < text.Len() {
		a.thinksUntagged.Store(true)
	}
	said := NewMessage(RoleAssistant, strings.TrimSpace(answer))
	reply.Role, reply.Timestamp, reply.Content = said.Role, said.Timestamp, append(said.Content, reply.Content...)
	return reply, text.Len() > 0, cmp.Or(context.Cause(ctx), err)
}

const maxWait = time.Duration(1<<63 - 1)
