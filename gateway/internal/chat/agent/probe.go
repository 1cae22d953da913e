package agent

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os/exec"
	"strings"

	"github.com/nodegate/nodegate/gateway/config"
)

// Probe reports why the agent of these settings would not answer. It asks a
// model for a few tokens. An agent or a program might act on any message, so
// those are only looked at.
func Probe(ctx context.Context, settings config.Agent) error {
	settings.MaxTokens = 16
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
		_, err = a.ask(ctx, &request{Turn: Turn{OnText: func(string) {}}, system: "Be brief.", messages: []Message{NewMessage(RoleUser, "Say OK.")}}, false)
	}
	if err != nil {
		return errors.New(a.redact(err.Error()))
	}
	return nil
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
