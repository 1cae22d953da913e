package client_test

import (
	"errors"
	"testing"

	"github.com/nodegate/nodegate/gateway/client"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestOnePingFollowsANewToken(t *testing.T) {
	config, accept := scriptedGateway(t)
	config.Token = ""
	start(t, client.New(config))

	gateway := accept()
	gateway.Expect("pair-request")
	gateway.Send(Object{"type": "pair-ok", "token": "new"})
	gateway.Send(Object{"type": "hello-ok"})
	gateway.Send(Object{"type": "ping", "id": "1"})
	gateway.Expect("ping")
	gateway.Expect("pong")
	Check(t, gateway.conn.Close())

	expectPong(welcome(accept())) // No ping comes first with a known token.
}

func TestNoPingFollowsATokenThatWasNotSaved(t *testing.T) {
	config, accept := scriptedGateway(t)
	config.Token = ""
	config.Save = func(client.Credentials) error { return errors.New("the disk is full") }
	returned := make(chan error, 1)
	go func() { returned <- client.New(config).Run(t.Context()) }()

	gateway := accept()
	gateway.Expect("pair-request")
	_, err := gateway.conn.Write([]byte(`{"type":"pair-ok","token":"new"}` + "\n" + `{"type":"hello-ok"}` + "\n"))
	Check(t, err)
	gateway.ExpectClosed()
	Fails(t, receive(t, returned), "the disk is full")
}

func TestTokenNeverGoesToAnotherInviteAddress(t *testing.T) {
	stopped, other := Start(t), Start(t)
	stopped.Stop()
	config := client.Config{Plaintext: true, Invite: "secret", InviteAddresses: []string{other.Address}}
	config.Declaration.NodeID = "lamp"
	config.Credentials = client.Credentials{Address: stopped.Address, Token: other.Add("lamp")}
	states := make(chan client.State, 100)
	config.OnState = func(state client.State) { states <- state }
	start(t, client.New(config))
	Equal(t, "the phase", receive(t, states).Phase, client.Offline)
}
