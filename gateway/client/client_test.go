package client_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// run runs a node until the test ends, and returns the function that waits for
// one of its states.
func run(t *testing.T, config client.Config) (*client.Node, func(client.Phase) client.State) {
	states := make(chan client.State, 1000)
	config.OnState = func(state client.State) { states <- state }
	node := client.New(config)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := node.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	return node, func(phase client.Phase) (state client.State) {
		Eventually(t, "the node's state changes", func() bool {
			select {
			case state = <-states:
				return state.Phase == phase
			default:
				return false
			}
		})
		return state
	}
}

func TestPairsServesAndReconnects(t *testing.T) {
	g := Start(t)
	saved := make(chan client.Credentials, 10)
	node, await := run(t, client.Config{
		Declaration: frames.Declaration{NodeID: "lamp", Commands: []string{"echo", "fail"}},
		Credentials: client.Credentials{Address: g.Address},
		Save:        func(c client.Credentials) error { saved <- c; return nil },
		Handle: func(_ context.Context, command string, params []byte) ([]byte, error) {
			if command == "fail" {
				return nil, errors.New("no bulb")
			}
			return params, nil
		},
	})
	Equal(t, "the fingerprint to compare", await(client.AwaitingApproval).Fingerprint, g.Status.Fingerprint)
	g.Approve()
	await(client.Online)
	Equal(t, "the pin", (<-saved).Fingerprint, g.Status.Fingerprint)

	g.Restart()
	await(client.Online)
	large := `{"text":"` + strings.Repeat("é\\n", 100_000) + `"}`
	Equal(t, "the echo", string(Do(g, api.Invoke, api.InvokeParams{Node: "lamp", Command: "echo", Params: []byte(large)}).Payload) == large, true)
	_, err := Try(g, api.Invoke, api.InvokeParams{Node: "lamp", Command: "fail"})
	Fails(t, err, "no bulb")

	words, err := node.Call(t.Context(), "voicewake.get", nil)
	Check(t, err)
	Contains(t, string(words), "computer")
	_, err = node.Call(t.Context(), "node.list", nil)
	refusal, _ := errors.AsType[*frames.Error](err)
	Equal(t, "the code", refusal.Code, frames.CodeForbidden)

	node.Declare(frames.Declaration{Commands: []string{"echo", "new"}})
	Equal(t, "the new commands", g.Pending(1)[0].Commands, []string{"new"})
}

func TestTokenNeverGoesToAnotherCertificate(t *testing.T) {
	genuine, impostor := Start(t), Start(t)
	_, await := run(t, client.Config{
		Declaration: frames.Declaration{NodeID: "lamp"},
		Credentials: client.Credentials{Address: impostor.Address, Token: genuine.Add("lamp"), Fingerprint: genuine.Status.Fingerprint},
	})
	if err := await(client.Offline).Err; !errors.Is(err, client.ErrWrongCertificate) {
		t.Errorf("got %v, want a wrong certificate", err)
	}
	impostor.AwaitLog("TLS handshake failed")
	impostor.Pending(0) // The token would have raised an adoption.
}

func TestExampleRuns(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot interrupt itself here")
	}
	g := Start(t)
	t.Setenv("GATEWAY", g.Address)
	t.Setenv("TOKEN", g.Add("lamp", "lamp.set"))
	t.Setenv("PIN", g.Status.Fingerprint)
	var running sync.WaitGroup
	running.Go(Example)
	Equal(t, "the result", string(Do(g, api.Invoke, api.InvokeParams{Node: "lamp", Command: "lamp.set", WaitMs: 30_000}).Payload), `{"done":true}`)
	self, err := os.FindProcess(os.Getpid())
	Check(t, errors.Join(err, self.Signal(os.Interrupt)))
	running.Wait()
}
