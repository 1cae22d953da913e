package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
)

// ErrNoTools wraps the refusal of a model that answers only when it is offered no tools.
var ErrNoTools = errors.New("the model answers, but cannot use devices")

// Probe reports why the agent of these settings would not answer. It asks a model
// as a node's turn does, and hangs up after a few tokens. An agent or a program
// might act on any message, so those are only looked at.
func Probe(ctx context.Context, settings config.Agent) error {
	a := New(settings)
	defer a.Close()
	var err error
	switch settings.Provider {
	case "":
		return ErrNoProvider
	case config.ProviderCommand:
		_, err = exec.LookPath(settings.Command[0])
	case config.ProviderOpenClaw:
		err = a.backend.(*openAI).listModels(ctx)
	default:
		return a.probeModel(ctx)
	}
	if err != nil {
		return errors.New(a.redact(err.Error()))
	}
	return nil
}

func (a *Agent) probeModel(ctx context.Context) error {
	const enoughSigns = 20
	answering := errors.New("the model is answering")
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	r := a.newRequest(Turn{History: []Message{NewMessage(RoleUser, "Say OK.")}, Tools: sampleTools{}, OnText: func(string) {}})
	signs := 0
	r.onLife = func() {
		signs++
		if signs == enoughSigns {
			hangUp(answering)
		}
	}
	switch reply, err := a.ask(ctx, r, false); {
	case errors.Is(err, answering):
	case err != nil:
		return errors.New(a.redact(err.Error()))
	case len(reply.Content) == 0:
		return errEmpty
	}
	if r.noTools {
		return fmt.Errorf("%w, since with tools %s", ErrNoTools, a.redact(r.toolRefusal.Error()))
	}
	return nil
}

// sampleTools offers what a phone gets by default. A probe runs none of them.
type sampleTools struct{ Invoker }

func (sampleTools) Offers() (offers []commands.Offer) {
	for _, name := range []string{"system.notify", "canvas.present", "canvas.navigate", "canvas.hide"} {
		offers = append(offers, commands.Offer{Command: commands.Lookup(name), Nodes: []commands.Target{{ID: "phone", Self: true}}})
	}
	return offers
}

func (o *openAI) listModels(ctx context.Context) error {
	response, err := o.do(ctx, http.MethodGet, strings.Replace(o.endpoint, "/chat/completions", "/models", 1), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return o.refusal(response)
	}
	_, err = io.Copy(io.Discard, io.LimitReader(response.Body, 1<<20))
	return err
}
