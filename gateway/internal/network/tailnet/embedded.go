package tailnet

import (
	"context"
	"fmt"

	"go.uber.org/zap"
	"tailscale.com/envknob"
	"tailscale.com/ipn"
	"tailscale.com/logtail"
	"tailscale.com/tsnet"

	"github.com/nodegate/nodegate/gateway/config"
)

// Embedded returns a tailnet node of the gateway's own, with its state in dir.
func Embedded(settings config.Tailnet, dir string, log *zap.Logger) *Tailnet {
	t := newTailnet(config.BindTsnet, log)
	t.embedded = &tsnet.Server{
		Dir: dir, Hostname: settings.Hostname, AuthKey: settings.AuthKey, ControlURL: settings.ControlURL,
		UserLogf: log.Sugar().Debugf, // It would repeat the login URL every 5 s.
	}
	return t
}

func (t *Tailnet) startEmbedded() error {
	// Unasked, tsnet uploads its logs and opens ports in the router.
	logtail.Disable()
	envknob.Setenv("TS_DISABLE_PORTMAPPER", "true")
	client, err := t.embedded.LocalClient()
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.client = client
	return nil
}

func (t *Tailnet) lookAtEmbedded(ctx context.Context) State {
	status, err := t.client.StatusWithoutPeers(ctx)
	if before := t.State(); err != nil && before.Problem == "" {
		return before // A busy moment is no reason to stop listening.
	} else if err != nil {
		return State{Problem: fmt.Sprintf("cannot read its state: %v", err)}
	}
	// tsnet asks for a login only at its start, not when its key expires.
	if status.BackendState == ipn.NeedsLogin.String() && status.AuthURL == "" && t.State().Problem == "" {
		_ = t.client.StartLoginInteractive(ctx) // The state shows what came of it.
	}
	return stateOf(status)
}
