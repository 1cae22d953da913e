package client_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/client"
)

// A lamp with one command. Its token and pin come from "nodegate nodes add lamp
// --commands lamp.set" and "nodegate status". Without them it asks to pair, and
// Config.Save gets what to keep.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	node := client.New(client.Config{
		Declaration: frames.Declaration{NodeID: "lamp", Commands: []string{"lamp.set"}},
		Credentials: client.Credentials{Address: os.Getenv("GATEWAY"), Token: os.Getenv("TOKEN"), Fingerprint: os.Getenv("PIN")},
		Handle: func(_ context.Context, command string, params []byte) ([]byte, error) {
			fmt.Println(command, string(params))
			return []byte(`{"done":true}`), nil
		},
	})
	if err := node.Run(ctx); err != nil {
		log.Print(err)
	}
}
