package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/nodegate/nodegate/gateway/config"
)

const (
	maxRetries = 2
	firstRetry = 500 * time.Millisecond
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

// ask gets one message from the model. It tries again, as often and after as
// long as the services ask, but never once text has gone out.
func (a *Agent) ask(ctx context.Context, r *request, continues bool) (Message, error) {
	images, retries := maxImages, 0
	for attempt := 0; ; attempt++ {
		sent := *r
		sent.tally = tally{text: r.tally.text, held: r.tally.held}
		if a.noTools.Load() {
			sent.tools = nil
		}
		if a.keepsHistory() {
			sent.messages, sent.fresh = r.messages[r.fresh:], 0
		}
		sent.messages = withImages(ctx, trim(sent.messages, a.windows.of(r.SessionID)), images)
		reply, spoke, err := a.stream(ctx, &sent, continues)
		failure, _ := errors.AsType[*serverError](err)
		if err == nil || spoke || ctx.Err() != nil || attempt >= 12 {
			r.tally = sent.tally
			return reply, err
		}
		switch smaller := trim(sent.messages, sizeOf(sent.messages)/2); {
		case errors.Is(err, errAdapted):
		case failure == nil || a.keepsHistory() && !failure.unsent:
			return reply, err
		case failure.says(overflowWords...) && len(smaller) < len(sent.messages):
			a.windows.shrink(r.SessionID, sizeOf(sent.messages)/2)
			r.messages, r.fresh = trim(r.messages, sizeOf(smaller)), 0
		case failure.says("does not support tools", "tool-choice", "tool choice", "support tool use") && sent.tools != nil:
			a.noTools.Store(true)
		case failure.status == http.StatusBadRequest && failure.says("schema") && slices.ContainsFunc(sent.tools, tool.hasOwnSchema):
			r.tools = withoutOwnSchemas(r.tools)
		case failure.status == http.StatusBadRequest && failure.says("image") && images > 0:
			images = 0 // Or one that the model cannot take would spoil every later turn.
		case failure.temporary() && retries < maxRetries && failure.retryAfter <= maxRetryWait:
			wait := cmp.Or(failure.retryAfter, firstRetry<<retries-rand.N(firstRetry/4)) //nolint:gosec // It only spreads out retries.
			select {
			case <-time.After(wait):
				retries++
			case <-ctx.Done():
				return reply, err
			}
		default:
			return reply, err
		}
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
		if text.Len() > 0 && !patient {
			stall.Reset(stallTime)
		}
	}
	r.text = func(delta string) {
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
	reply, err = a.backend.complete(ctx, r)
	said := NewMessage(RoleAssistant, strings.TrimSpace(text.String()))
	reply.Role, reply.Timestamp, reply.Content = said.Role, said.Timestamp, append(said.Content, reply.Content...)
	return reply, text.Len() > 0, cmp.Or(context.Cause(ctx), err)
}

const maxWait = time.Duration(1<<63 - 1)
